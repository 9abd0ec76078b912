#include "proto/wire/endpoint.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

#include "base/text.h"

static const char *after(const char *text, const char *prefix)
{
    const size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static int read_address(struct fl_endpoint *endpoint, const char *address, struct fl_error *error)
{
    const char *host = after(address, "tcp://");
    const char *ring = after(address, "ring://");
    const char *path = ring ? ring : after(address, "ipc://");
    const size_t longest_path = sizeof((struct sockaddr_un){0}.sun_path) - 1;

    if (host) {
        const char *colon = strrchr(host, ':');
        int64_t port;
        if (!colon || colon == host || !fl_parse_integer(colon + 1, &port) || port < 1 ||
            port > 65535)
            return fl_fail(error, -EINVAL, "expected tcp://HOST:PORT, with a port from 1 to 65535");
    } else if (!path || !*path) {
        return fl_fail(error, -EINVAL, "expected tcp://HOST:PORT, ipc://PATH or ring://PATH");
    } else if (strlen(path) > longest_path) {
        return fl_fail(error, -EINVAL, "a socket's path has at most %zu bytes", longest_path);
    }
    endpoint->ring = ring;
    snprintf(endpoint->address, sizeof endpoint->address, "%s", ring ? ring : address);
    return 0;
}

static int read_option(struct fl_endpoint *endpoint, const char *option,
                       enum fl_direction direction, struct fl_error *error)
{
    const bool input = direction == FL_INPUT;
    const char *value;
    int64_t count;

    if (strcmp(option, "bind") == 0 || strcmp(option, "connect") == 0) {
        endpoint->connect = strcmp(option, "connect") == 0;
    } else if (strcmp(option, input ? "pull" : "push") == 0) {
        endpoint->lossless = true;
    } else if (strcmp(option, input ? "sub" : "pub") == 0) {
        endpoint->lossless = false;
    } else if ((value = after(option, "queue="))) {
        if (!fl_parse_integer(value, &count) || count < 1 || count > FL_MAX_QUEUE)
            return fl_fail(error, -EINVAL, "queue is '%s', expected 1 to %d", value, FL_MAX_QUEUE);
        endpoint->queue = (int)count;
    } else if (!input && (value = after(option, "group="))) {
        if (!*value || strlen(value) >= sizeof endpoint->group)
            return fl_fail(error, -EINVAL, "a group's name has 1 to %zu bytes",
                           sizeof endpoint->group - 1);
        snprintf(endpoint->group, sizeof endpoint->group, "%s", value);
    } else {
        return fl_fail(error, -EINVAL, "unknown option '%s', expected bind, connect, %s or queue=N",
                       option, input ? "pull, sub" : "pub, push, group=NAME");
    }
    return 0;
}

int fl_endpoint_parse(struct fl_endpoint *endpoint, const char *text, enum fl_direction direction,
                      struct fl_error *error)
{
    *endpoint = (struct fl_endpoint){0};
    char copy[sizeof endpoint->text], *rest = copy;
    if (strlen(text) >= sizeof copy)
        return fl_fail(error, -EINVAL, "an endpoint has at most %zu bytes", sizeof copy - 1);
    snprintf(copy, sizeof copy, "%s", text);
    fl_text_printable(endpoint->text, sizeof endpoint->text, text);

    struct fl_error cause;
    int rc = read_address(endpoint, fl_text_trim(strsep(&rest, ",")), &cause);
    endpoint->lossless = direction == FL_INPUT || endpoint->ring;
    while (rc == 0 && rest)
        rc = read_option(endpoint, fl_text_trim(strsep(&rest, ",")), direction, &cause);
    if (rc == 0 && endpoint->group[0] && (!endpoint->lossless || endpoint->ring))
        rc = fl_fail(&cause, -EINVAL, "only push outputs can share a group");
    return rc < 0 ? fl_fail(error, rc, "endpoint '%s': %s", text, cause.text) : 0;
}

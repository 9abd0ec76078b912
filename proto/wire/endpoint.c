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

static int read_tap(struct fl_endpoint *endpoint, const char *name, struct fl_error *error)
{
    if (!*name || strlen(name) >= sizeof endpoint->tap)
        return fl_fail(error, -EINVAL, "a tap's name has 1 to %zu bytes", sizeof endpoint->tap - 1);
    snprintf(endpoint->tap, sizeof endpoint->tap, "%s", name);
    return 0;
}

static int read_dtype(struct fl_endpoint *endpoint, const char *name, struct fl_error *error)
{
    const int dtype = fl_choice_find(fl_dtype_names, name);
    if (dtype < 0) {
        char names[80];
        struct fl_text expected = fl_text_over(names, sizeof names);
        fl_text_add_choices(&expected, fl_dtype_names);
        return fl_fail(error, -EINVAL, "dtype is '%s', expected %s", name, names);
    }
    endpoint->has_dtype = true;
    endpoint->dtype = dtype;
    return 0;
}

static int read_option(struct fl_endpoint *endpoint, const char *option,
                       enum fl_direction direction, struct fl_error *error)
{
    static const char *const own_options[] = {
        [FL_INPUT] = "pull, sub",
        [FL_OUTPUT] = "pub, push, group=NAME, tap=NAME, dtype=TYPE",
        [FL_REGULATION] = "pub, push",
    };
    const bool input = direction == FL_INPUT, pictures = direction == FL_OUTPUT;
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
    } else if (pictures && (value = after(option, "tap="))) {
        return read_tap(endpoint, value, error);
    } else if (pictures && (value = after(option, "dtype="))) {
        return read_dtype(endpoint, value, error);
    } else if (pictures && (value = after(option, "group="))) {
        if (!*value || strlen(value) >= sizeof endpoint->group)
            return fl_fail(error, -EINVAL, "a group's name has 1 to %zu bytes",
                           sizeof endpoint->group - 1);
        snprintf(endpoint->group, sizeof endpoint->group, "%s", value);
    } else {
        return fl_fail(error, -EINVAL, "unknown option '%s', expected bind, connect, %s or queue=N",
                       option, own_options[direction]);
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
    if (rc == 0 && endpoint->ring &&
        (direction == FL_REGULATION || endpoint->tap[0] || endpoint->has_dtype))
        rc = fl_fail(&cause, -EINVAL, "the ring carries only the chain's result");
    return rc < 0 ? fl_fail(error, rc, "endpoint '%s': %s", text, cause.text) : 0;
}

#include "proto/wire/endpoint.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

#include "base/common.h"
#include "base/text.h"

const char *const fl_format_names[] = {
    "auto",       "native",     "array-1.0",   "imagezmq",  "adzmq",
    "dectris-v1", "dectris-v2", "slsreceiver", "odin-data", NULL,
};

enum {
    UNKNOWN_OPTION = 1
};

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

static int read_name(char *name, size_t size, const char *whose, const char *value,
                     struct fl_error *error)
{
    if (!*value || strlen(value) >= size)
        return fl_fail(error, -EINVAL, "a %s's name has 1 to %zu bytes", whose, size - 1);
    snprintf(name, size, "%s", value);
    return 0;
}

static int read_count(int *count, int most, const char *key, const char *value,
                      struct fl_error *error)
{
    int64_t number;
    if (!fl_parse_integer(value, &number) || number < 1 || number > most)
        return fl_fail(error, -EINVAL, "%s is '%s', expected 1 to %d", key, value, most);
    *count = (int)number;
    return 0;
}

/* Returns the index of the choice, or -EINVAL. */
static int read_choice(const char *const *choices, const char *key, const char *value,
                       struct fl_error *error)
{
    const int found = fl_choice_find(choices, value);
    if (found >= 0)
        return found;
    char names[128];
    struct fl_text expected = fl_text_over(names, sizeof names);
    fl_text_add_choices(&expected, choices);
    return fl_fail(error, -EINVAL, "%s is '%s', expected %s", key, value, names);
}

static int read_format(struct fl_endpoint *endpoint, enum fl_direction direction, const char *value,
                       struct fl_error *error)
{
    const char *names[FL_FORMATS + 1];
    memcpy(names, fl_format_names, sizeof names);
    if (direction == FL_OUTPUT)
        names[FL_FORMAT_IMAGEZMQ + 1] = NULL;
    const int format = read_choice(names, "format", value, error);
    endpoint->format = FL_MAX(format, 0);
    return FL_MIN(format, 0);
}

/* These four return 0, -EINVAL or UNKNOWN_OPTION. */
static int read_access_option(struct fl_endpoint *endpoint, const char *option,
                              struct fl_error *error)
{
    const char *value = after(option, "allow-from=");
    if (value && endpoint->network_count == FL_MAX_NETWORKS)
        return fl_fail(error, -EINVAL, "there can be at most %d allow-from", FL_MAX_NETWORKS);
    if (value)
        return fl_network_parse(&endpoint->networks[endpoint->network_count++], value, error);

    char *path = (value = after(option, "allow-keys="))   ? endpoint->allow_keys
                 : (value = after(option, "key="))        ? endpoint->key
                 : (value = after(option, "daemon-key=")) ? endpoint->daemon_key
                                                          : NULL;
    if (!path)
        return UNKNOWN_OPTION;
    if (*path || !*value)
        return fl_fail(error, -EINVAL, "%.*s takes one path", (int)(value - option), option);
    snprintf(path, FL_MAX_ENDPOINT_BYTES, "%s", value);
    return 0;
}

static int read_input_option(struct fl_endpoint *endpoint, const char *option,
                             struct fl_error *error)
{
    const char *channel = after(option, "channel=");
    if (channel)
        return read_name(endpoint->channel, sizeof endpoint->channel, "channel", channel, error);
    if (strcmp(option, "unmasked") == 0)
        endpoint->unmasked = true;
    else if (strcmp(option, "share") == 0)
        endpoint->share = true;
    else
        return UNKNOWN_OPTION;
    return 0;
}

static int read_output_option(struct fl_endpoint *endpoint, const char *option,
                              struct fl_error *error)
{
    const char *value;
    int choice = 0;
    if ((value = after(option, "tap=")))
        return read_name(endpoint->tap, sizeof endpoint->tap, "tap", value, error);
    if ((value = after(option, "group=")))
        return read_name(endpoint->group, sizeof endpoint->group, "group", value, error);
    if ((value = after(option, "every=")))
        return read_count(&endpoint->every, 1000000, "every", value, error);

    if ((value = after(option, "dtype="))) {
        choice = read_choice(fl_dtype_names, "dtype", value, error);
        endpoint->has_dtype = true;
        endpoint->dtype = FL_MAX(choice, 0);
    } else if ((value = after(option, "compression="))) {
        choice = read_choice(fl_codec_names, "compression", value, error);
        endpoint->compression = FL_MAX(choice, 0);
    } else if ((value = after(option, "rate="))) {
        if (!fl_parse_number(value, &endpoint->rate) || endpoint->rate < 1e-3 ||
            endpoint->rate > 1e6)
            return fl_fail(error, -EINVAL,
                           "rate is '%s', expected results a second, from 0.001 to 1000000", value);
    } else {
        return UNKNOWN_OPTION;
    }
    return FL_MIN(choice, 0);
}

static int read_known_option(struct fl_endpoint *endpoint, const char *option,
                             enum fl_direction direction, struct fl_error *error)
{
    enum {
        LOSSY,
        LOSSLESS,
        ANSWERED
    };
    static const char *const socket_types[][4] = {
        [FL_INPUT] = {"sub", "pull", "rep"},
        [FL_OUTPUT] = {"pub", "push", "req"},
        [FL_REGULATION] = {"pub", "push"},
    };
    const int type = fl_choice_find(socket_types[direction], option);
    const char *value;

    if (type >= 0) {
        endpoint->lossless = type != LOSSY;
        endpoint->answered = type == ANSWERED;
        return 0;
    }
    if (strcmp(option, "bind") == 0 || strcmp(option, "connect") == 0) {
        endpoint->connect = strcmp(option, "connect") == 0;
        return 0;
    }
    if ((value = after(option, "queue=")))
        return read_count(&endpoint->queue, FL_MAX_QUEUE, "queue", value, error);
    if (direction == FL_REGULATION)
        return UNKNOWN_OPTION;
    if ((value = after(option, "format=")))
        return read_format(endpoint, direction, value, error);
    if ((value = after(option, "threads=")))
        return read_count(&endpoint->threads, FL_MAX_CODEC_THREADS, "threads", value, error);
    return (direction == FL_INPUT ? read_input_option : read_output_option)(endpoint, option,
                                                                            error);
}

static int read_option(struct fl_endpoint *endpoint, const char *option,
                       enum fl_direction direction, struct fl_error *error)
{
    static const char *const own_options[] = {
        [FL_INPUT] = "pull, sub, rep, format=NAME, channel=NAME, unmasked, share, threads=N",
        [FL_OUTPUT] = ("pub, push, req, group=NAME, tap=NAME, dtype=TYPE, format=NAME, "
                       "compression=NAME, every=N, rate=HZ, threads=N"),
        [FL_REGULATION] = "pub, push",
    };
    static const char access_options[] =
        "allow-keys=PATH, allow-from=NETWORK, key=FILE or daemon-key=FILE";
    int rc = read_access_option(endpoint, option, error);
    if (rc == UNKNOWN_OPTION && direction == FL_CONTROL)
        return fl_fail(error, -EINVAL, "unknown option '%s', expected %s", option, access_options);
    if (rc == UNKNOWN_OPTION)
        rc = read_known_option(endpoint, option, direction, error);
    if (rc == UNKNOWN_OPTION)
        return fl_fail(error, -EINVAL,
                       "unknown option '%s', expected bind, connect, %s, queue=N, %s", option,
                       own_options[direction], access_options);
    return rc;
}

/* Returns what is wrong with the options together, or NULL. */
static const char *find_conflict(const struct fl_endpoint *endpoint, enum fl_direction direction)
{
    const bool thinned = endpoint->every || endpoint->rate > 0;
    const bool foreign = endpoint->format > FL_FORMAT_NATIVE;
    if (endpoint->ring && direction == FL_CONTROL)
        return "expected ipc://PATH or tcp://HOST:PORT";
    if (endpoint->ring && (*endpoint->allow_keys || *endpoint->key))
        return "the ring takes no keys: the permissions of its socket guard it";
    if (endpoint->network_count && (endpoint->ring || !after(endpoint->address, "tcp://")))
        return "only tcp:// has addresses for allow-from";
    if (!*endpoint->key != !*endpoint->daemon_key)
        return "a client gives both key= and daemon-key=; the daemon has --key and allow-keys=";
    if (endpoint->group[0] && (endpoint->answered || endpoint->ring))
        return "only pub or push outputs can share a group";
    if (endpoint->group[0] && thinned)
        return "a group takes every result, so it can have neither every nor rate";
    if (endpoint->ring && (direction == FL_REGULATION || endpoint->tap[0] || endpoint->has_dtype))
        return "the ring carries only the chain's result";
    if (endpoint->ring && (thinned || foreign || endpoint->compression || endpoint->answered))
        return "the ring carries every frame as it is";
    if (endpoint->ring && endpoint->share)
        return "only a socket can bring a share of the frames";
    if (endpoint->compression && foreign)
        return "the readers of that format take no compression";
    if (endpoint->channel[0] && endpoint->format && endpoint->format != FL_FORMAT_DECTRIS_V2)
        return "only dectris-v2 has channels";
    return NULL;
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
    const char *conflict = rc == 0 ? find_conflict(endpoint, direction) : NULL;
    if (conflict)
        rc = fl_fail(&cause, -EINVAL, "%s", conflict);
    return rc < 0 ? fl_fail(error, rc, "endpoint '%s': %s", text, cause.text) : 0;
}

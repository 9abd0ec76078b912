#include "proto/wire/endpoint.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

#include "base/common.h"
#include "base/text.h"

/** reference: protocol Endpoints
 *
 * An endpoint is an address, `tcp://HOST:PORT` or `ipc://PATH`, followed by options that are
 * separated by commas. It is always written from the daemon's side. Give a client the same text,
 * and it makes the matching socket. A client also takes `ring://PATH` for the [shared
 * ring](ring.md).
 *
 * | To | Write |
 * |---|---|
 * | Fetch frames from a detector that listens | `--input tcp://detector:31001,connect` |
 * | Subscribe to a publisher | `--input tcp://ioc:1234,sub,connect` |
 * | Feed viewers, and `fluorod-client receive`, which misses nothing while it runs | `--output tcp://127.0.0.1:5556` |
 * | Feed a reader that must lose nothing | `--output tcp://127.0.0.1:5557,push` |
 * | Send the image at a [tap](stages.md#tap) | `--output ADDRESS,tap=NAME,dtype=float32` |
 * | Take more than one connection can carry | Several `--input`, and `--reorder 8` |
 * | Send more than one connection can carry | Several `--output ADDRESS,push,group=NAME` |
 * | Copy nothing, on the same host | `--ring /run/fluorod/ring` |
 *
 * On loopback, an endpoint admits the users who may use the control socket. On any other address it
 * admits whoever reaches it, unless you [restrict it](access.md).
 *
 * A `push` output shares its results among its readers, so a forgotten second reader takes half of
 * them. Results that `every` or `rate` leave out are not counted as `skipped`, and ends of series
 * always pass. Do not set `ZMQ_HEARTBEAT_IVL` or its relatives on a socket that carries frames:
 * when the queue is full, they abort libzmq 4.3.
 */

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

static void *field_of(const struct fl_endpoint_option *option, struct fl_endpoint *endpoint)
{
    return (char *)endpoint + option->offset;
}

static bool is(const struct fl_endpoint_option *option, const char *name)
{
    return strcmp(option->name, name) == 0;
}

static int set_switch(const struct fl_endpoint_option *option, struct fl_endpoint *endpoint,
                      const char *value, struct fl_error *error)
{
    (void)value, (void)error;
    *(bool *)field_of(option, endpoint) = !is(option, "bind");
    return 0;
}

static int set_socket_type(const struct fl_endpoint_option *option, struct fl_endpoint *endpoint,
                           const char *value, struct fl_error *error)
{
    (void)value, (void)error;
    endpoint->lossless = !is(option, "sub") && !is(option, "pub");
    endpoint->answered = is(option, "rep") || is(option, "req");
    return 0;
}

static int set_name(const struct fl_endpoint_option *option, struct fl_endpoint *endpoint,
                    const char *value, struct fl_error *error)
{
    if (!*value || strlen(value) >= (size_t)option->most)
        return fl_fail(error, -EINVAL, "a %s's name has 1 to %d bytes", option->name,
                       option->most - 1);
    snprintf(field_of(option, endpoint), (size_t)option->most, "%s", value);
    return 0;
}

static int set_format(const struct fl_endpoint_option *option, struct fl_endpoint *endpoint,
                      const char *value, struct fl_error *error)
{
    FL_TRY(set_name(option, endpoint, value, error));
    if (strcmp(value, "auto") == 0)
        *endpoint->format = '\0';
    endpoint->foreign = *endpoint->format && strcmp(value, "native") != 0;
    return 0;
}

static int set_path(const struct fl_endpoint_option *option, struct fl_endpoint *endpoint,
                    const char *value, struct fl_error *error)
{
    char *path = field_of(option, endpoint);
    if (*path || !*value)
        return fl_fail(error, -EINVAL, "%s= takes one path", option->name);
    snprintf(path, FL_MAX_ENDPOINT_BYTES, "%s", value);
    return 0;
}

static int set_count(const struct fl_endpoint_option *option, struct fl_endpoint *endpoint,
                     const char *value, struct fl_error *error)
{
    int64_t number;
    if (!fl_parse_integer(value, &number) || number < 1 || number > option->most)
        return fl_fail(error, -EINVAL, "%s is '%s', expected 1 to %d", option->name, value,
                       option->most);
    *(int *)field_of(option, endpoint) = (int)number;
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

static int set_dtype(const struct fl_endpoint_option *option, struct fl_endpoint *endpoint,
                     const char *value, struct fl_error *error)
{
    const int choice = read_choice(fl_dtype_names, option->name, value, error);
    endpoint->has_dtype = true;
    endpoint->dtype = FL_MAX(choice, 0);
    return FL_MIN(choice, 0);
}

static int set_compression(const struct fl_endpoint_option *option, struct fl_endpoint *endpoint,
                           const char *value, struct fl_error *error)
{
    const int choice = read_choice(fl_codec_names, option->name, value, error);
    endpoint->compression = FL_MAX(choice, 0);
    return FL_MIN(choice, 0);
}

static int set_rate(const struct fl_endpoint_option *option, struct fl_endpoint *endpoint,
                    const char *value, struct fl_error *error)
{
    if (fl_parse_number(value, &endpoint->rate) && endpoint->rate >= 1e-3 &&
        endpoint->rate <= option->most)
        return 0;
    return fl_fail(error, -EINVAL, "rate is '%s', expected results a second, from 0.001 to %d",
                   value, option->most);
}

static int add_network(const struct fl_endpoint_option *option, struct fl_endpoint *endpoint,
                       const char *value, struct fl_error *error)
{
    if (endpoint->network_count == option->most)
        return fl_fail(error, -EINVAL, "there can be at most %d %s", option->most, option->name);
    return fl_network_parse(&endpoint->networks[endpoint->network_count++], value, error);
}

enum {
    IN = 1 << FL_INPUT,
    OUT = 1 << FL_OUTPUT,
    SENDING = OUT | 1 << FL_REGULATION,
    DATA = IN | SENDING,
    ALL = DATA | 1 << FL_CONTROL,
};

#define AT(member) offsetof(struct fl_endpoint, member)
#define NAME_AT(member) AT(member), sizeof((struct fl_endpoint *)0)->member

const struct fl_endpoint_option fl_endpoint_options[] = {
    {"bind", NULL, DATA, "The daemon listens. This is the default.", set_switch, AT(connect)},
    {"connect", NULL, DATA, "The daemon connects to a peer that listens.", set_switch, AT(connect)},

    {"pull", NULL, IN, "Take frames from PUSH sockets. This is an input's default.",
     set_socket_type},
    {"sub", NULL, IN, "Subscribe to a PUB socket.", set_socket_type},
    {"rep", NULL, IN, "Answer each message with `OK`, or with `not taken: ` and the reason.",
     set_socket_type},
    {"channel", "NAME", IN,
     "Take this channel of a DECTRIS detector in place of the first, or `all`.", set_name,
     NAME_AT(channel)},
    {"unmasked", NULL, IN, "Ignore the detector's mask, markers and saturation level.", set_switch,
     AT(unmasked)},
    {"untiled", NULL, IN, "Take each tile as a frame of its own, and put none together.",
     set_switch, AT(untiled)},
    {"share", NULL, IN,
     "Only some frames come here, as when other daemons get the rest, so gaps are no loss.",
     set_switch, AT(share)},

    {"pub", NULL, SENDING,
     "Publish. Slow viewers miss results and hold nothing up, but a reader may ask to lose none. "
     "This is an output's default.",
     set_socket_type},
    {"push", NULL, SENDING,
     "Lose nothing: without a reader, or with a slow one, the pipeline waits.", set_socket_type},
    {"req", NULL, OUT,
     "Lose nothing: each result waits for the reply to the one before, or for its reader to leave.",
     set_socket_type},
    {"group", "NAME", OUT,
     "The outputs of a group take turns, one result each. They must be all `push` or all `pub`.",
     set_name, NAME_AT(group)},
    {"tap", "NAME", OUT, "Send the image at this tap, in place of the chain's result.", set_name,
     NAME_AT(tap)},
    {"dtype", "TYPE", OUT, "Send this pixel type, in place of that of `--output-type`.", set_dtype},
    {"compression", "NAME", OUT, "Compress with `bslz4` or `lz4`. Only in fluorod's own format.",
     set_compression},
    {"every", "N", OUT, "Send only the results whose `seq` is a multiple of N. Not in a group.",
     set_count, AT(every), 1000000},
    {"rate", "HZ", OUT, "Send at most so many results a second. Not in a group.", set_rate,
     .most = 1000000},

    {"format", "NAME", IN | OUT,
     "Speak this dialect. Without it, an input recognises each message, and an output speaks "
     "fluorod's own.",
     set_format, NAME_AT(format)},
    {"threads", "N", IN | OUT,
     "Threads that share a frame's compression, up to 64. The default is one a core, up to 8.",
     set_count, AT(threads), FL_MAX_CODEC_THREADS},
    {"queue", "N", DATA,
     "Messages that ZeroMQ holds for each peer, whatever their size. The default follows from "
     "`--queue-bytes`.",
     set_count, AT(queue), FL_MAX_QUEUE},
    {"gpu", NULL, IN | OUT,
     "For a client of the ring: work in [device memory](ring.md#device-memory).", set_switch,
     AT(gpu)},

    {"allow-keys", "PATH", ALL, "Admit only the public keys in this file or directory.", set_path,
     AT(allow_keys)},
    {"allow-from", "NETWORK", ALL, "Admit only this address or network. It may be repeated.",
     add_network, .most = FL_MAX_NETWORKS},
    {"key", "FILE", ALL, "For a client of an endpoint with `allow-keys`: its own secret key.",
     set_path, AT(key)},
    {"daemon-key", "FILE", ALL, "For such a client: the daemon's public key.", set_path,
     AT(daemon_key)},
    {0},
};

static int read_option(struct fl_endpoint *endpoint, const char *text, enum fl_direction direction,
                       struct fl_error *error)
{
    char spelt[FL_COUNT(fl_endpoint_options)][24], words[sizeof error->text];
    const char *expected[FL_COUNT(fl_endpoint_options)] = {0};
    int count = 0;
    for (const struct fl_endpoint_option *option = fl_endpoint_options; option->name; option++) {
        if (!(option->directions & 1U << direction))
            continue;
        const char *rest = after(text, option->name);
        if (rest && *rest == (option->value ? '=' : '\0'))
            return option->set(option, endpoint, rest + (*rest == '='), error);
        snprintf(spelt[count], sizeof *spelt, "%s%s%s", option->name, option->value ? "=" : "",
                 option->value ? option->value : "");
        expected[count] = spelt[count];
        count++;
    }
    struct fl_text list = fl_text_over(words, sizeof words);
    fl_text_add_choices(&list, expected);
    return fl_fail(error, -EINVAL, "unknown option '%s', expected %s", text, words);
}

/* Returns what is wrong with the options together, or NULL. */
static const char *find_conflict(const struct fl_endpoint *endpoint, enum fl_direction direction)
{
    const bool thinned = endpoint->every || endpoint->rate > 0;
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
    if (endpoint->ring &&
        (thinned || endpoint->foreign || endpoint->compression || endpoint->answered))
        return "the ring carries every frame as it is";
    if (endpoint->gpu && !endpoint->ring)
        return "only ring://PATH can share device memory";
    if (endpoint->ring && endpoint->share)
        return "only a socket can bring a share of the frames";
    if (endpoint->compression && endpoint->foreign)
        return "the readers of that format take no compression";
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

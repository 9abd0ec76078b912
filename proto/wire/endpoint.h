/* An endpoint as users write it: an address and options, always from the daemon's side. */
#ifndef FL_PROTO_WIRE_ENDPOINT_H
#define FL_PROTO_WIRE_ENDPOINT_H

#include <stdbool.h>
#include <stddef.h>

#include "base/dtype.h"
#include "base/error.h"
#include "proto/codec/codec.h"
#include "proto/wire/network.h"

enum {
    FL_MAX_ENDPOINT_BYTES = 320,
    FL_MAX_QUEUE = 100000,
    FL_MAX_CODEC_THREADS = 64,
    FL_MAX_NETWORKS = 16,
};

enum fl_direction {
    FL_INPUT,
    FL_OUTPUT,
    FL_REGULATION, /* an output of requests, not of pictures */
    FL_CONTROL,    /* has only the options of access */
    FL_DIRECTIONS,
};

struct fl_endpoint {
    char text[FL_MAX_ENDPOINT_BYTES];    /* as written */
    char address[FL_MAX_ENDPOINT_BYTES]; /* for ZeroMQ; of a ring, the socket's path */
    char group[64];                      /* outputs that take turns; empty if none */
    char tap[32]; /* the stage after which an output takes its image; empty for the chain's end */
    bool has_dtype;
    enum fl_dtype dtype; /* of that image, in place of --output-type */
    int queue;           /* messages held per peer, or a ring's cells; 0 leaves it to the daemon */
    bool ring;           /* ring://PATH */
    bool gpu;            /* its cells are in device memory */
    bool connect;        /* the daemon connects, and its peer binds */
    bool lossless;       /* PUSH and PULL, as opposed to PUB and SUB */
    bool answered;       /* REQ and REP, which are lossless too */

    char format[32]; /* a dialect's name, which only the daemon checks; empty for auto */
    bool foreign;    /* it names another than ours */
    int threads;     /* that share a frame's compression; 0 leaves it to the daemon */

    /* Whom the daemon admits: with neither, the users of control on loopback, and else anyone. */
    char allow_keys[FL_MAX_ENDPOINT_BYTES]; /* the path of certificates; empty if none */
    int network_count;
    struct fl_network networks[FL_MAX_NETWORKS];

    /* A client's own secret certificate, and the daemon's public one: two paths, or none. */
    char key[FL_MAX_ENDPOINT_BYTES], daemon_key[FL_MAX_ENDPOINT_BYTES];

    /* Of an input. */
    char channel[64]; /* empty for the first */
    bool unmasked;    /* the detector's mask and levels are ignored */
    bool untiled;     /* each tile is a frame of its own */
    bool share;       /* other daemons get the other frames */

    /* Of an output. */
    enum fl_codec compression;
    int every;   /* 0 for all results */
    double rate; /* results a second at most; 0 for any */
};

struct fl_endpoint_option {
    const char *name;
    const char *value;   /* what the help calls it; NULL if it takes none */
    unsigned directions; /* a bit for each that has it */
    const char *help;
    /* Returns 0 or -EINVAL. */
    int (*set)(const struct fl_endpoint_option *option, struct fl_endpoint *endpoint,
               const char *value, struct fl_error *error);
    size_t offset;
    int most; /* the count, or the bytes of a name */
};

/* Up to one without a name. */
extern const struct fl_endpoint_option fl_endpoint_options[];

static inline bool fl_endpoint_is_guarded(const struct fl_endpoint *endpoint)
{
    return *endpoint->allow_keys || endpoint->network_count;
}

/* Returns 0 or -EINVAL. */
int fl_endpoint_parse(struct fl_endpoint *endpoint, const char *text, enum fl_direction direction,
                      struct fl_error *error);

#endif

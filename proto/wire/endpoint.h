/* An endpoint as users write it: an address and options, always from the daemon's side. */
#ifndef FL_PROTO_WIRE_ENDPOINT_H
#define FL_PROTO_WIRE_ENDPOINT_H

#include <stdbool.h>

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
};

/* A dialect on the wire. Outputs speak those up to FL_FORMAT_IMAGEZMQ. */
enum fl_format {
    FL_FORMAT_AUTO, /* an input tells by each message; an output speaks ours */
    FL_FORMAT_NATIVE,
    FL_FORMAT_ARRAY,
    FL_FORMAT_IMAGEZMQ,
    FL_FORMAT_ADZMQ,
    FL_FORMAT_DECTRIS_V1,
    FL_FORMAT_DECTRIS_V2,
    FL_FORMAT_SLS,
    FL_FORMAT_ODIN,
    FL_FORMATS,
};

/* Indexed by format and terminated by NULL. */
extern const char *const fl_format_names[FL_FORMATS + 1];

struct fl_endpoint {
    char text[FL_MAX_ENDPOINT_BYTES];    /* as written */
    char address[FL_MAX_ENDPOINT_BYTES]; /* for ZeroMQ; of a ring, the socket's path */
    char group[64];                      /* outputs that take turns; empty if none */
    char tap[32]; /* the stage behind which an output takes its image; empty for the chain's end */
    bool has_dtype;
    enum fl_dtype dtype; /* of that image, in place of --output-type */
    int queue;           /* messages held per peer, or a ring's cells; 0 leaves it to the daemon */
    bool ring;           /* ring://PATH */
    bool connect;        /* the daemon connects, and its peer binds */
    bool lossless;       /* PUSH and PULL, as opposed to PUB and SUB */
    bool answered;       /* REQ and REP, which are lossless too */

    enum fl_format format;
    int threads; /* that share a frame's compression; 0 leaves it to the daemon */

    /* Whom the daemon admits: with neither, the users of control on loopback, and else anyone. */
    char allow_keys[FL_MAX_ENDPOINT_BYTES]; /* the path of certificates; empty if none */
    int network_count;
    struct fl_network networks[FL_MAX_NETWORKS];

    /* A client's own secret certificate, and the daemon's public one: two paths, or none. */
    char key[FL_MAX_ENDPOINT_BYTES], daemon_key[FL_MAX_ENDPOINT_BYTES];

    /* Of an input. */
    char channel[64]; /* empty for the first */
    bool unmasked;    /* the detector's mask and levels are ignored */
    bool share;       /* other daemons get the other frames */

    /* Of an output. */
    enum fl_codec compression;
    int every;   /* 0 for all results */
    double rate; /* results a second at most; 0 for any */
};

static inline bool fl_endpoint_is_guarded(const struct fl_endpoint *endpoint)
{
    return *endpoint->allow_keys || endpoint->network_count;
}

/* Returns 0 or -EINVAL. */
int fl_endpoint_parse(struct fl_endpoint *endpoint, const char *text, enum fl_direction direction,
                      struct fl_error *error);

#endif

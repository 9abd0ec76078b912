/* An endpoint as users write it: an address and options, always from the daemon's side. */
#ifndef FL_PROTO_WIRE_ENDPOINT_H
#define FL_PROTO_WIRE_ENDPOINT_H

#include <stdbool.h>

#include "base/dtype.h"
#include "base/error.h"

enum {
    FL_MAX_ENDPOINT_BYTES = 320,
    FL_MAX_QUEUE = 100000,
};

enum fl_direction {
    FL_INPUT,
    FL_OUTPUT,
    FL_REGULATION, /* an output of requests, not of pictures */
};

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
};

/* Returns 0 or -EINVAL. */
int fl_endpoint_parse(struct fl_endpoint *endpoint, const char *text, enum fl_direction direction,
                      struct fl_error *error);

#endif

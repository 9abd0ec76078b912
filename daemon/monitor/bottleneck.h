/* Names what limits the rate, and what to try. */
#ifndef FL_DAEMON_MONITOR_BOTTLENECK_H
#define FL_DAEMON_MONITOR_BOTTLENECK_H

#include "streams/shares.h"

enum fl_bottleneck_kind {
    FL_BOTTLENECK_SENDER,
    FL_BOTTLENECK_SOCKET,
    FL_BOTTLENECK_LINK,
    FL_BOTTLENECK_KERNELS,
    FL_BOTTLENECK_OUTPUT,
    FL_BOTTLENECK_KINDS,
};

extern const char *const fl_bottleneck_names[FL_BOTTLENECK_KINDS];

struct fl_evidence {
    struct fl_shares shares;
    bool on_gpu;
    int slots;
    double reading;     /* the share of a core that the busiest socket's thread takes */
    const char *input;  /* the endpoint that is busiest, in reading or receiving */
    const char *output; /* the one whose reader is waited for most; NULL if none is */
    bool no_reader;     /* of that output */
};

struct fl_bottleneck {
    enum fl_bottleneck_kind kind;
    double busy[FL_BOTTLENECK_KINDS]; /* NaN for the sender, and for a link that is not used */
    struct fl_error sentence;
    const char *advice;
};

struct fl_bottleneck fl_bottleneck_find(const struct fl_evidence *evidence);

#endif

/* A sink takes results from egress: the lossless outputs, the viewers, the ring's readers or the
 * recorder. It embeds a `struct fl_sink`, which is all that the pipeline knows of it. */
#ifndef FL_DAEMON_PIPELINE_SINK_H
#define FL_DAEMON_PIPELINE_SINK_H

#include "daemon/pipeline/footprint.h"
#include "daemon/pipeline/result.h"
#include "streams/pool.h"

enum {
    FL_MAX_SINKS = 8
};

/* What a sink is made with. All of it outlasts the sink. */
struct fl_sink_context {
    const struct fl_config *config;
    struct fl_ledger *ledger;
    struct fl_pool *results;      /* which a sink extends by the buffers that it may hold */
    const _Atomic bool *stopping; /* once it is set, a sink waits for no reader */
};

/* A finished frame or an end of series. Valid during the call that gives it.
 *
 * Where frames are summed, each goes to storage alone, with no `results`, and only its raw pixels
 * count. Their sum follows as a message that has `contents`, and no raw pixels. */
struct fl_delivery {
    const struct fl_message *message;
    int64_t seq;                          /* of an end: that of the next frame */
    const struct fl_frame_record *record; /* NULL for an end */
    bool is_interim;                      /* an open sum as it stands, for a recording that stops */
    /* By picture. Only those in the `pictures` of some sink are filled in. */
    struct fl_result results[FL_MAX_PICTURES];
};

struct fl_sink {
    /* Egress thread, in the order of the stream. May wait for a lossless reader, and returns false
     * if the daemon stops before that reader has the result. */
    bool (*put)(struct fl_sink *sink, const struct fl_delivery *delivery);
    /* Optional. Egress thread, when nothing has come for a tick. */
    void (*idle)(struct fl_sink *sink);
    /* Adds the pixels that it expects to take of the frame with this `seq`. Pump; takes no lock. */
    void (*add_demand)(struct fl_sink *sink, int64_t seq, struct fl_demand *demand);
    /* Control thread. */
    void (*add_footprint)(struct fl_sink *sink, struct fl_footprint *footprint);

    unsigned pictures;     /* a bit for each of a delivery's `results` that it reads */
    struct fl_demand most; /* that it can ever demand compressed */
    /* Its turn comes after all the others, and only if they have taken the frame. The time that it
     * takes does not count against the deadline. */
    bool is_storage;
};

/* In the order of their turns. Starts zeroed, and is complete before egress starts. */
struct fl_sinks {
    int count;
    struct fl_sink *each[FL_MAX_SINKS];
    unsigned pictures; /* that any of them reads */
    struct fl_demand most;
};

void fl_sinks_add(struct fl_sinks *sinks, struct fl_sink *sink);
/* To those that are storage, or to the others. Returns whether all of them took it. */
bool fl_sinks_put(const struct fl_sinks *sinks, const struct fl_delivery *delivery, bool storage);
void fl_sinks_idle(const struct fl_sinks *sinks);
struct fl_demand fl_sinks_demand(const struct fl_sinks *sinks, int64_t seq);
void fl_sinks_add_footprint(const struct fl_sinks *sinks, struct fl_footprint *footprint);

#endif

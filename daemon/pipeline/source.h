/* A source brings frames to the intake on threads of its own: a ZeroMQ input, the ring with its
 * producers, or the assembler of tiles. It embeds a `struct fl_source`. The control thread makes
 * all of these calls. */
#ifndef FL_DAEMON_PIPELINE_SOURCE_H
#define FL_DAEMON_PIPELINE_SOURCE_H

#include "daemon/pipeline/footprint.h"
#include "daemon/pipeline/intake.h"

/* What a source is made with. All of it outlasts the source. */
struct fl_source_context {
    const struct fl_config *config;
    struct fl_device *device; /* that pins its buffers */
    struct fl_memory *memory;
    struct fl_intake *intake;
    struct fl_ledger *ledger;
    const _Atomic bool *stopping;   /* once it is set, a frame that has to wait is dropped */
    struct fl_assembler *assembler; /* which takes the frames that come in tiles */
};

struct fl_source {
    /* Makes it take no new frames. Does not wait. */
    void (*refuse)(struct fl_source *source);
    /* Whether the last frame that it will ever bring is in the intake. */
    bool (*has_stopped)(struct fl_source *source);
    /* Waits for that, after `refuse` and with `stopping` set. */
    void (*stop)(struct fl_source *source);
    void (*add_footprint)(struct fl_source *source, struct fl_footprint *footprint);
};

/* Starts zeroed. */
struct fl_sources {
    int count;
    struct fl_source *each[FL_MAX_ORIGINS + 1];
};

void fl_sources_add(struct fl_sources *sources, struct fl_source *source);
void fl_sources_refuse(const struct fl_sources *sources);
bool fl_sources_have_stopped(const struct fl_sources *sources);
void fl_sources_stop(const struct fl_sources *sources);
void fl_sources_add_footprint(const struct fl_sources *sources, struct fl_footprint *footprint);

/* How many frames of one sender have to fit into the daemon at once to keep it busy. */
int fl_source_buffers(const struct fl_config *config);

#endif

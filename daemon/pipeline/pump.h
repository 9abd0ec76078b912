/* The one thread that submits to the device. It takes frames from the intake in order. */
#ifndef FL_DAEMON_PIPELINE_PUMP_H
#define FL_DAEMON_PIPELINE_PUMP_H

#include "daemon/accounting/coverage.h"
#include "daemon/pipeline/egress.h"
#include "daemon/pipeline/held_image.h"
#include "daemon/pipeline/intake.h"

/* What the pump is made with. All of it outlasts the pump. */
struct fl_pump_context {
    struct fl_intake *intake;
    struct fl_memory *memory;
    struct fl_planner *planner;
    struct fl_pipeline *pipeline;
    struct fl_warm_up *warm_up;
    struct fl_pool *results;
    struct fl_downloader *downloader;
    const struct fl_sinks *sinks; /* only asked what they want */
    struct fl_egress *egress;
    struct fl_ledger *ledger;
    struct fl_coverage *coverage;
    struct fl_passes *passes;
    struct fl_sampler *sampler;
    const _Atomic bool *stopping; /* once it is set, frames are dropped instead of submitted */
};

struct fl_pump;

int fl_pump_start(struct fl_pump **out, const struct fl_pump_context *context,
                  struct fl_error *error);
/* The intake must be closed. */
void fl_pump_stop(struct fl_pump *pump);

/* Gives `capture` the frames received from now on, in place of the last of its kind. It may be
 * NULL. Takes its own hold. Any thread. */
void fl_pump_capture(struct fl_pump *pump, enum fl_capture_kind kind, struct fl_capture *capture);

/* Empties the stages' memories before the next frame. Any thread. */
void fl_pump_forget(struct fl_pump *pump);

/* As fl_image_orders_ask(). */
int fl_pump_read_image(struct fl_pump *pump, struct fl_held_image *image, struct fl_error *error);

#endif

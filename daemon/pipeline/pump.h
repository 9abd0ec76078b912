/* The one thread that submits to the device. It takes frames from the intake in order, and gives
 * each the plan in force, so that settings change only between two frames. */
#ifndef FL_DAEMON_PIPELINE_PUMP_H
#define FL_DAEMON_PIPELINE_PUMP_H

#include "daemon/accounting/coverage.h"
#include "daemon/pipeline/egress.h"
#include "daemon/pipeline/intake.h"

/* What the pump is made with. All of it outlasts the pump. */
struct fl_pump_context {
    struct fl_intake *intake;
    struct fl_memory *memory;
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

/* `settings` and `plan` are as for fl_pump_offer(). */
int fl_pump_start(struct fl_pump **out, const struct fl_pump_context *context,
                  struct fl_settings *settings, struct fl_plan *plan, struct fl_error *error);
/* The intake must be closed. */
void fl_pump_stop(struct fl_pump *pump);

/* Puts settings in force for every frame not yet submitted. `plan` is made of them, or NULL; for a
 * frame of another shape the pump makes its own. Takes its own holds. Any thread. */
void fl_pump_offer(struct fl_pump *pump, struct fl_settings *settings, struct fl_plan *plan);

/* Gives `capture` the frames received from now on, in place of the last of its kind. It may be
 * NULL. Takes its own hold. Any thread. */
void fl_pump_capture(struct fl_pump *pump, enum fl_capture_kind kind, struct fl_capture *capture);

/* Empties the stages' memories before the next frame. Any thread. */
void fl_pump_forget(struct fl_pump *pump);

/* The plan of the newest settings, with a hold for the caller; NULL if there is none yet. Any
 * thread. */
struct fl_plan *fl_pump_plan(struct fl_pump *pump);

/* Of the last frame that got a plan; 0 x 0 before the first. Any thread. */
struct fl_frame_spec fl_pump_spec(struct fl_pump *pump);

#endif

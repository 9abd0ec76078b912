/* The one thread that submits to the device. It takes frames from the intake in order, and gives
 * each the plan of its mode, so that settings change only between two frames. */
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
    const struct fl_store *store; /* for the sets that are not ready */
    size_t set_memory;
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

/* `modes` is as for fl_pump_offer(). */
int fl_pump_start(struct fl_pump **out, const struct fl_pump_context *context,
                  struct fl_modes *modes, struct fl_error *error);
/* The intake must be closed. */
void fl_pump_stop(struct fl_pump *pump);

/* Puts the modes in force for every frame not yet submitted. For a frame that the plan of its mode
 * does not fit, the pump makes its own. Takes its own hold. Any thread. */
void fl_pump_offer(struct fl_pump *pump, struct fl_modes *modes);

/* Gives `capture` the frames received from now on, in place of the last of its kind. It may be
 * NULL. Takes its own hold. Any thread. */
void fl_pump_capture(struct fl_pump *pump, enum fl_capture_kind kind, struct fl_capture *capture);

/* Empties the stages' memories before the next frame. Any thread. */
void fl_pump_forget(struct fl_pump *pump);

/* The newest plan for the mode of the last frame, with a hold for the caller; NULL if there is none
 * yet. Any thread. */
struct fl_plan *fl_pump_plan(struct fl_pump *pump);

/* The last frame that got a plan, of each mode. The newest is first, and is 0 x 0 before any. */
struct fl_recent_frames {
    int count;
    struct fl_recent_frame {
        char mode[FL_MAX_SET_NAME + 1]; /* empty for none */
        struct fl_frame_spec spec;
    } each[FL_MAX_HISTORIES];
};

/* Any thread. */
struct fl_recent_frames fl_pump_recent(struct fl_pump *pump);
/* Returns NULL if that mode has had no frame. */
const struct fl_frame_spec *fl_recent_spec(const struct fl_recent_frames *recent, const char *mode);

/* Has the image read between two frames, and waits for that. Returns -EBUSY if frames are held up.
 * One thread at a time, which may block. */
int fl_pump_read_image(struct fl_pump *pump, struct fl_held_image *image, struct fl_error *error);

#endif

/* A request for the next frames received. Control makes it and hands it to the pump, which sets
 * each frame up for it; egress counts them finished, and control watches that count. It is counted,
 * and each of its frames holds it, so control may give up at any time. */
#ifndef FL_DAEMON_PIPELINE_CAPTURE_H
#define FL_DAEMON_PIPELINE_CAPTURE_H

#include "daemon/pipeline/decay_log.h"
#include "daemon/pipeline/spec.h"
#include "streams/pipeline.h"

/* One of each may run at a time. */
enum fl_capture_kind {
    FL_CAPTURE_SUMS,   /* of raw frames, for a calibration */
    FL_CAPTURE_STAGES, /* of one frame, for a snapshot */
    FL_CAPTURE_KINDS,
};

struct fl_capture {
    _Atomic int refs;
    enum fl_capture_kind kind;
    int64_t wanted;
    /* What the frames' `beam` has to be, where they have one. If it is true the others are passed
     * over, as between pulses. If false they fail the capture, since their afterglow would stay. */
    struct fl_optional_flag beam;
    bool by_gain;                 /* the sums are of a JUNGFRAU's codes in each gain */
    struct fl_optional_name mode; /* if present, frames of any other are passed over */
    /* From malloc, or NULL. With it, the frames' levels are logged and not summed, and only those
     * after the beam has gone off count as `wanted` and `finished`. */
    struct fl_decay_log *decay;

    /* The pump's, from when it is handed over until `finished` is `wanted`. */
    int64_t since_ns, taken;
    struct fl_header first; /* without its meta */
    struct fl_accumulator *accumulator;
    struct fl_level_meter *level_meter;
    struct fl_plan *plan;
    uint64_t plan_like; /* the serial of the program that it stands in for */
    int64_t generation; /* of the first frame */

    _Atomic int64_t finished, passed_over;
    _Atomic int64_t arrived;  /* at egress, whether or not they count */
    _Atomic int64_t ended_at; /* the frames taken, if a series has ended since the last; or 0 */
    _Atomic int failure;      /* set after `error` */
    struct fl_error error;
};

/* Returns NULL without memory. */
struct fl_capture *fl_capture_create(enum fl_capture_kind kind, int64_t frames);
struct fl_capture *fl_capture_hold(struct fl_capture *capture);
void fl_capture_release(struct fl_capture *capture);

/* Makes the plan that keeps the stages, in place of `like`, unless it is made already. Called
 * ahead, it spares the pump that work. */
int fl_capture_plan(struct fl_capture *capture, const struct fl_plan *like,
                    struct fl_memory *memory, struct fl_error *error);

/* The pump's. A capture that fails leaves the task as it was, and wants no more. */
bool fl_capture_wants(struct fl_capture *capture, const struct fl_header *header,
                      int64_t received_ns);
void fl_capture_take(struct fl_capture *capture, const struct fl_header *header, int64_t generation,
                     struct fl_task *task, struct fl_memory *memory);
void fl_capture_fail(struct fl_capture *capture, int code, const struct fl_error *why);

/* Egress's, for each frame that was taken. `tally` is NULL for a frame that is out of order. */
void fl_capture_finish(struct fl_capture *capture, const struct fl_header *header,
                       const struct fl_tally *tally, uint32_t lost);

#endif

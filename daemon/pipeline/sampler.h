/* Has the next frame previewed, on request. The state says who has the rest, so the frame path
 * takes no lock for it, and reads one word a frame while nobody watches. */
#ifndef FL_DAEMON_PIPELINE_SAMPLER_H
#define FL_DAEMON_PIPELINE_SAMPLER_H

#include "daemon/pipeline/message.h"

enum fl_sampler_state {
    FL_SAMPLER_IDLE,   /* the control thread's */
    FL_SAMPLER_ARMED,  /* for the pump to take, or for the control thread to take back */
    FL_SAMPLER_TAKEN,  /* the frame's */
    FL_SAMPLER_FILLED, /* the control thread's */
};

struct fl_sampler {
    _Atomic int state;
    struct fl_preview preview;

    /* Of the frame, while it is filled. */
    struct fl_settings *settings;
    int64_t done_ns;
    char header[FL_MAX_RESULT_HEADER_BYTES];
};

/* Control thread. The second returns false unless the sampler is idle afterwards. */
void fl_sampler_arm(struct fl_sampler *sampler, struct fl_view view);
bool fl_sampler_disarm(struct fl_sampler *sampler);
void fl_sampler_empty(struct fl_sampler *sampler);

/* Pump. Returns a task's `preview`, which it gives back if the task cannot be submitted. */
struct fl_preview *fl_sampler_take(struct fl_sampler *sampler);
void fl_sampler_give_back(struct fl_sampler *sampler);

/* Egress, for the frame that took it. */
void fl_sampler_fill(struct fl_sampler *sampler, const struct fl_message *frame, int64_t seq,
                     const struct fl_frame_record *record);

/* The frame path must have stopped. */
void fl_sampler_destroy(struct fl_sampler *sampler);

#endif

/* What all jobs and ops that follow kernels/ops/flow.h know of a frame. */
#ifndef FL_KERNELS_OPS_FLOW_FRAME_H
#define FL_KERNELS_OPS_FLOW_FRAME_H

#include "kernels/ops/beam.h"

enum {
    FL_FLOW_HEADER = 16 /* floats that the state starts with, which keep its planes aligned */
};

/* Larger pixels are no picture, and their squares would overflow. */
#define FL_FLOW_MAX_LEVEL 1e15F
/* A change of dose beyond this factor, either way, makes the past useless. */
#define FL_FLOW_MAX_RESCALE 4.0F

/* It leads the args of every job, for one hook to fill. */
struct fl_flow_frame {
    /* The stage's state. Its first float is 0 until a frame has been lit. */
    const float *past;
    float *next;
    const struct fl_beam *beam;
    const float *change; /* the median of the frame over the last result, less 1 */
    bool first;          /* of a series */
};

FL_INLINE bool fl_flow_is_lit(const struct fl_flow_frame *frame)
{
    return frame->beam->state != FL_BEAM_OFF;
}

FL_INLINE bool fl_flow_has_past(const struct fl_flow_frame *frame)
{
    return !frame->first && frame->past[0] != 0 && !frame->beam->onset;
}

/* The factor that brings the past to this frame's dose; 0 if there is none to go by. Changes well
 * below half a percent are mostly the median's own noise, and fade out. */
FL_INLINE float fl_flow_rescale(const struct fl_flow_frame *frame)
{
    const float change = *frame->change, square = change * change;
    if (!fl_flow_has_past(frame) || change > FL_FLOW_MAX_RESCALE - 1 ||
        change < 1 / FL_FLOW_MAX_RESCALE - 1)
        return 0;
    return 1 + change * (square / (square + 0.005F * 0.005F));
}

#endif

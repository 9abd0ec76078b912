/* kernels/ops/flow.h for a builder. */
#ifndef FL_KERNELS_COMPILER_FLOW_H
#define FL_KERNELS_COMPILER_FLOW_H

#include "kernels/compiler/builder.h"
#include "kernels/ops/flow_frame.h"

struct fl_flow_spec {
    const float *plane; /* the frame, with NaN for voids */
    size_t result;      /* where in the state the stage keeps its last result, in floats */
    /* As in struct fl_flow_args. */
    const struct fl_noise *noise;
    float noise_weight;
};

struct fl_flow {
    struct fl_flow_frame frame;
    size_t shifts; /* where in the state they are: a struct fl_shift for each 8 x 8 pixels */
};

/* Emits the jobs. They keep their state from `*state_floats` on, which is advanced. */
struct fl_flow fl_flow_find(struct fl_builder *builder, struct fl_flow_spec spec,
                            size_t *state_floats);

/* The hook for any args that start with a struct fl_flow_frame. */
fl_frame_hook fl_flow_bind;

#endif

/* The ops in the language of kernels/ops/group.h, as GROUP(function, args, scratch, threads).
 * `function` is fl_FUNCTION(), and takes a `const struct fl_ARGS_args *`, a `struct fl_group` and a
 * `struct fl_SCRATCH_scratch *`. A GPU gives each group so many threads. */
#ifndef FL_KERNELS_OPS_GROUP_KINDS_H
#define FL_KERNELS_OPS_GROUP_KINDS_H

#define FL_GROUP_OPS(GROUP)                                    \
    GROUP(directional_near, directional, directional_near, 32) \
    GROUP(directional_far, directional, directional_far, 64)   \
    GROUP(flow_reduce, flow_reduce, flow_reduce, 512)          \
    GROUP(flow_change, flow, no, 32)                           \
    GROUP(flow_match, flow, flow_match, 256)                   \
    GROUP(flow_follow, flow, flow_follow, 256)                 \
    GROUP(shift_reduce, shift_reduce, shift_reduce, 128)       \
    GROUP(shift_compare, shift_search, shift_compare, 128)     \
    GROUP(shift_choose, shift_search, shift_choose, 1024)      \
    GROUP(shift_step, shift_step, shift_step, 256)             \
    GROUP(shift_bend, shift_step, no, 32)                      \
    GROUP(shift_apply, shift_apply, no, 128)

struct fl_no_scratch {
    char unused;
};

#define FL_GROUP_OP_NUMBER(function, ...) FL_GROUP_##function,
enum fl_group_kind {
    FL_GROUP_OPS(FL_GROUP_OP_NUMBER) FL_GROUP_KINDS
};

#endif

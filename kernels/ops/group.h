/* The language for work that several of a GPU's threads have to share, once, for the C compiler and
 * for nvcc. kernels/ops/group_kinds.h lists the ops that are written in it.
 *
 * A job is a grid of groups, each with scratch memory of its own. A group's work is a series of
 * steps:
 *
 *     FL_GROUP_FOR (group, item, count) { ... }
 *     FL_GROUP_BARRIER();
 *
 * The items of a step may run at once, so none may write what another reads or writes. A CPU takes
 * them in turn, as a loop that it may vectorize. No result depends on the number of threads.
 *
 *   FL_GROUP_FOR          `count` is a constant
 *   FL_GROUP_FOR_GRID     the same for rows and columns
 *   FL_GROUP_ALONE        a step of one item
 *   FL_IN_LANES           before a short loop within an item, for a CPU to vectorize and a GPU to
 *                         unroll
 *   fl_or_0               a value if a condition holds, and else 0, without a branch
 *   fl_group_is_last      whether all other groups have called this, in which case what they
 *                         stored before can be read. `done` is 0 between jobs */
#ifndef FL_KERNELS_OPS_GROUP_H
#define FL_KERNELS_OPS_GROUP_H

#include "kernels/ops/group_kinds.h"
#include "kernels/ops/job.h"
#include "kernels/ops/lanes.h"

struct fl_group {
    int x, y;
    int number, count; /* in the job, row after row */
    int threads;       /* a constant */
};

#ifdef __CUDACC__
#include "kernels/cuda/group.cuh"
#else
#include "kernels/cpu/group.h"
#endif

#endif

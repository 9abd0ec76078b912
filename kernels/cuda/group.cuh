/* kernels/ops/group.h for the GPU: a group is a thread block, whose threads take items in turn. */
#ifndef FL_KERNELS_CUDA_GROUP_CUH
#define FL_KERNELS_CUDA_GROUP_CUH

#include "kernels/cuda/block.cuh"

#define FL_GROUP_FOR(group, item, count)                              \
    FL_UNROLL                                                         \
    for (int before = 0; before < (count); before += (group).threads) \
        if (const int item = before + threadIdx.x;                    \
            before + (group).threads <= (count) || item < (count))
#define FL_GROUP_FOR_GRID(group, row, rows, column, columns)                                       \
    FL_GROUP_FOR (group, in_grid, (rows) * (columns))                                              \
        if (const int row = unsigned(in_grid) / (columns), column = unsigned(in_grid) % (columns); \
            true)
#define FL_IN_LANES FL_UNROLL
#define FL_GROUP_ALONE() if (threadIdx.x == 0)
#define FL_GROUP_BARRIER __syncthreads

FL_INLINE float fl_or_0(bool condition, float value)
{
    return condition ? value : 0;
}

FL_INLINE bool fl_group_is_last(fl_group, uint32_t *done)
{
    return fl_is_last_block(done);
}

#endif

/* kernels/ops/blocks.h for the GPU: a strip is a thread block, with a thread for each item of each
 * of its blocks. A warp has four items, which meet in no bank of the scratch memory if the indices
 * of their values differ modulo 4. */
#ifndef FL_KERNELS_CUDA_BLOCKS_CUH
#define FL_KERNELS_CUDA_BLOCKS_CUH

using fl_blocks = float;
using fl_block_ints = int32_t;
using fl_block_mask = bool;

#define FL_FOR_ITEMS(item) if (const int item = threadIdx.y; true)
#define FL_IN_REGISTERS FL_UNROLL
#define FL_STRIP_BARRIER __syncthreads

#define FL_OF_BLOCK(name, Argument, function) \
    FL_INLINE auto name(Argument x)           \
    {                                         \
        return function(x);                   \
    }
FL_OF_BLOCK(fl_blocks_of, float, )
FL_OF_BLOCK(fl_block_ints_of, int32_t, )
FL_OF_BLOCK(fl_blocks_all, bool, )
FL_OF_BLOCK(fl_abs, float, fabsf)
FL_OF_BLOCK(fl_root, float, fl_root_lane)
FL_OF_BLOCK(fl_inverse, float, fl_inverse_lane)
FL_OF_BLOCK(fl_round, float, fl_round_lane)
FL_OF_BLOCK(fl_bits, float, __float_as_int)
FL_OF_BLOCK(fl_from_bits, int32_t, __int_as_float)
FL_OF_BLOCK(fl_to_float, int32_t, __int2float_rn)
FL_OF_BLOCK(fl_to_int, float, __float2int_rz)

FL_INLINE float fl_min(float a, float b)
{
    return fminf(a, b);
}

FL_INLINE float fl_max(float a, float b)
{
    return fmaxf(a, b);
}

template <typename T> FL_INLINE T fl_select(bool mask, T yes, T no)
{
    return mask ? yes : no;
}

FL_INLINE int32_t fl_block_numbers()
{
    return threadIdx.x;
}

FL_INLINE void fl_blocks_expect(const float *, int)
{
}

FL_INLINE float fl_blocks_load(const float *values)
{
    return values[threadIdx.x];
}

FL_INLINE float fl_blocks_load_left(const float *values, const float *before)
{
    return *(threadIdx.x == 0 ? before : values + threadIdx.x - 1);
}

FL_INLINE float fl_blocks_load_right(const float *values, const float *after)
{
    return *(threadIdx.x == FL_STRIP_BLOCKS - 1 ? after : values + threadIdx.x + 1);
}

FL_INLINE float fl_blocks_next(float x)
{
    const float next = __shfl_down_sync(~0U, x, 1);
    return threadIdx.x == FL_STRIP_BLOCKS - 1 ? 0 : next;
}

FL_INLINE void fl_blocks_store(float *values, float x)
{
    values[threadIdx.x] = x;
}

FL_INLINE float fl_blocks_gather(const float *values, int32_t index)
{
    return __ldg(values + index);
}

FL_INLINE void fl_blocks_gather_runs(float runs[FL_BLOCK_STEP], const float *values, int32_t index)
{
    FL_UNROLL
    for (int i = 0; i < FL_BLOCK_STEP; i++)
        runs[i] = __ldg(values + index + i);
}

FL_INLINE void fl_blocks_gather_aligned_runs(float runs[FL_BLOCK_STEP], const float *values,
                                             int32_t index)
{
    const float4 *from = reinterpret_cast<const float4 *>(values + index);
    const float4 quads[2] = {__ldg(from), __ldg(from + 1)};
    memcpy(runs, quads, sizeof quads);
}

FL_INLINE void fl_block_store_run(float *to, const float run[FL_BLOCK_STEP])
{
    reinterpret_cast<float4 *>(to)[0] = {run[0], run[1], run[2], run[3]};
    reinterpret_cast<float4 *>(to)[1] = {run[4], run[5], run[6], run[7]};
}

FL_INLINE void fl_blocks_store_first_run(float *to, const float runs[FL_BLOCK_STEP])
{
    if (threadIdx.x == 0)
        fl_block_store_run(to, runs);
}

FL_INLINE void fl_blocks_store_runs(float *row, int x, int pitch, const float runs[FL_BLOCK_STEP])
{
    x += fl_block_numbers() * FL_BLOCK_STEP;
    if (x < pitch)
        fl_block_store_run(row + x, runs);
}

#endif

#include "kernels/cuda/codec.h"

#include "kernels/codec/steps.h"

namespace
{

constexpr unsigned AMEND_THREADS = 256, GATHER_WARPS = 16;

/* Two instances, because shared memory is faster where the compiler knows it to be that. */
template <bool IN_SHARED>
__global__ void __launch_bounds__(FL_WARP) decode(const __grid_constant__ fl_decode_job job)
{
    extern __shared__ __align__(FL_CODEC_ALIGNMENT) uint8_t shared[];
    fl_decode_block(&job, blockIdx.x,
                    IN_SHARED ? shared : job.scratch + blockIdx.x * fl_decode_work_bytes(&job));
}

__global__ void __launch_bounds__(AMEND_THREADS) amend(const __grid_constant__ fl_decode_job job)
{
    const uint32_t index = blockIdx.x * AMEND_THREADS + threadIdx.x;
    if (index < fl_vectors_to_amend(&job))
        fl_amend_vector(&job, index);
}

__global__ void __launch_bounds__(FL_WARP) encode(const __grid_constant__ fl_encode_job job)
{
    __shared__ __align__(FL_CODEC_ALIGNMENT) uint8_t work[FL_ENCODE_WORK_BYTES];
    fl_encode_block(&job, blockIdx.x, work);
}

__device__ uint32_t sum_of_lanes(uint32_t value)
{
    return fl_warp_value_of(FL_WARP - 1, fl_warp_running_sum(value));
}

/* Each group of warps adds up the lengths before it anew, which is cheaper than another launch. */
__global__ void __launch_bounds__(FL_WARP *GATHER_WARPS)
    gather(const __grid_constant__ fl_encode_job job)
{
    __shared__ uint32_t sums[GATHER_WARPS];
    const uint32_t *lengths = fl_encoded_lengths(&job);
    const uint32_t first = blockIdx.x * GATHER_WARPS, warp = threadIdx.y;

    uint32_t sum = 0;
    for (uint32_t i = warp * FL_WARP + FL_LANE; i < first; i += FL_WARP * GATHER_WARPS)
        sum += lengths[i];
    sum = sum_of_lanes(sum);
    if (FL_LANE == 0)
        sums[warp] = sum;
    __syncthreads();

    if (first + warp >= fl_encode_blocks(job.plain_bytes))
        return;
    sum = (FL_LANE < GATHER_WARPS ? sums[FL_LANE] : 0) +
          (FL_LANE < warp ? lengths[first + FL_LANE] : 0);
    fl_gather_block(&job, first + warp, sum_of_lanes(sum));
}

} // namespace

cudaError_t fl_cuda_allow_decoding(size_t shared_bytes)
{
    return cudaFuncSetAttribute(decode<true>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                static_cast<int>(shared_bytes));
}

cudaError_t fl_cuda_decode(const fl_decode_job *job, cudaStream_t stream)
{
    if (job->scratch)
        decode<false><<<job->count, FL_WARP, 0, stream>>>(*job);
    else
        decode<true><<<job->count, FL_WARP, fl_decode_work_bytes(job), stream>>>(*job);
    if (const uint32_t vectors = fl_vectors_to_amend(job))
        amend<<<FL_DIVIDE_UP(vectors, AMEND_THREADS), AMEND_THREADS, 0, stream>>>(*job);
    return cudaGetLastError();
}

cudaError_t fl_cuda_encode(const fl_encode_job *job, cudaStream_t stream)
{
    const uint32_t blocks = fl_encode_blocks(job->plain_bytes);
    encode<<<blocks, FL_WARP, 0, stream>>>(*job);
    gather<<<FL_DIVIDE_UP(blocks, GATHER_WARPS), dim3(FL_WARP, GATHER_WARPS), 0, stream>>>(*job);
    return cudaGetLastError();
}

/* Compression on the GPU, as C sees it. Any thread may launch these. */
#ifndef FL_KERNELS_CUDA_CODEC_H
#define FL_KERNELS_CUDA_CODEC_H

#include <cuda_runtime_api.h>

#include "kernels/codec/job.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Once, for the current GPU: lets a job without scratch have up to so much work memory. */
cudaError_t fl_cuda_allow_decoding(size_t shared_bytes);
cudaError_t fl_cuda_decode(const struct fl_decode_job *job, cudaStream_t stream);
cudaError_t fl_cuda_encode(const struct fl_encode_job *job, cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif

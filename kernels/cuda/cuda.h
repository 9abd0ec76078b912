/* The GPU's kernels, as C sees them. Each queues its launches on a cudaStream_t, and returns a
 * cudaError_t. */
#ifndef FL_KERNELS_CUDA_CUDA_H
#define FL_KERNELS_CUDA_CUDA_H

#include <cuda_runtime_api.h>

#include "kernels/ops/form.h"

#ifdef __cplusplus
extern "C" {
#endif

#define FL_CUDA_DECLARE(name) \
    cudaError_t fl_cuda_##name(const struct fl_job *job, cudaStream_t stream);
FL_KERNELS(FL_CUDA_DECLARE)

/* The half of fl_cuda_pass() for passes with a wide op. */
cudaError_t fl_cuda_wide_pass(const struct fl_job *job, bool backwards, cudaStream_t stream);

/* For a cubin of specialized.cu. A launch takes the kernel's two arguments, and starts early: see
 * early.cuh. */
cudaError_t fl_cuda_load(const void *cubin, struct fl_module *module);
cudaError_t fl_cuda_unload(struct fl_module *module);
cudaError_t fl_cuda_launch_module(const struct fl_module *module, cudaLaunchConfig_t config,
                                  const void *job, const void *part);

#define FL_CUDA_TRY(call)                 \
    do {                                  \
        const cudaError_t status_ = call; \
        if (status_ != cudaSuccess)       \
            return status_;               \
    } while (0)

/* Whether the kernels were built for this GPU, or can be translated for it. Makes it current. */
bool fl_cuda_has_code(int device);

#ifdef __cplusplus
}
#endif

#endif

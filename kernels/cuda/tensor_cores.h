/* Which GPUs have tensor cores. Plain C, so that it is tested without one. */
#ifndef FL_KERNELS_CUDA_TENSOR_CORES_H
#define FL_KERNELS_CUDA_TENSOR_CORES_H

#include <stdbool.h>
#include <string.h>

/* `capability` is as 75 for 7.5. The GTX 16 series and its kin (MX450, T400 to T2000) have that
 * too, and run the instructions, but slowly. CUDA has no attribute for it, so the name has to tell.
 */
static inline bool fl_has_tensor_cores(int capability, const char *name)
{
    return capability > 75 || strstr(name, "RTX") || strstr(name, "Tesla T") ||
           strcmp(name, "NVIDIA T4G") == 0;
}

#endif

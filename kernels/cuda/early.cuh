/* From Hopper on, a kernel can start while the one before it still runs, and wait for that one only
 * where it needs its results. Between short kernels this saves the launch gap, and more.
 *
 * Every kernel waits before it ends, so its end stands for that of all before it. A pass reads the
 * frame and the references before it waits, and lets the next kernel start only after. */
#ifndef FL_KERNELS_CUDA_EARLY_CUH
#define FL_KERNELS_CUDA_EARLY_CUH

#include "kernels/ops/lanes.h"

FL_INLINE void fl_let_next_start()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/* Returns at once in a kernel that was not started early. */
FL_INLINE void fl_await_previous()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* For a kernel that is less work than its launch: the next is launched while it waits and runs. */
FL_INLINE void fl_take_turn()
{
    fl_let_next_start();
    fl_await_previous();
}

#ifndef __CUDACC_RTC__
#include "kernels/cuda/cuda.h"

/* With `early`, the kernel must call fl_await_previous() before it ends. */
template <auto KERNEL, typename... Args>
cudaError_t fl_launch(bool early, cudaLaunchConfig_t config, Args... args)
{
    /* Of the code that was loaded: a new GPU may run what was written for an old one. */
    static cudaFuncAttributes loaded;
    if (loaded.ptxVersion == 0)
        FL_CUDA_TRY(cudaFuncGetAttributes(&loaded, KERNEL));

    cudaLaunchAttribute attribute = {cudaLaunchAttributeProgrammaticStreamSerialization};
    attribute.val.programmaticStreamSerializationAllowed = 1;
    config.attrs = &attribute;
    config.numAttrs = early && loaded.ptxVersion >= 90;
    return cudaLaunchKernelEx(&config, KERNEL, args...);
}
#endif

#endif

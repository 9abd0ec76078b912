/* Loads and launches the kernels that are compiled at run time. That takes the driver's interface
 * before CUDA 12.8, and the driver is not linked, so that the programs start without one. */
#include <cuda.h>

#include "kernels/cuda/cuda.h"

#define FUNCTIONS(X) X(ModuleLoadData) X(ModuleGetFunction) X(ModuleUnload) X(LaunchKernelEx)
#define MEMBER(name) _Atomic(__typeof__(cu##name) *)(name);
#define FIND(name)                           \
    FL_CUDA_TRY(find("cu" #name, &address)); \
    driver.name = address;

/* Its errors have the numbers of the runtime's. */
static struct {
    FUNCTIONS(MEMBER)
} driver;

static cudaError_t find(const char *name, void **address)
{
#if CUDART_VERSION >= 13000
    FL_CUDA_TRY(cudaGetDriverEntryPointByVersion(name, address, CUDA_VERSION, 0, NULL));
#else
    FL_CUDA_TRY(cudaGetDriverEntryPoint(name, address, 0, NULL));
#endif
    return *address ? cudaSuccess : cudaErrorSymbolNotFound;
}

cudaError_t fl_cuda_load(const void *cubin, struct fl_module *module)
{
    void *address = NULL;
    FUNCTIONS(FIND)

    CUmodule handle;
    CUfunction function;
    FL_CUDA_TRY((cudaError_t)driver.ModuleLoadData(&handle, cubin));
    const CUresult status = driver.ModuleGetFunction(&function, handle, "specialized_pass");
    if (status != CUDA_SUCCESS) {
        driver.ModuleUnload(handle);
        return (cudaError_t)status;
    }
    module->handle = handle;
    module->function = function;
    return cudaSuccess;
}

cudaError_t fl_cuda_unload(struct fl_module *module)
{
    return (cudaError_t)driver.ModuleUnload(module->handle);
}

cudaError_t fl_cuda_launch_module(const struct fl_module *module, cudaLaunchConfig_t config,
                                  const void *job, const void *part)
{
    CUlaunchAttribute attribute = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                   .value.programmaticStreamSerializationAllowed = 1};
    const CUlaunchConfig launch = {
        config.gridDim.x,
        config.gridDim.y,
        config.gridDim.z,
        config.blockDim.x,
        config.blockDim.y,
        config.blockDim.z,
        .sharedMemBytes = config.dynamicSmemBytes,
        .hStream = config.stream,
        .attrs = &attribute,
        .numAttrs = module->starts_early,
    };
    void *arguments[] = {(void *)job, (void *)part};
    return (cudaError_t)driver.LaunchKernelEx(&launch, module->function, arguments, NULL);
}

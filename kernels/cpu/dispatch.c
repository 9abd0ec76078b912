#include "kernels/cpu/cpu.h"

#define DECLARE(name) extern const struct fl_cpu_kernel FL_CPU_KERNEL(name);
#define ADDRESS(name) &FL_CPU_KERNEL(name),

#define FL_ISA baseline
FL_KERNELS(DECLARE)
static const struct fl_isa baseline_isa = {"baseline", {FL_KERNELS(ADDRESS)}};
#undef FL_ISA

#ifdef __x86_64__
#define FL_ISA avx2
FL_KERNELS(DECLARE)
static const struct fl_isa avx2_isa = {"avx2", {FL_KERNELS(ADDRESS)}};
#undef FL_ISA

#define FL_ISA avx512
FL_KERNELS(DECLARE)
static const struct fl_isa avx512_isa = {"avx512", {FL_KERNELS(ADDRESS)}};
#undef FL_ISA
#endif

const struct fl_isa *fl_isa_available(int index)
{
    const struct fl_isa *available[3];
    int count = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        available[count++] = &avx512_isa;
    if (__builtin_cpu_supports("avx2"))
        available[count++] = &avx2_isa;
#endif
    available[count++] = &baseline_isa;
    return index < count ? available[index] : NULL;
}

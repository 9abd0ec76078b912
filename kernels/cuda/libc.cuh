/* NVRTC comes without the C library's headers. This stands in for each of them, with the little
 * that the kernels' sources use. */
#ifndef FL_KERNELS_CUDA_LIBC_CUH
#define FL_KERNELS_CUDA_LIBC_CUH

using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long;
using uint64_t = unsigned long;
using uintptr_t = unsigned long;

#define INT16_MAX 0x7fff
#define UINT16_MAX 0xffff
#define INT32_MAX 0x7fffffff
#define INT32_MIN (-INT32_MAX - 1)
#define UINT32_MAX 0xffffffffU
#define INT64_C(number) number##L
#define UINT64_C(number) number##UL

#define FLT_MIN 0x1p-126F
#define FLT_MAX 0x1.fffffep127F
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)

/* For fl_now_ns(), which no kernel calls. */
struct timespec {
    long tv_sec, tv_nsec;
};
constexpr int CLOCK_MONOTONIC = 1;
int clock_gettime(int clock, timespec *time);

#endif

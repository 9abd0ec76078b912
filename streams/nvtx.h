/* NVTX ranges, in the domain "fluorod", for Nsight Systems. They cost a test of a pointer while no
 * profiler is attached, and nothing in a build without CUDA. */
#ifndef FL_STREAMS_NVTX_H
#define FL_STREAMS_NVTX_H

#include <stdint.h>

#ifdef FL_HAVE_CUDA
/* A range ends on the thread where it began, and the last one first. */
void fl_nvtx_begin(const char *name, int64_t frame);
void fl_nvtx_end(void);
#else
static inline void fl_nvtx_begin(const char *name, int64_t frame)
{
    (void)name, (void)frame;
}

static inline void fl_nvtx_end(void)
{
}
#endif

#endif

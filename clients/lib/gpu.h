/* The daemon's GPU, as a peer of the ring uses it: in its primary context, which is the CUDA
 * runtime's too. Calls leave the thread's current context as it was. Failures are worded in
 * fl_last_error(). Any thread, between opening and closing. */
#ifndef FL_CLIENTS_LIB_GPU_H
#define FL_CLIENTS_LIB_GPU_H

#include "base/driver.h"

struct fl_gpu {
    int number;    /* in this process */
    void *context; /* NULL unless it is open */
    void *stream, *event;
    _Atomic uint64_t *fences;
    uint64_t *fences_view; /* the same memory, for the GPU */
};

/* -1 unless there is one, and it is open. */
static inline int fl_gpu_number(const struct fl_gpu *gpu)
{
    return gpu && gpu->context ? gpu->number : -1;
}

/* Takes a zeroed `gpu`, which is to be closed even after a failure. */
int fl_gpu_open(struct fl_gpu *gpu, const char *name, void *fences);
/* Waits until the fences are written. */
void fl_gpu_close(struct fl_gpu *gpu);

int fl_gpu_map(const struct fl_gpu *gpu, struct fl_shared_block *block, size_t bytes, int fd);
/* Waits for the program's work, which may still use the block. */
void fl_gpu_unmap(const struct fl_gpu *gpu, struct fl_shared_block block);

/* These two act after all the work that the program has queued. Only the copy waits for that. */
int fl_gpu_set_fence(const struct fl_gpu *gpu, uint32_t cell, uint64_t ticket);
int fl_gpu_copy(const struct fl_gpu *gpu, void *to, const void *from, size_t bytes);

#endif

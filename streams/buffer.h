/* Pinned host memory for one frame or result, counted, so that many may read it at once. */
#ifndef FL_STREAMS_BUFFER_H
#define FL_STREAMS_BUFFER_H

#include "streams/device.h"

enum fl_sharing {
    FL_PRIVATE,
    /* A memfd that no other process can shrink or grow, and in the last case not write either. */
    FL_SHARED_WRITABLE,
    FL_SHARED_READABLE,
};

struct fl_buffer {
    char *data;
    char *view;  /* the same memory, for kernels */
    char *block; /* as much device memory, for what the host need not see; or NULL */
    size_t size;
    int fd;            /* -1 if private */
    uint64_t identity; /* of the memory: never 0, and never used again */
    struct fl_device *device;

    _Atomic int holders;
    /* The owner's. Called, on any thread, when the last holder lets go. */
    void (*returned)(struct fl_buffer *buffer);
    void *owner;
    uint32_t index;
};

/* Gives a buffer its memory, or takes it away. Neither touches the owner's fields, and both may
 * hold up the device for milliseconds. A zeroed buffer has none. */
int fl_buffer_map(struct fl_buffer *buffer, struct fl_device *device, size_t bytes,
                  enum fl_sharing sharing, struct fl_error *error);
void fl_buffer_unmap(struct fl_buffer *buffer);

/* Gives it a `block`, unless it has one. That goes with the rest of its memory. */
int fl_buffer_add_block(struct fl_buffer *buffer, struct fl_error *error);

/* Host memory as that of an FL_SHARED_WRITABLE buffer, but not pinned. The caller unmaps it, and
 * closes `fd`. */
int fl_shared_map(struct fl_shared_block *block, size_t bytes, int *fd, struct fl_error *error);

/* Rows in a buffer's `data`: a whole frame, or a tile of one. */
struct fl_area {
    struct fl_buffer *buffer;
    size_t offset, pitch, row_bytes;
    int rows;
};

static inline char *fl_area_row(struct fl_area area, int row)
{
    return area.buffer->data + area.offset + (size_t)row * area.pitch;
}

/* These copy a frame in, or rows that lie without gaps. */
void fl_buffer_fill(struct fl_buffer *buffer, const void *from, size_t bytes);
void fl_area_fill(struct fl_area area, const void *from);

struct fl_buffer *fl_buffer_hold(struct fl_buffer *buffer);
void fl_buffer_release(struct fl_buffer *buffer);

#endif

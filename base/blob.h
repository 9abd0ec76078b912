/* Bytes that several threads read. They are counted, and change no more once they are shared. */
#ifndef FL_BASE_BLOB_H
#define FL_BASE_BLOB_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>

struct fl_blob {
    _Atomic int holders;
    size_t bytes;
    _Alignas(max_align_t) unsigned char data[];
};

/* With one hold, and its bytes undefined. Returns NULL without memory. */
static inline struct fl_blob *fl_blob_create(size_t bytes)
{
    struct fl_blob *blob = malloc(sizeof *blob + bytes);
    if (blob) {
        atomic_init(&blob->holders, 1);
        blob->bytes = bytes;
    }
    return blob;
}

/* Both take NULL. */
static inline struct fl_blob *fl_blob_hold(struct fl_blob *blob)
{
    if (blob)
        blob->holders++;
    return blob;
}

static inline void fl_blob_release(struct fl_blob *blob)
{
    if (blob && atomic_fetch_sub(&blob->holders, 1) == 1)
        free(blob);
}

#endif

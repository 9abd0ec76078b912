/* A frame as HDF5 stores it. The compressing is ours, so that it needs no lock on the library. */
#ifndef FL_PROTO_RECORDING_CHUNK_H
#define FL_PROTO_RECORDING_CHUNK_H

#include "proto/files/libhdf5.h"
#include "proto/recording/writer.h"

/* Starts zeroed, and may be filled again and again. */
struct fl_chunk {
    const void *data; /* in the image, or in the buffer */
    size_t bytes;
    void *buffer; /* from malloc, for the owner to free */
    size_t capacity;
};

/* Returns false without memory. */
bool fl_chunk_fill(struct fl_chunk *chunk, const struct fl_recorded_image *image,
                   enum fl_compression compression);

/* The image's pixels, decoded into `*decoded` if need be, which the caller frees. NULL without
 * memory. */
const void *fl_plain_pixels(const struct fl_recorded_image *image, void **decoded);

/* Gives a dataset the filters that read such chunks. After fl_hdf5_enter(). */
bool fl_chunk_set_filters(hid_t creation, enum fl_compression compression, enum fl_dtype dtype);

#endif

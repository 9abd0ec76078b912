/* What all who call libhdf5 share. */
#ifndef FL_PROTO_FILES_LIBHDF5_H
#define FL_PROTO_FILES_LIBHDF5_H

#define H5_USE_110_API
#include <hdf5.h>

#include "base/error.h"

enum {
    FL_HDF5_BITSHUFFLE = 32008, /* the filter's registered number */
    FL_HDF5_BITSHUFFLE_LZ4 = 2, /* its fifth parameter */
};

/* Around every use, since not every build of the library is safe for threads. Inside, it prints no
 * errors, and reads chunks of bitshuffle + LZ4. */
void fl_hdf5_enter(void);
void fl_hdf5_leave(void);

/* Closes any handle, and takes one that failed to open. */
void fl_hdf5_release(hid_t id);

/* Returns -EINVAL. Call it before anything else of the library, which would forget the cause. */
int fl_hdf5_failed(const char *what, struct fl_error *error);

#endif

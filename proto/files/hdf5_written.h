/* Whether a dataset's pixels are there. Where they are not, HDF5 quietly gives a fill value. The
 * Python client's _hdf5_written.py has the same rules. Call these within fl_hdf5_enter(). */
#ifndef FL_PROTO_FILES_HDF5_WRITTEN_H
#define FL_PROTO_FILES_HDF5_WRITTEN_H

#include "proto/files/libhdf5.h"

struct fl_hdf5_box {
    hsize_t start[H5S_MAX_RANK], count[H5S_MAX_RANK];
};

/* Checks all sources of a virtual dataset, and leaves in `*mapped` a selection of what they fill,
 * for the caller to release. For any other dataset that is H5I_INVALID_HID. */
int fl_hdf5_check_sources(hid_t dataset, hid_t *mapped, struct fl_error *error);
hssize_t fl_hdf5_count_mapped(hid_t mapped, const struct fl_hdf5_box *box);

/* For a dataset that is not virtual. Ask before reading, which puts a missing chunk in the cache.
 */
int fl_hdf5_check_written(hid_t dataset, const struct fl_hdf5_box *box, struct fl_error *error);

#endif

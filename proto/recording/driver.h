/* Lets libhdf5 write into a staged file, so that the file opens whenever its writer dies.
 *
 * The library alone gives no such promise: it writes its changes by address, and the end of the
 * file last. Here no space is used twice, no block that changes spans two pages, and whatever is
 * referred to is published before the reference. That holds for the library's oldest structures,
 * which since 2.0 it has to be asked for. Between fl_hdf5_enter() and fl_hdf5_leave(). */
#ifndef FL_PROTO_RECORDING_DRIVER_H
#define FL_PROTO_RECORDING_DRIVER_H

#include "proto/files/libhdf5.h"
#include "proto/recording/staged.h"

/* `staged` must be empty, and outlive the handle. It can be published after each H5Fflush(). Of
 * several datasets that grow, the one that was made first then grows last. */
hid_t fl_driver_create_file(struct fl_staged *staged);

/* Such a group keeps its names in one page, up to some 250 of them. */
hid_t fl_driver_create_group(hid_t parent, const char *name);

#endif

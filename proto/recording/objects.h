/* The few kinds of HDF5 object that a recording is made of. A handle below 0, or false, means
 * failure, and a failed handle may be passed on. Between fl_hdf5_enter() and fl_hdf5_leave(). */
#ifndef FL_PROTO_RECORDING_OBJECTS_H
#define FL_PROTO_RECORDING_OBJECTS_H

#include <stdbool.h>
#include <stdint.h>

#include "proto/files/libhdf5.h"

/* UTF-8 of any length. The handle is shared, and not to be released. */
hid_t fl_text_type(void);

bool fl_attribute_put(hid_t object, const char *name, hid_t type, const void *value);
/* Here and below, a `count` of 0 makes a scalar. */
bool fl_attribute_put_array(hid_t object, const char *name, hid_t type, const void *values,
                            hsize_t count);
/* In place, in one that is there. */
bool fl_attribute_change(hid_t object, const char *name, hid_t type, const void *value);
bool fl_attribute_put_text(hid_t object, const char *name, const char *text);
bool fl_field_put_text(hid_t group, const char *name, const char *text);
bool fl_field_put_array(hid_t group, const char *name, hid_t type, const void *values,
                        hsize_t count);
/* In ISO 8601, of nanoseconds since 1970. */
bool fl_field_put_time(hid_t group, const char *name, int64_t time_ns);
bool fl_field_put_number(hid_t group, const char *name, double value, const char *units);
/* The same, for a caller who has more to say of it. */
hid_t fl_field_create_number(hid_t group, const char *name, double value, const char *units);
hid_t fl_group_create(hid_t parent, const char *name, const char *nexus_class);

/* An empty dataset that grows along its first axis, with chunks of the given extent. `creation` has
 * whatever else is wanted of it, and is released. */
hid_t fl_dataset_create(hid_t group, const char *name, hid_t type, int rank, const hsize_t *chunk,
                        hid_t creation);
/* Makes it end with `count` items from `first` on. With NULL for `values`, they are left open. */
bool fl_dataset_append(hid_t dataset, hsize_t first, hsize_t count, hid_t type, const void *values);

#endif

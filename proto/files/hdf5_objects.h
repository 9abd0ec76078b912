/* Small questions to the objects of an HDF5 file. Call them within fl_hdf5_enter(). */
#ifndef FL_PROTO_FILES_HDF5_OBJECTS_H
#define FL_PROTO_FILES_HDF5_OBJECTS_H

#include "proto/files/layout.h"
#include "proto/files/libhdf5.h"

enum {
    FL_HDF5_NAME_BYTES = 2048
};

struct fl_hdf5_name {
    char text[FL_HDF5_NAME_BYTES];
};

const char *fl_hdf5_leaf(const char *name);
struct fl_hdf5_name fl_hdf5_join(const char *group, const char *relative);
struct fl_hdf5_name fl_hdf5_sibling(const char *name, const char *leaf);

/* Fills in the rank and the sizes. Returns false for no dataset, or one of too many axes. */
bool fl_hdf5_read_sizes(hid_t dataset, struct fl_axes *axes);
/* Returns false for anything but numbers. */
bool fl_hdf5_read_type(hid_t dataset, struct fl_sample_type *type);

/* Reads the strings of an object's attribute, or without one of the dataset itself, and puts colons
 * between them. Returns false, and leaves `out` empty, if there are none. */
bool fl_hdf5_read_text(hid_t file, const char *name, const char *attribute, char *out, size_t size);

bool fl_hdf5_is_same(hid_t file, const char *name, const char *other);

/* Whether there is a link, even if it leads nowhere. */
bool fl_hdf5_has_link(hid_t file, const char *name);
/* Returns -ENOENT, and says where the link should have led. */
int fl_hdf5_dead_link(hid_t file, const char *name, struct fl_error *error);

#endif

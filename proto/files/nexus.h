/* The conventions by which an HDF5 file says where its frames are and what they are: NeXus's, Data
 * Exchange's, DECTRIS's and our own. The Python client's _nexus.py has the same rules. Call these
 * within fl_hdf5_enter(). */
#ifndef FL_PROTO_FILES_NEXUS_H
#define FL_PROTO_FILES_NEXUS_H

#include "proto/files/hdf5_objects.h"
#include "proto/files/reference.h"

/* One dataset, or several that follow each other. */
struct fl_nexus_scan {
    enum {
        FL_SCAN_DATASET,
        FL_SCAN_DECTRIS,
        FL_SCAN_RECORDING,
    } kind;
    struct fl_hdf5_name name; /* the dataset; DECTRIS's group; or the dataset within an entry */
    int first, parts;
    uint64_t announced; /* how many frames there should be, or 0 */
};

/* `place` is a dataset, or a group to search. */
int fl_nexus_find(struct fl_nexus_scan *scan, hid_t file, const char *place,
                  enum fl_image_role role, struct fl_error *error);
struct fl_hdf5_name fl_nexus_part(const struct fl_nexus_scan *scan, int index);

/* Whether the dataset's name says that it holds a reference. */
bool fl_nexus_is_reference(const char *name);

/* Adds the letters and channels to `axes`, which has the dataset's sizes. */
void fl_nexus_name_axes(struct fl_axes *axes, hid_t file, const char *name);

/* `*keys` is from malloc, with an image_key for each frame; or NULL if the dataset has none. */
int fl_nexus_read_keys(int **keys, hid_t file, const char *name, uint64_t frames,
                       struct fl_error *error);

#endif

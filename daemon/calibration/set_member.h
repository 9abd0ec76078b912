/* What the members of a set's file are made with. set.c has their table. */
#ifndef FL_DAEMON_CALIBRATION_SET_MEMBER_H
#define FL_DAEMON_CALIBRATION_SET_MEMBER_H

#include <errno.h>

#include "daemon/calibration/set.h"
#include "proto/files/archive.h"

/* Those of a file that is being written. Their data are borrowed from the set. */
struct fl_set_arrays {
    size_t count;
    struct fl_array each[FL_MAX_ARRAYS];
};

/* A file that is being read. */
struct fl_set_source {
    const struct fl_file *file;
    struct fl_shape shape; /* 0 x 0 if it states none */
};

/* Returns the member's entry in `info`, and adds any arrays. JSON's null leaves the member out, and
 * NULL means that there is no memory. */
typedef json_t *fl_set_member_writer(const struct fl_set *set, struct fl_set_arrays *arrays);

/* Called only if the file has the member. After a failure the set is released as it is. */
typedef int fl_set_member_reader(struct fl_set *set, json_t *entry,
                                 const struct fl_set_source *source, struct fl_error *error);

/* The form of an image of floats, or else of bytes, under a name made as by printf(). */
struct fl_array fl_set_image(struct fl_shape shape, bool of_floats, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

void fl_set_add_array(struct fl_set_arrays *arrays, struct fl_array form, const void *data);

/* Reads the data of an array whose form is known. The caller frees them, after a failure too. */
int fl_set_read_array(struct fl_array *array, const struct fl_set_source *source,
                      struct fl_error *error);

/* Returns -EBADMSG, for an entry that makes no sense. */
static inline int fl_set_misdescribed(struct fl_error *error)
{
    return fl_fail(error, -EBADMSG, "the set's description is damaged");
}

fl_set_member_writer fl_set_write_references;
fl_set_member_reader fl_set_read_references;
fl_set_member_writer fl_set_write_lag;
fl_set_member_reader fl_set_read_lag;
fl_set_member_writer fl_set_write_settings;
fl_set_member_reader fl_set_read_settings;

#endif

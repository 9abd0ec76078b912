/* A calibration as a .npz file. docs/calibration.md describes the format. Any thread. */
#ifndef FL_DAEMON_CALIBRATION_SET_H
#define FL_DAEMON_CALIBRATION_SET_H

#include <jansson.h>
#include <string.h>

#include "kernels/calibration/calibration.h"
#include "proto/files/file.h"

enum {
    FL_MAX_SET_NAME = 64
};

/* The named set that a calibration came from, and whether it differs from that. */
struct fl_set_label {
    char name[FL_MAX_SET_NAME + 1]; /* empty for none */
    bool modified;
    /* Only in the working copy: the checksum of the references that were configured when it was
     * written, or 0 for none. */
    uint32_t configured;
};

static inline bool fl_set_label_equal(const struct fl_set_label *a, const struct fl_set_label *b)
{
    return a->modified == b->modified && strcmp(a->name, b->name) == 0;
}

static inline bool fl_calibration_is_empty(const struct fl_calibration *calibration)
{
    return fl_calibration_equal(calibration, &(struct fl_calibration){0});
}

/* Returns 0, or -EINVAL for a name that is not safe as a file's. */
int fl_set_check_name(const char *name, struct fl_error *error);

struct fl_set {
    const struct fl_calibration *calibration;
    const struct fl_set_label *label;
};

/* The fl_encoder of a struct fl_set. */
bool fl_set_encode(FILE *stream, const void *set);
int fl_set_write(const char *path, const struct fl_calibration *calibration,
                 const struct fl_set_label *label, struct fl_error *error);

/* `calibration` must be empty, and stays so after a failure. */
int fl_set_read(struct fl_calibration *calibration, struct fl_set_label *label,
                const struct fl_file *file, struct fl_error *error);

/* Only the set's description, whose version is checked. */
int fl_set_read_info(json_t **info, const struct fl_file *file, struct fl_error *error);

#endif

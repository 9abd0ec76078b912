/* The axes of a header's `goniometer`, as NXtransformations with an angle for each image. False
 * means failure. Between fl_hdf5_enter() and fl_hdf5_leave(). */
#ifndef FL_PROTO_RECORDING_GONIOMETER_H
#define FL_PROTO_RECORDING_GONIOMETER_H

#include <jansson.h>

#include "proto/recording/table.h"

enum {
    FL_MAX_GONIOMETER_AXES = 8
};

/* Starts zeroed. */
struct fl_goniometer {
    struct fl_table angles; /* of the axes that turn */
    int count;
    struct fl_turning_axis {
        char name[24];
        double start, increment; /* degrees */
    } turning[FL_MAX_GONIOMETER_AXES];
};

/* Gives the sample, whose path that is, its `transformations` and `depends_on`. `axes` may be
 * anything. An image holds so many `frames`. */
bool fl_goniometer_begin(struct fl_goniometer *goniometer, hid_t sample, const char *path,
                         const json_t *axes, int64_t frames);
/* For an image of the frames with these numbers. */
bool fl_goniometer_add(struct fl_goniometer *goniometer, int64_t first, int64_t last);

/* Makes a dataset a step of a chain of transformations. */
bool fl_transformation_describe(hid_t dataset, const char *type, const double vector[3],
                                const char *depends_on);

#endif

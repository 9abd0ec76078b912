/* Finds defects in a calibration's dark and flat, and tells how they lie. */
#ifndef FL_KERNELS_CALIBRATION_DEFECTS_H
#define FL_KERNELS_CALIBRATION_DEFECTS_H

#include "kernels/calibration/calibration.h"

/* The numbers are those of the class map in the control protocol. */
enum fl_pixel_class {
    FL_CLASS_GOOD,
    FL_CLASS_DEAD,
    FL_CLASS_OVER,
    FL_CLASS_UNDER,
    FL_CLASS_NOISY,
    FL_CLASS_LISTED, /* kept from the defects in use */
    FL_CLASS_MASKED, /* or without data */
    FL_CLASS_COUNT,
};

extern const char *const fl_pixel_class_names[FL_CLASS_COUNT];

static inline bool fl_class_is_defect(uint8_t pixel_class)
{
    return pixel_class != FL_CLASS_GOOD && pixel_class != FL_CLASS_MASKED;
}

struct fl_defect_rules {
    double dead, under, over; /* times the response of the surroundings */
    double noisy;             /* times the median standard deviation in the dark */
};

/* Fills `classes`, a byte for each pixel of the calibration's shape. Responses are checked if there
 * is a flat or a gain, and noise if the dark was measured. Returns 0 or -ENOMEM. */
int fl_defects_classify(uint8_t *classes, const struct fl_calibration *calibration,
                        const struct fl_defect_rules *rules, struct fl_error *error);

struct fl_defect_layout {
    size_t columns, rows;             /* long and thin runs, whole or partial */
    size_t clusters, largest_cluster; /* of the rest: groups that touch, if only at a corner */
    size_t isolated;
};

int fl_defects_lay_out(struct fl_defect_layout *layout, const uint8_t *classes,
                       struct fl_shape shape, struct fl_error *error);

#endif

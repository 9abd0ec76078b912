/* Where a panel's defects are. */
#ifndef FL_CLIENTS_SIM_DEFECTS_H
#define FL_CLIENTS_SIM_DEFECTS_H

#include "base/geometry.h"

/* These numbers are written to defect-classes.tif. */
enum fl_defect_class {
    FL_DEFECT_NONE = 0,
    FL_DEFECT_DEAD = 1,
    FL_DEFECT_OVER = 2,
    FL_DEFECT_UNDER = 3,
    FL_DEFECT_NOISY = 4,
    FL_DEFECT_HALF_COLUMN = 5,
    FL_DEFECT_CLUSTER = 6,
    FL_DEFECT_CLASSES,
};

/* `counts` holds, by class, the number of half columns, and of pixels for the others. */

int64_t fl_defects_usual_count(struct fl_shape shape, enum fl_defect_class kind);

/* Whether they take at most half of the panel, which planting relies on. */
bool fl_defects_fit(struct fl_shape shape, const int64_t counts[FL_DEFECT_CLASSES]);

/* Marks them in `classes`, which starts out zeroed. Returns 0 or -ENOMEM. */
int fl_defects_plant(uint8_t *classes, struct fl_shape shape,
                     const int64_t counts[FL_DEFECT_CLASSES], uint64_t seed);

#endif

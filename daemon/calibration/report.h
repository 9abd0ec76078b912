/* A calibration as replies and recordings tell of it. Any thread. */
#ifndef FL_DAEMON_CALIBRATION_REPORT_H
#define FL_DAEMON_CALIBRATION_REPORT_H

#include <jansson.h>

#include "kernels/compiler/recipe.h"

struct fl_current;

json_t *fl_calibration_json(const struct fl_calibration *calibration);
/* The set in use, and the ages of its references. */
json_t *fl_set_json(const struct fl_current *current);

#endif

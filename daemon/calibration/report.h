/* A calibration as replies and recordings tell of it. Any thread. */
#ifndef FL_DAEMON_CALIBRATION_REPORT_H
#define FL_DAEMON_CALIBRATION_REPORT_H

#include <jansson.h>

#include "kernels/compiler/recipe.h"

json_t *fl_calibration_json(const struct fl_calibration *calibration);
/* A list of numbers, which may start with "ones". */
json_t *fl_markers_json(const struct fl_markers *markers);

#endif

/* A calibration as replies and recordings tell of it. Any thread. */
#ifndef FL_DAEMON_CALIBRATION_REPORT_H
#define FL_DAEMON_CALIBRATION_REPORT_H

#include <jansson.h>

#include "kernels/calibration.h"

json_t *fl_calibration_json(const struct fl_calibration *calibration);

#endif

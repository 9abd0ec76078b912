/* The end of `calibrate jungfrau-pedestal`: from the sums of its frames to the reference. */
#ifndef FL_DAEMON_COMMANDS_CALIBRATE_PEDESTAL_H
#define FL_DAEMON_COMMANDS_CALIBRATE_PEDESTAL_H

#include "daemon/control/change.h"
#include "daemon/pipeline/capture.h"

/* On the change's worker thread. */
int fl_calibrate_pedestal(const struct fl_capture *capture, bool force, struct fl_draft *draft,
                          struct fl_error *error);

#endif

/* The part of `calibrate` that fits the lag. */
#ifndef FL_DAEMON_COMMANDS_CALIBRATE_LAG_H
#define FL_DAEMON_COMMANDS_CALIBRATE_LAG_H

#include "daemon/control/draft.h"
#include "daemon/pipeline/capture.h"

/* Puts the terms from the capture's log into the draft, and their figures into its reply. */
int fl_calibrate_lag(const struct fl_capture *capture, bool force, struct fl_draft *draft,
                     struct fl_error *error);

#endif

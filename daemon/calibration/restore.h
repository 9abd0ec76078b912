/* Which calibration a daemon starts with: the working copy or the configured references, and never
 * a part of each. */
#ifndef FL_DAEMON_CALIBRATION_RESTORE_H
#define FL_DAEMON_CALIBRATION_RESTORE_H

#include "daemon/calibration/current.h"

/* For a label's `configured`. Is 0 only without references. Any thread. */
uint32_t fl_calibration_checksum(const struct fl_calibration *configured);

/* At start: puts the working copy in force if it belongs to the configured references, and makes
 * the first plan. Fails if there is a copy that cannot be used, which changes nothing. */
int fl_calibration_restore(struct fl_current *current, struct fl_memory *memory,
                           struct fl_error *error);

#endif

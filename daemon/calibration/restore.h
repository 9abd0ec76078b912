/* Which calibration a daemon starts with: the working copy or the configured references, and never
 * a part of each. */
#ifndef FL_DAEMON_CALIBRATION_RESTORE_H
#define FL_DAEMON_CALIBRATION_RESTORE_H

#include "daemon/calibration/current.h"
#include "daemon/config/config.h"

/* For a label's `configured`. Is 0 only without references. Any thread. */
uint32_t fl_calibration_checksum(const struct fl_calibration *configured);

/* For its `flags`. `chain` is the one that was configured last. */
struct fl_flag_sums fl_flag_sums_of(const struct fl_config *config, const char *chain);

/* The saturation level and the markers that go with a set: its own, or else the configured ones. */
void fl_set_levels(const struct fl_set_settings *own, const struct fl_config *config,
                   double *saturation, struct fl_markers *invalid);

/* At start: puts the working copy in force if it belongs to the configured references, and makes
 * the first plan. Fails if there is a copy that cannot be used, which changes nothing. */
int fl_calibration_restore(struct fl_current *current, const struct fl_config *config,
                           struct fl_memory *memory, struct fl_plan **plan, struct fl_error *error);

#endif

#ifndef FL_DAEMON_CONFIG_REFERENCES_H
#define FL_DAEMON_CONFIG_REFERENCES_H

#include "daemon/config/config.h"

/* Reads the files that the configuration names into `calibration`. No command makes the daemon
 * read any other path. */
int fl_references_read(struct fl_calibration *calibration, const struct fl_config *config,
                       struct fl_error *error);

/* fl_reference_kind_of() for a reference that is to be loaded: a formula must be able to name it.
 */
int fl_reference_check_name(const char *name, struct fl_error *error);

/* Whether two that were read from files hold the same. Either may be NULL. */
bool fl_references_match(const struct fl_reference *a, const struct fl_reference *b);

/* Turns the detector's marker in a dark or a flat, not yet shared, into NaN. */
void fl_reference_drop_markers(struct fl_reference *reference, struct fl_markers markers);

#endif

/* From the name that a user gives a recording to its files. */
#ifndef FL_DAEMON_RECORD_NAMING_H
#define FL_DAEMON_RECORD_NAMING_H

#include "daemon/record/recording.h"

/* Sets the order's paths and format; it must have its tracks. `format` is -1 to go by the name's
 * suffix. Returns 0, or -EINVAL for a name that is not one of a file in the directory. */
int fl_recording_name(struct fl_recording_order *order, const char *directory, const char *name,
                      int format, struct fl_error *error);

#endif

/* The daemon's tables as one JSON object, for --describe. The build embeds it in fluorod-ctl, and
 * the reference is generated from it. Its form is not stable. */
#ifndef FL_DAEMON_DESCRIBE_H
#define FL_DAEMON_DESCRIBE_H

#include <stdbool.h>
#include <stdio.h>

/* Returns whether all was written. */
bool fl_describe(FILE *out);

#endif

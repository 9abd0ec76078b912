/* A recording of a tap needs that image in the settings for as long as it runs. Control thread. */
#ifndef FL_DAEMON_CONTROL_RECORDED_TAP_H
#define FL_DAEMON_CONTROL_RECORDED_TAP_H

#include "daemon/control/change.h"

/* `rc` is 0, or negative with a `failure`. */
typedef void fl_tap_listener(void *context, int rc, const char *failure);

/* Queues the change, and then tells the listener, perhaps before it returns. `name` must last until
 * then. */
void fl_recorded_tap_add(struct fl_changes *changes, const char *name, fl_tap_listener *listener,
                         void *context);
void fl_recorded_tap_remove(struct fl_changes *changes);

#endif

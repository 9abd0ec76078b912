#ifndef FL_DAEMON_CALIBRATION_RESTORE_H
#define FL_DAEMON_CALIBRATION_RESTORE_H

struct fl_daemon;

/* At start: completes the configured references with those of the working copy, and makes the first
 * plan of them. A copy that cannot be used is reported, and changes nothing. */
void fl_calibration_restore(struct fl_daemon *daemon);

#endif

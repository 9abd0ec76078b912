/* The daemon's own accept4(), which takes the place of the C library's for the whole process.
 *
 * libzmq accepts without limit, aborts when an ipc socket finds no descriptor, and does not tell a
 * ZAP handler which connection it asks about. It has no hook for any of that. So each connection
 * passes its policy here, on the thread that accepts it and before a byte of it is read, and one
 * that is refused looks to the caller like one that its peer gave up. */
#ifndef FL_DAEMON_ACCESS_ACCEPT_H
#define FL_DAEMON_ACCESS_ACCEPT_H

#include "daemon/access/policy.h"

/* Fails if too few descriptors are left to open that many ZeroMQ sockets. `other` counts the
 * refusals of listeners that have no policy. */
int fl_accept_start(int sockets, struct fl_policy *other, struct fl_error *error);
/* Once nothing listens any more. */
void fl_accept_stop(void);

/* No connection is accepted between these two, so that a new listener has its policy from the
 * first. `listener` is -1 if none was made. */
void fl_accept_pause(void);
void fl_accept_resume(int listener, struct fl_policy *policy);

#endif

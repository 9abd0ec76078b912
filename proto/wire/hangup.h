/* A reload whose outcome is known without the control socket, which may be anywhere and need keys.
 *
 * A process that sends SIGHUP with sigqueue() is sent this signal when the reload is over, with the
 * value 1 for success and 0 for failure. It is one that a process ignores unless it asks for it. */
#ifndef FL_PROTO_WIRE_HANGUP_H
#define FL_PROTO_WIRE_HANGUP_H

#include <signal.h>

#define FL_HANGUP_ANSWER SIGURG

#endif

/* The control socket: requests in, replies out. Control thread only. */
#ifndef FL_DAEMON_CONTROL_SERVER_H
#define FL_DAEMON_CONTROL_SERVER_H

#include <uv.h>

#include "daemon/access/auth.h"
#include "daemon/control/dispatch.h"
#include "daemon/sockets/socket.h"

/** reference: commands introduction
 * `fluorod-ctl COMMAND` sends one request to a running daemon and prints the reply for people. With
 * `--json` it prints the reply as it came. The exit status is 0 for success, 1 for failure, and 2
 * for wrong usage, which includes a bad chain.
 *
 * ### Finding the daemon
 *
 * The daemon listens on a socket named `control` in the first of these directories that it can
 * make: `$XDG_RUNTIME_DIR/fluorod`, `/run/fluorod`, `/tmp/fluorod-UID`. A client uses `--control`
 * if it is given, then `FLUOROD_CONTROL`, and otherwise searches the same directories. It skips a
 * directory that anyone can write to, or that belongs to another user, unless only root can have
 * made it. An address is `ipc://PATH`, a bare path, or `tcp://HOST:PORT`, which needs
 * [keys](access.md) unless it is on loopback.
 *
 * A daemon with `--instance NAME` uses `fluorod@NAME` in place of `fluorod` in those paths. Give
 * clients the same `--instance`, or in Python `Control(instance=NAME)`.
 *
 * ### Requests and replies
 *
 * A request is one JSON object from a ZeroMQ REQ socket, such as `{"command": "status"}`, of at
 * most 256 KiB. Members that the command does not know are ignored, and null counts as absent. The
 * reply is `{"ok": true, ...}` or `{"ok": false, "error": "a sentence"}`. A failure has `"usage":
 * true` if the request itself was wrong. Binary parts may follow a request or a reply. Up to 64
 * requests may wait for their replies; beyond that, commands that would wait are refused.
 *
 * In a client of your own, set `ZMQ_IMMEDIATE`, both timeouts and no linger, and take a new socket
 * after a timeout. Otherwise a request to a stopped daemon is delivered to the next one that
 * starts. `ZMQ_IMMEDIATE` also discards a reply that is unread when the daemon exits, so fluorod's
 * own clients watch the connection with a socket monitor instead.
 *
 * ### Changes
 *
 * Commands that change the chain or the calibration run one at a time. Each takes effect between
 * two frames, or fails and changes nothing. Its reply has the `chain`, `calibration` and `set` now
 * in force, as in [`status`](figures.md), and the new `generation`, which is also in the header of
 * the first result that the change applies to. It may have `warnings`, a list of sentences.
 */
struct fl_server {
    struct fl_dispatcher *dispatcher;
    struct fl_socket socket;
    uv_poll_t poll;
    uv_prepare_t prepare;
    uv_idle_t idle;
};

/* Listens on `auth->control`. If that has no address, it gets the instance's default. After a
 * failure, too, the server is to be closed. */
int fl_server_open(struct fl_server *server, uv_loop_t *loop, void *zmq, struct fl_auth *auth,
                   const char *instance, struct fl_dispatcher *dispatcher, struct fl_error *error);
/* Its handles must be closed. A zeroed one may be closed. */
void fl_server_close(struct fl_server *server);

#endif

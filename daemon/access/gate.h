/* The daemon's key, a door for each socket, and the thread that answers libzmq's question
 * about every new peer (ZAP, ZeroMQ's RFC 27). Without an answerer libzmq admits anyone,
 * so the thread runs from before the first socket until the context ends. Control thread. */
#ifndef FL_DAEMON_ACCESS_GATE_H
#define FL_DAEMON_ACCESS_GATE_H

#include "base/thread.h"
#include "daemon/access/door.h"
#include "daemon/config/config.h"

enum {
    FL_MAX_DOORS = FL_MAX_SOCKETS + 1
};

struct fl_gate {
    struct fl_curve_key secret;
    struct fl_endpoint control; /* with its address, once that is known */
    struct fl_users users;
    struct fl_door doors[FL_MAX_DOORS], *listed[FL_MAX_DOORS];
    int door_count, listed_count;
    struct fl_keyring next[FL_MAX_DOORS]; /* for each door: read, but not yet in force */
    void *requests;                       /* the thread's socket */
    struct fl_thread thread;
};

/* Reads the keys. After a failure, too, the gate is to be destroyed. */
int fl_gate_init(struct fl_gate *gate, const struct fl_config *config, struct fl_error *error);
int fl_gate_start(struct fl_gate *gate, void *context, struct fl_error *error);
/* The context must have ended. A gate of all zeros may be destroyed too. */
void fl_gate_destroy(struct fl_gate *gate);

/* For `control`, or another endpoint of the configuration. */
struct fl_door *fl_gate_door(struct fl_gate *gate, const struct fl_endpoint *endpoint);

/* Brings `listed` up to date: the guarded doors, and behind them those that have refused a peer.
 * Each keeps its place. */
void fl_gate_list(struct fl_gate *gate);

/* Reads every allow-keys again, on any thread. Returns 1 if any has changed, 0 or a negative errno.
 */
int fl_gate_read_keys(struct fl_gate *gate, struct fl_error *error);
/* Puts what was read in force, or forgets it. */
void fl_gate_settle_keys(struct fl_gate *gate, bool adopt);

#endif

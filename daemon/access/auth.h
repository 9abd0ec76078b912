/* The authenticator: the daemon's key, a policy for each socket, and the thread that answers
 * libzmq's question about every new peer (ZAP, ZeroMQ's RFC 27). Without an answerer libzmq admits
 * anyone, so the thread runs from before the first socket until the context ends. Control thread.
 */
#ifndef FL_DAEMON_ACCESS_AUTH_H
#define FL_DAEMON_ACCESS_AUTH_H

#include "base/thread.h"
#include "daemon/access/policy.h"
#include "daemon/config/config.h"

enum {
    FL_MAX_POLICIES = FL_MAX_SOCKETS + 1
};

struct fl_auth {
    struct fl_curve_key secret;
    struct fl_endpoint control; /* with its address, once that is known */
    struct fl_users users;
    struct fl_policy policies[FL_MAX_POLICIES], *listed[FL_MAX_POLICIES];
    int policy_count, listed_count;
    struct fl_keyring next[FL_MAX_POLICIES]; /* for each policy: read, but not yet in force */
    void *requests;                          /* the thread's socket */
    struct fl_thread thread;
};

/* Reads the keys. After a failure, too, the authenticator is to be destroyed. */
int fl_auth_init(struct fl_auth *auth, const struct fl_config *config, struct fl_error *error);
int fl_auth_start(struct fl_auth *auth, void *context, struct fl_error *error);
/* The context must have ended. One of all zeros may be destroyed too. */
void fl_auth_destroy(struct fl_auth *auth);

/* For `control`, or another endpoint of the configuration. */
struct fl_policy *fl_auth_policy(struct fl_auth *auth, const struct fl_endpoint *endpoint);

/* Brings `listed` up to date: the guarded policies, and after them those that have refused a peer.
 * Each keeps its place. */
void fl_auth_list(struct fl_auth *auth);

/* Reads every allow-keys again, on any thread. Returns 1 if any has changed, 0 or a negative errno.
 */
int fl_auth_read_keys(struct fl_auth *auth, struct fl_error *error);
/* Puts what was read in force, or forgets it. */
void fl_auth_settle_keys(struct fl_auth *auth, bool adopt);

#endif

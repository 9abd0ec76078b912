/* The access policy of one socket: whom it admits, and whom it has refused. Any thread. */
#ifndef FL_DAEMON_ACCESS_POLICY_H
#define FL_DAEMON_ACCESS_POLICY_H

#include <pthread.h>
#include <stdint.h>

#include "daemon/access/connections.h"
#include "daemon/access/duplicates.h"
#include "daemon/access/users.h"
#include "proto/wire/certificate.h"
#include "proto/wire/endpoint.h"

/* How many descriptors the process has left. */
enum fl_room {
    FL_ROOM_ENOUGH,
    FL_ROOM_RESERVED, /* only those for control and for the daemon's files */
    FL_ROOM_NONE,
};

enum fl_policy_kind {
    FL_POLICY_INPUT,
    FL_POLICY_OUTPUT,
    FL_POLICY_CONTROL,
    FL_POLICY_OTHER, /* of the page and the ring, which have their own rules but for descriptors */
};

struct fl_policy {
    enum fl_policy_kind kind;
    const struct fl_endpoint *endpoint;
    struct fl_users *users;
    const struct fl_curve_key *secret; /* the daemon's; NULL without allow-keys */
    char domain[12];                   /* its name in ZAP's requests */

    /* Of a socket that listens: its I/O thread's. */
    bool is_on_loopback;
    struct fl_connections connections;
    _Atomic bool has_accepted;
    struct fl_duplicates duplicates; /* of an input; any thread */

    pthread_mutex_t lock; /* over the rest */
    struct fl_keyring allowed;
    int64_t refused, told, told_ns;
    struct fl_error last_refusal;
};

/* For a connection that has just been accepted, on that thread. A refusal is counted. */
bool fl_policy_accepts(struct fl_policy *policy, int fd, enum fl_room room);

/* For a peer in its handshake, with the address that libzmq gives. Either may be NULL, if it is not
 * known. A refusal is counted. */
bool fl_policy_admits(struct fl_policy *policy, const char *address, const char *key);

/* For a peer that never got as far as asking. `address` is NULL or empty if it is not known. */
void fl_policy_count_refusal(struct fl_policy *policy, const char *address, const char *reason);

/* Takes `allowed`, and leaves the former keys in it. */
void fl_policy_swap_keys(struct fl_policy *policy, struct fl_keyring *allowed);

struct fl_policy_figures {
    int64_t keys, refused;
};

struct fl_policy_figures fl_policy_figures(struct fl_policy *policy);

/* Logs the last refusal, unless one was logged a moment ago and it is not `now`. */
void fl_policy_report(struct fl_policy *policy, bool now);

#endif

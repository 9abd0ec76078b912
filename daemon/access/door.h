/* Whom one guarded socket admits, and whom it has refused. Any thread. */
#ifndef FL_DAEMON_ACCESS_DOOR_H
#define FL_DAEMON_ACCESS_DOOR_H

#include <pthread.h>
#include <stdint.h>

#include "proto/wire/certificate.h"
#include "proto/wire/endpoint.h"

struct fl_door {
    const struct fl_endpoint *endpoint;
    const struct fl_curve_key *secret; /* the daemon's; NULL without allow-keys */
    char domain[12];                   /* its name in ZAP's requests */

    pthread_mutex_t lock; /* over the rest */
    struct fl_keyring allowed;
    int64_t refused, told, told_ns;
    struct fl_error last_refusal;
};

/* Either may be NULL, if it is not known. A refusal is counted. */
bool fl_door_admits(struct fl_door *door, const char *address, const char *key);

/* For a peer that never got as far as asking. `address` is NULL or empty if it is not known. */
void fl_door_count_refusal(struct fl_door *door, const char *address, const char *reason);

/* Takes `allowed`, and leaves the former keys in it. */
void fl_door_swap_keys(struct fl_door *door, struct fl_keyring *allowed);

struct fl_door_figures {
    int64_t keys, refused;
};

struct fl_door_figures fl_door_figures(struct fl_door *door);

/* Logs the last refusal, unless one was logged a moment ago and it is not `now`. */
void fl_door_report(struct fl_door *door, bool now);

#endif

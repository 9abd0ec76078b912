/* The connections of a socket that have not been admitted yet, as the socket's monitor
 * tells. They are no peers, and those that fail before the authenticator is asked are counted here.
 */
#ifndef FL_DAEMON_ACCESS_HANDSHAKES_H
#define FL_DAEMON_ACCESS_HANDSHAKES_H

#include <netinet/in.h>
#include <zmq.h>

#include "daemon/access/policy.h"

#define FL_HANDSHAKE_EVENTS                                                 \
    (ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL | \
     ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH)

struct fl_handshakes {
    struct fl_policy *policy;
    int waiting;
    int denied;             /* of those: the policy has counted them */
    int64_t admitted, left; /* of those admitted */

    /* All that have come since none was waiting. Any other connection is surely a peer's. */
    int recent[2 * FL_MAX_PEERS], recent_count;

    /* Of the connection that is about to be reported closed. */
    bool hung_up;
    const char *fault;

    /* The latest to connect, for as long as no handshake has had a verdict since. */
    struct {
        bool present;
        bool settled; /* the descriptor was still its own when the address was read */
        int descriptor;
        char address[INET6_ADDRSTRLEN];
    } newest;
};

void fl_handshakes_note(struct fl_handshakes *handshakes, int event, int value);

/* To be called whenever the monitor has no more events. */
void fl_handshakes_settle(struct fl_handshakes *handshakes);

#endif

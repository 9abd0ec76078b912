/* A client's side of the ZeroMQ handshake: its keys, and what a socket's monitor tells of a
 * refusal. */
#ifndef FL_CLIENTS_LIB_HANDSHAKE_H
#define FL_CLIENTS_LIB_HANDSHAKE_H

#include <zmq.h>

#include "proto/wire/certificate.h"
#include "proto/wire/endpoint.h"

#define FL_HANDSHAKE_EVENTS                                                 \
    (ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL | \
     ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH)

struct fl_handshake {
    const struct fl_endpoint *endpoint;
    struct fl_curve_key public; /* ours; empty if we have none */
    bool ever_succeeded;
    /* Since the last handshake that succeeded. */
    bool denied, mismatched;
    int hang_ups;
};

/* Gives the socket the endpoint's keys, before it connects or binds. `endpoint` must last. */
int fl_handshake_init(struct fl_handshake *handshake, const struct fl_endpoint *endpoint,
                      void *socket, struct fl_error *error);

/* Takes the first part of a monitor's message, and returns its event. */
int fl_handshake_note(struct fl_handshake *handshake, const void *part);

/* Returns -EACCES if we have been refused, so that waiting is of no use; else 0. */
int fl_handshake_check(const struct fl_handshake *handshake, struct fl_error *error);

/* After a timeout: adds to the error's sentence what failed handshakes suggest, if there were any.
 */
void fl_handshake_explain(const struct fl_handshake *handshake, struct fl_error *error);

#endif

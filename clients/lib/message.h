/* A received message, and the result that the caller sees of it. */
#ifndef FL_CLIENTS_LIB_MESSAGE_H
#define FL_CLIENTS_LIB_MESSAGE_H

#include <zmq.h>

#include "clients/lib/include/fluorod.h"
#include "proto/wire/header.h"
#include "proto/wire/ring.h"

struct fl_client_message {
    struct fluorod_result result; /* first, so that the caller's pointer leads back here */
    struct fluorod_header shown;
    struct fl_header header;
    int64_t first_seq, ticket; /* what a `pub` output adds; -1 if absent */
    bool again;
    int64_t summed; /* frames in a result of `sum`; else 0 */
    struct fl_client_message *next_made, *next_spare;

    /* What holds the pixels, while `result.pixels` is set. */
    bool in_part;
    union {
        zmq_msg_t part;
        struct fl_ring_descriptor cell;
    };

    size_t length;
    char text[FL_MAX_RESULT_HEADER_BYTES + 1];
    char abridged[FL_MAX_RESULT_HEADER_BYTES + 1]; /* holds `shown.meta` */
};

/* Completes the result from the text and the pixels. Returns 0, -EBADMSG or -ENOMEM. */
int fl_message_decode(struct fl_client_message *message);

#endif

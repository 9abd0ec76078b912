/* The subscribers of one `pub` output, and how messages get to them. A viewer whose queue is full
 * misses results, but gets the end of their series once it has room. For the viewers' thread. */
#ifndef FL_DAEMON_OUTPUT_SUBSCRIBERS_H
#define FL_DAEMON_OUTPUT_SUBSCRIBERS_H

#include "daemon/output/receipts.h"

enum {
    FL_MAX_OWED_ENDS = 64
};

/* Starts zeroed, but for the first three. */
struct fl_subscribers {
    struct fl_port *port;
    struct fl_ledger *ledger;
    size_t queue_bytes;  /* SIZE_MAX if the user has chosen the queue's length */
    size_t result_bytes; /* of the last one */
    struct fl_receipts receipts;
    bool is_full;           /* a viewer had no room for the last message */
    bool has_passed_over;   /* libzmq may be leaving a viewer out, and does not say so */
    int64_t seen_catch_ups; /* the port's, when the owed ends last went out */
    int64_t repeat_ns;      /* when the owed ends are sent once more */

    int owed_count;
    struct fl_owed_end {
        char *header;
        int64_t first_seq;
        bool again; /* some viewer may have had it, or may be of a later series */
    } owed[FL_MAX_OWED_ENDS];
};

void fl_subscribers_destroy(struct fl_subscribers *subscribers);

/* Reads what subscribers have sent, and sends the ends that they now have room for. */
void fl_subscribers_poll(struct fl_subscribers *subscribers);

/* Whether the lossless readers can take another message. */
bool fl_subscribers_has_room(const struct fl_subscribers *subscribers);

/* `first_seq` is that of the first result since the last end. A result's `pixels` may be taken.
 * With `grace`, a viewer whose queue has just filled gets a moment to make room. */
void fl_subscribers_send_frame(struct fl_subscribers *subscribers, struct fl_part header,
                               int64_t first_seq, zmq_msg_t *pixels, bool grace);
void fl_subscribers_send_end(struct fl_subscribers *subscribers, struct fl_part header,
                             int64_t first_seq, bool grace);

#endif

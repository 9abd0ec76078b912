/* The lossless readers of one `pub` output. libzmq drops what a subscriber's queue has no room for,
 * so each message gets a ticket, and only so many are out that these readers have not confirmed.
 * Starts zeroed. For the thread that owns the port. */
#ifndef FL_DAEMON_OUTPUT_RECEIPTS_H
#define FL_DAEMON_OUTPUT_RECEIPTS_H

#include "daemon/accounting/ledger.h"
#include "daemon/output/port.h"
#include "proto/wire/receipt.h"

enum {
    FL_MAX_LOSSLESS_READERS = 32
};

struct fl_lossless_reader {
    char name[FL_MAX_READER_NAME_BYTES + 1];
    int connections; /* two if it has connected anew before the old one was seen to break */
    int descriptor;  /* of the latest */
    int64_t taken;   /* a ticket */
};

struct fl_receipts {
    int64_t ticket;       /* of the last message */
    int64_t frame_ticket; /* of the last result */
    int count;
    struct fl_lossless_reader each[FL_MAX_LOSSLESS_READERS];
};

/* Takes what a subscriber has sent. Returns false if it has nothing to do with lossless readers. */
bool fl_receipts_read(struct fl_receipts *receipts, struct fl_port *port, zmq_msg_t *message,
                      struct fl_ledger *ledger);

/* How many messages the slowest has yet to confirm. */
int64_t fl_receipts_unconfirmed(const struct fl_receipts *receipts);
/* A message has gone out, with the next ticket. */
void fl_receipts_note_sent(struct fl_receipts *receipts, struct fl_port *port, bool is_frame);

#endif

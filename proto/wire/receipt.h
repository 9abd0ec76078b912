/* How a reader of a `pub` output asks to lose nothing, and confirms what it has taken. */
#ifndef FL_PROTO_WIRE_RECEIPT_H
#define FL_PROTO_WIRE_RECEIPT_H

/** reference: protocol Lossless readers
 *
 * A reader of a `pub` output can ask to lose nothing. While it is connected, the daemon waits for
 * it as for the reader of a `push` output. Each such reader gets all results, and an output can
 * have 32 of them. fluorod's clients do this with `lossless=True` or `FLUOROD_LOSSLESS`. Any other
 * client needs an XSUB socket, on which it sends these messages:
 *
 * 1. The byte 1, which subscribes to everything.
 * 2. The byte 1, then `lossless `, then a name of up to 64 bytes that no other reader has. From
 *    then on, each header has a `ticket`.
 * 3. `took TICKET NAME` for each message that it takes. This also confirms all earlier messages.
 *
 * Beyond the last confirmed ticket, the daemon sends at most half of the output's `queue`, and by
 * default no more than `--queue-bytes`. A distant reader needs more than that to keep its link
 * full.
 */

/* A topic to subscribe to, with the reader's name after it. */
#define FL_LOSSLESS_TOPIC "lossless "
/* Starts a receipt. The message's ticket follows, then a space and the reader's name. */
#define FL_RECEIPT_PREFIX "took "

enum {
    FL_MAX_READER_NAME_BYTES = 64
};

#endif

/* How a reader of a `pub` output holds the pipeline back. docs/protocol.md describes it. */
#ifndef FL_PROTO_WIRE_HOLD_H
#define FL_PROTO_WIRE_HOLD_H

/* A topic to subscribe to, with the reader's name behind it. */
#define FL_HOLD_TOPIC "lossless "
/* Starts a receipt. The message's ticket follows, then a space and the reader's name. */
#define FL_HOLD_RECEIPT "took "

enum {
    FL_MAX_HOLDER_NAME_BYTES = 64
};

#endif

/* A frame, or an end of series, on its way through the daemon. One thread owns it at a time. */
#ifndef FL_DAEMON_PIPELINE_MESSAGE_H
#define FL_DAEMON_PIPELINE_MESSAGE_H

#include <zmq.h>

#include "base/blob.h"
#include "daemon/accounting/ledger.h"
#include "daemon/accounting/position.h"
#include "daemon/calibration/set.h"
#include "daemon/pipeline/capture.h"
#include "proto/wire/header.h"
#include "streams/pipeline.h"

enum fl_part_of_sum {
    FL_STANDS_ALONE,
    FL_ADDS_TO_SUM,
    FL_COMPLETES_SUM,
};

struct fl_message {
    struct fl_message *next;
    struct fl_header header; /* its `meta` and `detector` point into `texts` */
    struct fl_origin origin;
    int64_t received_ns;
    int64_t queued_ns; /* the longest that it can have waited in its socket before that */
    struct fl_transit transit;
    uint64_t lost_before; /* the ledger's `losses`, less those after this message in the stream */

    /* The pixels are in `buffer`, or in its block if they were made there; or, where no
     * device needs them pinned, still in `part`, and the buffer is an empty one that only keeps
     * their number bounded. */
    struct fl_buffer *buffer;
    zmq_msg_t part;
    struct fl_blob *mask;     /* that the detector has announced, 32 bits a pixel; or NULL */
    struct fl_error *verdict; /* for a sender that hears of a loss when `buffer` returns; or NULL */

    struct fl_position position;  /* of a frame */
    struct fl_series_tally tally; /* of an end that has left the intake */

    struct fl_series_end *end;                     /* of an end, while it is in the intake */
    struct fl_capture *captures[FL_CAPTURE_KINDS]; /* that have taken the frame */
    struct fl_task task;                           /* whose `step_ns` is the message's */
    struct fl_download *download;                  /* of a frame that is submitted */
    int64_t generation;                            /* likewise */
    struct fl_set_label label;                     /* of the calibration that it gets */
    enum fl_part_of_sum part_of_sum;
    const struct fl_sum_contents *contents; /* once it stands for a whole sum; else NULL */
    uint32_t ended_histories; /* of an end that has left the pump: a bit for each that is over */
    struct fl_freshness freshness;
    struct fl_advice advice; /* once the frame is finished */
    char texts[];
};

/* Returns NULL without memory. */
struct fl_message *fl_message_create(const struct fl_header *header, struct fl_origin origin);
/* Takes over the caller's hold on the buffer. */
void fl_message_set_pixels(struct fl_message *message, struct fl_buffer *buffer);
/* Says that they are in that buffer's block. */
void fl_message_use_block(struct fl_message *message);

/* Words a loss for the frame's sender. `verdict` may be NULL, for one that cannot be told. */
void fl_verdict_set(struct fl_error *verdict, enum fl_loss loss, const char *reason);

/* Lets go of all that a finished frame has borrowed, but its result and its plan. */
void fl_message_shed(struct fl_message *message);
void fl_message_destroy(struct fl_message *message);

#endif

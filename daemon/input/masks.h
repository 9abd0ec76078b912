/* The pixel mask, the saturation level and the announcement that the start of a detector's series
 * has given for one channel. The tracker says which frames they are for. */
#ifndef FL_DAEMON_INPUT_MASKS_H
#define FL_DAEMON_INPUT_MASKS_H

#include "daemon/accounting/ledger.h"
#include "proto/dialects/mask.h"
#include "proto/dialects/read.h"

struct fl_masks {
    struct fl_ledger *ledger;
    const struct fl_endpoint *endpoint;

    /* The input thread's. */
    bool shape_is_checked;
    uint32_t saturated_from;
    struct fl_mask mask;
    struct fl_optional_integer announced; /* frames */
    size_t detector_length;
    char detector[FL_MAX_DETECTOR_BYTES];

    _Atomic int64_t masked; /* pixels, in the last series; any thread reads it */
};

/* With the message that begins a series, which is a frame if the start was missed. */
void fl_masks_begin(struct fl_masks *masks, const struct fl_reading *reading,
                    size_t max_frame_bytes);
/* Completes the levels and the `detector` in a frame's header, which may be one that is rejected.
 * Returns the mask that it is to get, or NULL. `is_of_series` says whether it is of the series that
 * began last. */
const struct fl_mask *fl_masks_apply(struct fl_masks *masks, struct fl_header *header,
                                     bool is_of_series);
void fl_masks_destroy(struct fl_masks *masks);

#endif

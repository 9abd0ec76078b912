/* A copy of a frame or of an end of series, for recordings. It borrows nothing from the frame path,
 * so that a slow disk keeps no buffer from an input or a reader. Immutable and counted. */
#ifndef FL_DAEMON_RECORD_SHOT_H
#define FL_DAEMON_RECORD_SHOT_H

#include "daemon/calibration/set.h"
#include "daemon/pipeline/item.h"
#include "proto/recording/writer.h"

struct fl_shot {
    _Atomic int holders;
    size_t bytes;
    uint64_t lost_before, missed_as; /* as of its item */
    struct fl_settings *settings;    /* NULL for an end, whose header is that of the results */
    struct fl_set_label label;
    struct fl_take take;
    struct fl_figure figures[]; /* and behind them, what else `take` points to */
};

/* An item that the outputs have had. */
struct fl_passage {
    const struct fl_item *item;
    int64_t seq;
    const struct fl_frame_record *record; /* NULL for an end */
};

/* Copies the pixels of these tracks. Returns NULL without memory. */
struct fl_shot *fl_shot_create(struct fl_passage passage, unsigned tracks,
                               const struct fl_set_label *label);
void fl_shot_release(struct fl_shot *shot);

#endif

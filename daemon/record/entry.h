/* An entry of a recording: the copy of a frame or of an end of series. It borrows nothing from the
 * frame path, so that a slow disk keeps no buffer from an input or a reader. Immutable and counted.
 */
#ifndef FL_DAEMON_RECORD_ENTRY_H
#define FL_DAEMON_RECORD_ENTRY_H

#include "daemon/calibration/set.h"
#include "daemon/pipeline/sink.h"
#include "proto/recording/writer.h"

struct fl_entry {
    _Atomic int refs;
    size_t bytes;
    uint64_t lost_before, missed_as; /* as of its message */
    struct fl_settings *settings;    /* NULL for an end, whose header is that of the results */
    struct fl_set_label label;
    char mode[FL_MAX_SET_NAME + 1]; /* empty for none */
    struct fl_recorded_frame recorded;
    struct fl_figure figures[]; /* and after them, what else `recorded` points to */
};

/* As in struct fl_recorded_frame. */
unsigned fl_delivery_absent_tracks(const struct fl_delivery *delivery);

/* Copies the pixels of these tracks, none of which is absent: those in `compressed` as bslz4, if
 * the device has made that. `picture` is the one that stands for the results. Returns NULL without
 * memory. */
struct fl_entry *fl_entry_create(const struct fl_delivery *delivery, unsigned tracks,
                                 unsigned compressed, int picture);
void fl_entry_release(struct fl_entry *entry);

#endif

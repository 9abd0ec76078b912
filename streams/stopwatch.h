/* The events of one frame in flight: they chain its work across the streams, and time it. */
#ifndef FL_STREAMS_STOPWATCH_H
#define FL_STREAMS_STOPWATCH_H

#include "streams/device.h"
#include "streams/timeline.h"

/* Starts zeroed. The submitter's until the frame is queued, and then the finisher's. */
struct fl_stopwatch {
    struct fl_device *device;
    bool timed;
    bool spares_latency; /* at the cost of some precision, for a frame in bands */
    struct fl_event *spans[FL_MAX_BANDS][FL_WORK_KINDS][2]; /* the start and end of each work */
    struct fl_event *untimed_ends[FL_WORK_KINDS];
    struct fl_lap *laps;
    int lap_count, lap_room;
};

/* Events tell only the time between them, and imprecisely if that is long. So each frame is timed
 * from the first event of the frame before, which it then replaces. Starts zeroed. */
struct fl_anchor {
    struct fl_event *event;
    int64_t ns;
    bool recorded;
};

int fl_stopwatch_init(struct fl_stopwatch *watch, struct fl_device *device, struct fl_error *error);
void fl_stopwatch_destroy(struct fl_stopwatch *watch);

/* Readies it for a frame, with room for so many laps. A frame that is not `timed` has one band. */
int fl_stopwatch_reset(struct fl_stopwatch *watch, bool timed, int bands, int laps,
                       struct fl_error *error);

int fl_stopwatch_start(struct fl_stopwatch *watch, int band, enum fl_work work,
                       enum fl_stream stream, struct fl_error *error);
/* Behind the launch of a step. */
int fl_stopwatch_lap(struct fl_stopwatch *watch, int band, int step, struct fl_error *error);
/* The event to record behind that work, and to wait for. */
struct fl_event *fl_stopwatch_end(const struct fl_stopwatch *watch, int band, enum fl_work work);

/* Waits for a band, with `soon` as in fl_device.synchronize(). Adds its spans to `times`, whose
 * schedule is set, and its laps to `step_ns`. Bands go in order; after the last, move the anchor.
 */
int fl_stopwatch_await(const struct fl_stopwatch *watch, int band, bool soon,
                       struct fl_anchor *anchor, struct fl_frame_times *times, int64_t *step_ns,
                       struct fl_error *error);
void fl_stopwatch_move_anchor(struct fl_stopwatch *watch, enum fl_schedule schedule,
                              struct fl_anchor *anchor);

#endif

/* When the last frames were uploaded, computed and downloaded, and the figures that follow from
 * that. docs/timing.md defines them. */
#ifndef FL_STREAMS_TIMELINE_H
#define FL_STREAMS_TIMELINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum fl_mode {
    FL_MODE_AUTO,
    FL_MODE_SERIAL, /* nothing overlaps: the baseline */
    FL_MODE_FRAMES,
    FL_MODE_BANDS,
    FL_MODE_MAPPED, /* kernels work on host memory, and nothing is copied */
    FL_MODE_COUNT,
};

extern const char *const fl_mode_names[FL_MODE_COUNT + 1];

enum fl_work {
    FL_WORK_UPLOAD,
    FL_WORK_COMPUTE,
    FL_WORK_DOWNLOAD,
    FL_WORK_KINDS,
};

/* A frame's durations: its three kinds of work, and these. */
enum {
    FL_TIME_WAITING = FL_WORK_KINDS,
    FL_TIME_LATENCY,
    FL_TIME_KINDS,
    FL_MAX_BANDS = 8,
};

extern const char *const fl_time_names[FL_TIME_KINDS];

/* On the device's clock. */
struct fl_span {
    int64_t start_ns, end_ns;
    enum fl_work work;
};

struct fl_frame_times {
    enum fl_mode mode;
    int span_count;
    struct fl_span spans[FL_MAX_BANDS * FL_WORK_KINDS];
};

struct fl_frame_record {
    int64_t done_ns;                /* on the host's clock */
    int64_t time_ns[FL_TIME_KINDS]; /* -1 for what it did not have, or was not timed */
    size_t input_bytes, output_bytes;
    enum fl_mode mode;
    int span_count;
};

/* Fills in all but the sizes, for a frame that came at `received_ns` and was done at `done_ns`. */
struct fl_frame_record fl_frame_record_make(const struct fl_frame_times *times, int64_t received_ns,
                                            int64_t done_ns);

struct fl_percentiles {
    int count;
    int64_t p50_ns, p99_ns, max_ns;
};

/* By nearest rank, so each figure is one of the times. Sorts them. */
struct fl_percentiles fl_percentiles_of(int64_t *times_ns, int count);

struct fl_timing {
    int frames;
    double window_s;
    int64_t newest_ns;
    struct fl_percentiles times[FL_TIME_KINDS];
    /* These are NaN where there is nothing to measure. */
    double frames_per_s, input_bytes_per_s, output_bytes_per_s;
    double overlap;
    int modes[FL_MODE_COUNT];
};

/* Any thread may use a timeline. */
struct fl_timeline;

int fl_timeline_create(struct fl_timeline **out, struct fl_error *error);
void fl_timeline_destroy(struct fl_timeline *timeline);
void fl_timeline_add(struct fl_timeline *timeline, const struct fl_frame_record *record,
                     const struct fl_frame_times *times);
void fl_timeline_reset(struct fl_timeline *timeline);
/* Works on a copy, so that frames are not held up meanwhile. */
int fl_timeline_summarize(struct fl_timeline *timeline, struct fl_timing *timing,
                          struct fl_error *error);

#endif

/* When the last frames were uploaded, computed and downloaded, and the figures that follow from
 * that. docs/reference/figures.md defines them. */
#ifndef FL_STREAMS_TIMELINE_H
#define FL_STREAMS_TIMELINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum fl_schedule {
    FL_SCHEDULE_AUTO,
    FL_SCHEDULE_SERIAL, /* nothing overlaps: the baseline */
    FL_SCHEDULE_FRAMES,
    FL_SCHEDULE_BANDS,
    FL_SCHEDULE_MAPPED, /* kernels work on host memory, and nothing is copied */
    FL_SCHEDULE_COUNT,
};

extern const char *const fl_schedule_names[FL_SCHEDULE_COUNT + 1];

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
    FL_TIMELINE_FRAMES = 4096,
    FL_BUCKETS = 20,
};

extern const char *const fl_time_names[FL_TIME_KINDS];

/* On the device's clock. */
struct fl_span {
    int64_t start_ns, end_ns;
    enum fl_work work;
};

struct fl_frame_times {
    enum fl_schedule schedule;
    int span_count;
    struct fl_span spans[FL_MAX_BANDS * FL_WORK_KINDS];
};

/* Which frame it is, and when it passed each point of the host's part of its way. */
struct fl_transit {
    int64_t seq, number;
    bool numbered;
    int input;
    int64_t filling_ns, ready_ns;      /* it has a buffer; its pixels are in that */
    int64_t submitted_ns, launched_ns; /* of queueing its work, or its part of a batch's */
    int64_t finished_ns;               /* its work is known to be done */
    int64_t sent_ns;                   /* the outputs and the recorder have it; 0 until then */
    int64_t starved_ns; /* how long the submitter has waited for frames, up to this one */
};

struct fl_frame_record {
    int64_t done_ns;                /* on the host's clock */
    int64_t time_ns[FL_TIME_KINDS]; /* -1 for what it did not have, or was not timed */
    size_t input_bytes, output_bytes;
    enum fl_schedule schedule;
    int span_count;
    struct fl_transit transit;
};

/* Fills in the times and the schedule, for a frame that came at `received_ns` and was done at
 * `done_ns`. */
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
    int schedules[FL_SCHEDULE_COUNT];
};

/* A copy of the last frames, oldest first, and of their spans in the same order. */
struct fl_excerpt {
    int count;
    int64_t now_ns; /* when it was taken */
    size_t span_count;
    struct fl_span *spans;
    struct fl_frame_record records[];
};

/* Leaves the spans in another order. */
struct fl_timing fl_excerpt_summarize(struct fl_excerpt *excerpt);

/* Each bucket counts the times above the bound before it, and the last those above all bounds. */
extern const int64_t fl_bucket_bounds_ns[FL_BUCKETS - 1];

/* Of all frames since the start. */
struct fl_totals {
    struct fl_histogram {
        int64_t counts[FL_BUCKETS], sum_ns;
    } times[FL_TIME_KINDS];
    int64_t schedules[FL_SCHEDULE_COUNT];
    int64_t input_bytes, output_bytes;
};

/* Any thread may use a timeline. */
struct fl_timeline;

int fl_timeline_create(struct fl_timeline **out, struct fl_error *error);
void fl_timeline_destroy(struct fl_timeline *timeline);
void fl_timeline_add(struct fl_timeline *timeline, const struct fl_frame_record *record,
                     const struct fl_frame_times *times);
/* Notes that the frame last added has just been sent. */
void fl_timeline_sent(struct fl_timeline *timeline, int64_t sent_ns);
/* Forgets the frames, and keeps the totals. */
void fl_timeline_reset(struct fl_timeline *timeline);
struct fl_totals fl_timeline_totals(struct fl_timeline *timeline);

/* Copies at most so many frames; with `timed`, only from the last unbroken run of those that have
 * spans. The caller frees the excerpt. */
int fl_timeline_read(struct fl_timeline *timeline, int most, bool timed, struct fl_excerpt **out,
                     struct fl_error *error);
/* Works on a copy, so that frames are not held up meanwhile. */
int fl_timeline_summarize(struct fl_timeline *timeline, struct fl_timing *timing,
                          struct fl_error *error);

#endif

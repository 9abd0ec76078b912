#include "streams/timeline.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "base/thread.h"

const char *const fl_mode_names[] = {"auto", "serial", "frames", "bands", "mapped", NULL};
const char *const fl_time_names[] = {"upload_us", "compute_us", "download_us", "waiting_us",
                                     "latency_us"};

enum {
    RECORDS = 4096,
    SPANS = 4 * RECORDS,
};
#define WINDOW_NS (10 * FL_NS_PER_S)

/* Two rings, indexed by counts that never wrap. */
struct history {
    uint64_t record_count, span_count;
    struct fl_frame_record records[RECORDS];
    struct fl_span spans[SPANS];
};

struct fl_timeline {
    struct fl_monitor monitor;
    struct history history;
};

static int by_start(const void *a, const void *b)
{
    const struct fl_span *left = a, *right = b;
    return (left->start_ns > right->start_ns) - (left->start_ns < right->start_ns);
}

/* The time during which at least one span of the given kinds runs. Spans are sorted by start. */
static int64_t covered_ns(const struct fl_span *spans, size_t count, unsigned works)
{
    int64_t total = 0, reached = INT64_MIN;
    for (const struct fl_span *span = spans; span < spans + count; span++) {
        if (works >> span->work & 1 && span->end_ns > reached) {
            total += span->end_ns - FL_MAX(span->start_ns, reached);
            reached = span->end_ns;
        }
    }
    return total;
}

struct fl_frame_record fl_frame_record_make(const struct fl_frame_times *times, int64_t received_ns,
                                            int64_t done_ns)
{
    struct fl_frame_record record = {
        .done_ns = done_ns,
        .time_ns = {-1, -1, -1},
        .mode = times->mode,
        .span_count = times->span_count,
    };
    struct fl_span spans[FL_COUNT(times->spans)];
    for (int i = 0; i < times->span_count; i++) {
        spans[i] = times->spans[i];
        int64_t *time_ns = &record.time_ns[spans[i].work];
        *time_ns = FL_MAX(*time_ns, 0) + spans[i].end_ns - spans[i].start_ns;
    }
    qsort(spans, times->span_count, sizeof *spans, by_start);

    const int64_t latency_ns = done_ns - received_ns;
    const int64_t working_ns = covered_ns(spans, times->span_count, ~0U);
    record.time_ns[FL_TIME_LATENCY] = latency_ns;
    record.time_ns[FL_TIME_WAITING] = times->span_count ? FL_MAX(latency_ns - working_ns, 0) : -1;
    return record;
}

int fl_timeline_create(struct fl_timeline **out, struct fl_error *error)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return fl_fail(error, -ENOMEM, "no memory for the timeline");
    fl_monitor_init(&(*out)->monitor, false);
    return 0;
}

void fl_timeline_destroy(struct fl_timeline *timeline)
{
    if (timeline)
        fl_monitor_destroy(&timeline->monitor);
    free(timeline);
}

void fl_timeline_add(struct fl_timeline *timeline, const struct fl_frame_record *record,
                     const struct fl_frame_times *times)
{
    struct history *history = &timeline->history;
    fl_monitor_enter(&timeline->monitor);
    history->records[history->record_count++ % RECORDS] = *record;
    for (int i = 0; i < times->span_count; i++)
        history->spans[history->span_count++ % SPANS] = times->spans[i];
    fl_monitor_leave(&timeline->monitor);
}

void fl_timeline_reset(struct fl_timeline *timeline)
{
    fl_monitor_enter(&timeline->monitor);
    timeline->history.record_count = timeline->history.span_count = 0;
    fl_monitor_leave(&timeline->monitor);
}

/* The frames that the figures cover, newest first. */
struct window {
    int count;
    size_t span_count;
    struct fl_frame_record records[RECORDS];
    struct fl_span spans[SPANS];
    int64_t sorted_ns[RECORDS];
};

static void copy_window(struct window *window, const struct history *history)
{
    size_t spans = 0;
    for (uint64_t i = history->record_count; i > 0 && window->count < RECORDS; i--) {
        const struct fl_frame_record *record = &history->records[(i - 1) % RECORDS];
        if (spans + record->span_count > SPANS ||
            (window->count && window->records[0].done_ns - record->done_ns > WINDOW_NS))
            break;
        window->records[window->count++] = *record;
        spans += record->span_count;
    }
    for (; window->span_count < spans; window->span_count++)
        window->spans[window->span_count] =
            history->spans[(history->span_count - 1 - window->span_count) % SPANS];
}

static int ascending(const void *a, const void *b)
{
    const int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

struct fl_percentiles fl_percentiles_of(int64_t *times_ns, int count)
{
    if (count == 0)
        return (struct fl_percentiles){0};
    qsort(times_ns, count, sizeof *times_ns, ascending);
    return (struct fl_percentiles){count, times_ns[FL_DIVIDE_UP(count * 50, 100) - 1],
                                   times_ns[FL_DIVIDE_UP(count * 99, 100) - 1],
                                   times_ns[count - 1]};
}

static struct fl_percentiles percentiles(struct window *window, int kind)
{
    int count = 0;
    for (int i = 0; i < window->count; i++)
        if (window->records[i].time_ns[kind] >= 0)
            window->sorted_ns[count++] = window->records[i].time_ns[kind];
    return fl_percentiles_of(window->sorted_ns, count);
}

static double overlap(struct window *window)
{
    const unsigned kernels = 1U << FL_WORK_COMPUTE, copies = ~kernels;
    qsort(window->spans, window->span_count, sizeof *window->spans, by_start);
    const int64_t kernel_ns = covered_ns(window->spans, window->span_count, kernels);
    const int64_t copy_ns = covered_ns(window->spans, window->span_count, copies);
    const int64_t either_ns = covered_ns(window->spans, window->span_count, kernels | copies);
    return kernel_ns && copy_ns ? (double)(kernel_ns + copy_ns - either_ns) / (double)kernel_ns
                                : NAN;
}

static void measure_rates(const struct window *window, struct fl_timing *timing)
{
    /* n frames have n - 1 intervals between them: the oldest only starts the clock. */
    double input_bytes = 0, output_bytes = 0;
    for (int i = 0; i < window->count - 1; i++) {
        input_bytes += (double)window->records[i].input_bytes;
        output_bytes += (double)window->records[i].output_bytes;
    }
    if (window->count) {
        timing->newest_ns = window->records[0].done_ns;
        timing->window_s =
            (double)(timing->newest_ns - window->records[window->count - 1].done_ns) / FL_NS_PER_S;
    }
    const double per_s = timing->window_s > 0 ? 1 / timing->window_s : NAN;
    timing->frames_per_s = (window->count - 1) * per_s;
    timing->input_bytes_per_s = input_bytes * per_s;
    timing->output_bytes_per_s = output_bytes * per_s;
}

int fl_timeline_summarize(struct fl_timeline *timeline, struct fl_timing *timing,
                          struct fl_error *error)
{
    struct window *window = calloc(1, sizeof *window);
    if (!window)
        return fl_fail(error, -ENOMEM, "no memory to work out the timing");
    fl_monitor_enter(&timeline->monitor);
    copy_window(window, &timeline->history);
    fl_monitor_leave(&timeline->monitor);

    *timing = (struct fl_timing){.frames = window->count, .overlap = overlap(window)};
    for (int kind = 0; kind < FL_TIME_KINDS; kind++)
        timing->times[kind] = percentiles(window, kind);
    for (int i = 0; i < window->count; i++)
        timing->modes[window->records[i].mode]++;
    measure_rates(window, timing);
    free(window);
    return 0;
}

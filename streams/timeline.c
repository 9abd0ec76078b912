#include "streams/timeline.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "base/thread.h"

const char *const fl_schedule_names[] = {"auto", "serial", "frames", "bands", "mapped", NULL};
const char *const fl_time_names[] = {"upload_us", "compute_us", "download_us", "waiting_us",
                                     "latency_us"};

#define DECADE(ns) INT64_C(10) * (ns), INT64_C(25) * (ns), INT64_C(50) * (ns)
const int64_t fl_bucket_bounds_ns[] = {DECADE(1000),    DECADE(10000),    DECADE(100000),
                                       DECADE(1000000), DECADE(10000000), DECADE(100000000),
                                       10 * FL_NS_PER_S};

enum {
    RECORDS = FL_TIMELINE_FRAMES,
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
    struct fl_totals totals;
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
        .schedule = times->schedule,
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

static void add_to_totals(struct fl_totals *totals, const struct fl_frame_record *record)
{
    for (int kind = 0; kind < FL_TIME_KINDS; kind++) {
        const int64_t time_ns = record->time_ns[kind];
        if (time_ns < 0)
            continue;
        int bucket = 0;
        while (bucket < FL_BUCKETS - 1 && time_ns > fl_bucket_bounds_ns[bucket])
            bucket++;
        totals->times[kind].counts[bucket]++;
        totals->times[kind].sum_ns += time_ns;
    }
    totals->schedules[record->schedule]++;
    totals->input_bytes += (int64_t)record->input_bytes;
    totals->output_bytes += (int64_t)record->output_bytes;
}

void fl_timeline_add(struct fl_timeline *timeline, const struct fl_frame_record *record,
                     const struct fl_frame_times *times)
{
    struct history *history = &timeline->history;
    fl_monitor_enter(&timeline->monitor);
    history->records[history->record_count++ % RECORDS] = *record;
    for (int i = 0; i < times->span_count; i++)
        history->spans[history->span_count++ % SPANS] = times->spans[i];
    add_to_totals(&timeline->totals, record);
    fl_monitor_leave(&timeline->monitor);
}

void fl_timeline_sent(struct fl_timeline *timeline, int64_t sent_ns)
{
    struct history *history = &timeline->history;
    fl_monitor_enter(&timeline->monitor);
    if (history->record_count)
        history->records[(history->record_count - 1) % RECORDS].transit.sent_ns = sent_ns;
    fl_monitor_leave(&timeline->monitor);
}

void fl_timeline_reset(struct fl_timeline *timeline)
{
    fl_monitor_enter(&timeline->monitor);
    timeline->history.record_count = timeline->history.span_count = 0;
    fl_monitor_leave(&timeline->monitor);
}

struct fl_totals fl_timeline_totals(struct fl_timeline *timeline)
{
    fl_monitor_enter(&timeline->monitor);
    const struct fl_totals totals = timeline->totals;
    fl_monitor_leave(&timeline->monitor);
    return totals;
}

static void copy_excerpt(struct fl_excerpt *excerpt, const struct history *history, int most,
                         bool timed)
{
    const struct fl_frame_record *records = history->records;
    const uint64_t oldest = history->record_count - FL_MIN(history->record_count, RECORDS);
    uint64_t end = history->record_count;
    while (timed && end > oldest && records[(end - 1) % RECORDS].span_count == 0)
        end--;

    uint64_t first = end;
    for (; first > oldest && end - first < (uint64_t)most; first--) {
        const struct fl_frame_record *record = &records[(first - 1) % RECORDS];
        if (excerpt->span_count + record->span_count > SPANS || (timed && !record->span_count) ||
            records[(end - 1) % RECORDS].done_ns - record->done_ns > WINDOW_NS)
            break;
        excerpt->span_count += record->span_count;
    }
    for (; first < end; first++)
        excerpt->records[excerpt->count++] = records[first % RECORDS];
    for (size_t i = 0; i < excerpt->span_count; i++)
        excerpt->spans[i] = history->spans[(history->span_count - excerpt->span_count + i) % SPANS];
}

int fl_timeline_read(struct fl_timeline *timeline, int most, bool timed, struct fl_excerpt **out,
                     struct fl_error *error)
{
    const size_t spans = FL_MIN((size_t)most * FL_MAX_BANDS * FL_WORK_KINDS, SPANS);
    const size_t bytes =
        sizeof **out + most * sizeof(struct fl_frame_record) + spans * sizeof(struct fl_span);
    struct fl_excerpt *excerpt = *out = malloc(bytes);
    if (!excerpt)
        return fl_fail(error, -ENOMEM, "no memory for a copy of the timeline");
    /* Takes the page faults now, while no frame waits for the lock. */
    explicit_bzero(excerpt, bytes);
    excerpt->spans = (struct fl_span *)(excerpt->records + most);

    fl_monitor_enter(&timeline->monitor);
    copy_excerpt(excerpt, &timeline->history, most, timed);
    excerpt->now_ns = fl_now_ns();
    fl_monitor_leave(&timeline->monitor);
    return 0;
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

static struct fl_percentiles percentiles(const struct fl_excerpt *excerpt, int kind)
{
    int64_t times_ns[RECORDS];
    int count = 0;
    for (int i = 0; i < excerpt->count; i++)
        if (excerpt->records[i].time_ns[kind] >= 0)
            times_ns[count++] = excerpt->records[i].time_ns[kind];
    return fl_percentiles_of(times_ns, count);
}

static double overlap(struct fl_excerpt *excerpt)
{
    const unsigned kernels = 1U << FL_WORK_COMPUTE, copies = ~kernels;
    qsort(excerpt->spans, excerpt->span_count, sizeof *excerpt->spans, by_start);
    const int64_t kernel_ns = covered_ns(excerpt->spans, excerpt->span_count, kernels);
    const int64_t copy_ns = covered_ns(excerpt->spans, excerpt->span_count, copies);
    const int64_t either_ns = covered_ns(excerpt->spans, excerpt->span_count, kernels | copies);
    return kernel_ns && copy_ns ? (double)(kernel_ns + copy_ns - either_ns) / (double)kernel_ns
                                : NAN;
}

static void measure_rates(const struct fl_excerpt *excerpt, struct fl_timing *timing)
{
    /* n frames have n - 1 intervals between them: the oldest only starts the clock. */
    double input_bytes = 0, output_bytes = 0;
    for (int i = 1; i < excerpt->count; i++) {
        input_bytes += (double)excerpt->records[i].input_bytes;
        output_bytes += (double)excerpt->records[i].output_bytes;
    }
    if (excerpt->count) {
        timing->newest_ns = excerpt->records[excerpt->count - 1].done_ns;
        timing->window_s = (double)(timing->newest_ns - excerpt->records[0].done_ns) / FL_NS_PER_S;
    }
    const double per_s = timing->window_s > 0 ? 1 / timing->window_s : NAN;
    timing->frames_per_s = (excerpt->count - 1) * per_s;
    timing->input_bytes_per_s = input_bytes * per_s;
    timing->output_bytes_per_s = output_bytes * per_s;
}

struct fl_timing fl_excerpt_summarize(struct fl_excerpt *excerpt)
{
    struct fl_timing timing = {.frames = excerpt->count, .overlap = overlap(excerpt)};
    for (int kind = 0; kind < FL_TIME_KINDS; kind++)
        timing.times[kind] = percentiles(excerpt, kind);
    for (int i = 0; i < excerpt->count; i++)
        timing.schedules[excerpt->records[i].schedule]++;
    measure_rates(excerpt, &timing);
    return timing;
}

int fl_timeline_summarize(struct fl_timeline *timeline, struct fl_timing *timing,
                          struct fl_error *error)
{
    struct fl_excerpt *excerpt;
    FL_TRY(fl_timeline_read(timeline, RECORDS, false, &excerpt, error));
    *timing = fl_excerpt_summarize(excerpt);
    free(excerpt);
    return 0;
}

#include "streams/stopwatch.h"

#include <errno.h>
#include <stdlib.h>

/* The end of one launch, in a frame whose steps are timed. */
struct fl_lap {
    struct fl_event *event;
    int band, step;
};

int fl_stopwatch_init(struct fl_stopwatch *watch, struct fl_device *device, struct fl_error *error)
{
    watch->device = device;
    for (enum fl_work work = 0; work < FL_WORK_KINDS; work++) {
        FL_TRY(device->create_event(device, 0, &watch->untimed_ends[work], error));
        for (int band = 0; band < FL_MAX_BANDS; band++) {
            struct fl_event **span = watch->spans[band][work];
            FL_TRY(device->create_event(device, FL_EVENT_TIMED, &span[0], error));
            FL_TRY(device->create_event(device, FL_EVENT_TIMED, &span[1], error));
        }
    }
    return 0;
}

static void destroy_event(const struct fl_stopwatch *watch, struct fl_event *event)
{
    if (event)
        watch->device->destroy_event(watch->device, event);
}

void fl_stopwatch_destroy(struct fl_stopwatch *watch)
{
    for (enum fl_work work = 0; work < FL_WORK_KINDS; work++) {
        destroy_event(watch, watch->untimed_ends[work]);
        for (int band = 0; band < FL_MAX_BANDS; band++) {
            destroy_event(watch, watch->spans[band][work][0]);
            destroy_event(watch, watch->spans[band][work][1]);
        }
    }
    for (int i = 0; i < watch->lap_room; i++)
        destroy_event(watch, watch->laps[i].event);
    free(watch->laps);
}

int fl_stopwatch_reset(struct fl_stopwatch *watch, bool timed, int bands, int laps,
                       struct fl_error *error)
{
    watch->timed = timed;
    watch->spares_latency = bands > 1 && !laps;
    watch->lap_count = 0;
    if (!laps || watch->lap_room >= laps)
        return 0;
    struct fl_lap *larger = realloc(watch->laps, laps * sizeof *larger);
    if (!larger)
        return fl_fail(error, -ENOMEM, "no memory to time the passes");
    for (watch->laps = larger; watch->lap_room < laps; watch->lap_room++)
        FL_TRY(watch->device->create_event(watch->device, FL_EVENT_TIMED,
                                           &larger[watch->lap_room].event, error));
    return 0;
}

/* Each event delays a band by microseconds. So work that the host has queued in good time is taken
 * to start as soon as it can: when the same work of the band before, and its input, have ended. */
static bool records_start(const struct fl_stopwatch *watch, int band, enum fl_work work)
{
    return !watch->spares_latency || (band == 0 && work != FL_WORK_DOWNLOAD);
}

/* Of the span that is added next. */
static int64_t earliest_start_ns(const struct fl_frame_times *times, int band, enum fl_work work)
{
    const struct fl_span *next = times->spans + times->span_count;
    const int64_t input_ns = work == FL_WORK_UPLOAD ? INT64_MIN : next[-1].end_ns;
    return band ? FL_MAX(input_ns, next[-FL_WORK_KINDS].end_ns) : input_ns;
}

int fl_stopwatch_start(struct fl_stopwatch *watch, int band, enum fl_work work,
                       enum fl_stream stream, struct fl_error *error)
{
    if (!watch->timed || !records_start(watch, band, work))
        return 0;
    return watch->device->record(watch->device, stream, watch->spans[band][work][0], error);
}

int fl_stopwatch_lap(struct fl_stopwatch *watch, int band, int step, struct fl_error *error)
{
    struct fl_lap *lap = &watch->laps[watch->lap_count++];
    *lap = (struct fl_lap){lap->event, band, step};
    return watch->device->record(watch->device, FL_STREAM_COMPUTE, lap->event, error);
}

struct fl_event *fl_stopwatch_end(const struct fl_stopwatch *watch, int band, enum fl_work work)
{
    return watch->timed ? watch->spans[band][work][1] : watch->untimed_ends[work];
}

static int read_laps(const struct fl_stopwatch *watch, int band, int64_t *step_ns,
                     struct fl_error *error)
{
    struct fl_event *start = watch->spans[band][FL_WORK_COMPUTE][0];
    for (int i = 0; i < watch->lap_count; i++) {
        const struct fl_lap *lap = &watch->laps[i];
        if (lap->band != band)
            continue;
        int64_t lap_ns;
        FL_TRY(watch->device->elapsed(watch->device, start, lap->event, &lap_ns, error));
        step_ns[lap->step] += lap_ns;
        start = lap->event;
    }
    return 0;
}

static enum fl_work first_work(enum fl_schedule schedule)
{
    return schedule == FL_SCHEDULE_MAPPED ? FL_WORK_COMPUTE : FL_WORK_UPLOAD;
}

int fl_stopwatch_await(const struct fl_stopwatch *watch, int band, bool soon,
                       struct fl_anchor *anchor, struct fl_frame_times *times, int64_t *step_ns,
                       struct fl_error *error)
{
    struct fl_device *device = watch->device;
    /* Reading a time takes microseconds too, so the others are read during the download. */
    const enum fl_work awaited = watch->spares_latency ? FL_WORK_COMPUTE : FL_WORK_DOWNLOAD;
    FL_TRY(device->synchronize(device, fl_stopwatch_end(watch, band, awaited), soon, error));
    if (!watch->timed)
        return 0;
    const enum fl_work first = first_work(times->schedule);
    const enum fl_work last =
        times->schedule == FL_SCHEDULE_MAPPED ? FL_WORK_COMPUTE : FL_WORK_DOWNLOAD;
    struct fl_event *origin = watch->spans[0][first][0];

    int64_t gap_ns = 0;
    if (band == 0 && anchor->recorded)
        FL_TRY(device->elapsed(device, anchor->event, origin, &gap_ns, error));
    anchor->ns += gap_ns;

    for (enum fl_work work = first; work <= last; work++) {
        if (work > awaited)
            FL_TRY(device->synchronize(device, fl_stopwatch_end(watch, band, work), soon, error));
        int64_t start_ns = 0, end_ns;
        if (!records_start(watch, band, work))
            start_ns = earliest_start_ns(times, band, work) - anchor->ns;
        else if (band > 0 || work > first)
            FL_TRY(device->elapsed(device, origin, watch->spans[band][work][0], &start_ns, error));
        FL_TRY(device->elapsed(device, origin, watch->spans[band][work][1], &end_ns, error));
        times->spans[times->span_count++] =
            (struct fl_span){anchor->ns + start_ns, anchor->ns + end_ns, work};
    }
    return read_laps(watch, band, step_ns, error);
}

void fl_stopwatch_move_anchor(struct fl_stopwatch *watch, enum fl_schedule schedule,
                              struct fl_anchor *anchor)
{
    if (!watch->timed)
        return;
    struct fl_event **origin = &watch->spans[0][first_work(schedule)][0], *spare = anchor->event;
    anchor->event = *origin;
    anchor->recorded = true;
    *origin = spare;
}

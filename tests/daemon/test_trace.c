/* A modelled GPU, whose true times are known, and whose clock is far off and drifts. */
#include "streams/trace.h"

#include <stdlib.h>

#include "base/common.h"
#include "tests/proto/unit.h"

enum {
    FRAMES = 3000,
    SLOTS = 4,
    LAUNCH_NS = 5000, /* from a submission until an idle stream begins */
    WAKE_NS = 8000,   /* from the end until a waiting host sees it, at the least */
};

struct model {
    int64_t period_ns, work_ns[FL_WORK_KINDS], send_ns;
    int drift_ppm;
    bool thinned; /* only 32 frames of 512 are timed */
};

static struct fl_span truth[FRAMES][FL_WORK_KINDS];

static int64_t on_device_clock(struct model model, int64_t ns)
{
    return ns + ns * model.drift_ppm / 1000000 - 77 * FL_NS_PER_S;
}

static struct fl_timeline *run(struct model model)
{
    static int64_t finished_ns[FRAMES];
    struct fl_timeline *timeline;
    assert_int_equal(fl_timeline_create(&timeline, NULL), 0);

    int64_t free_ns[FL_WORK_KINDS] = {0}, sent_ns = 0;
    for (int64_t i = 0; i < FRAMES; i++) {
        const int64_t came_ns = FL_NS_PER_S + i * model.period_ns;
        const int64_t submitted_ns = FL_MAX(came_ns, i < SLOTS ? 0 : finished_ns[i - SLOTS]);
        struct fl_frame_times times = {FL_SCHEDULE_FRAMES};
        int64_t ns = submitted_ns + LAUNCH_NS;
        for (enum fl_work work = 0; work < FL_WORK_KINDS; work++) {
            const int64_t start_ns = FL_MAX(ns, free_ns[work]);
            ns = free_ns[work] = start_ns + model.work_ns[work];
            truth[i][work] = (struct fl_span){start_ns, ns, work};
            if (!model.thinned || i % 512 < 32)
                times.spans[times.span_count++] = (struct fl_span){
                    on_device_clock(model, start_ns), on_device_clock(model, ns), work};
        }
        finished_ns[i] = FL_MAX(ns + WAKE_NS + i * 7919 % 13 * 1000, sent_ns);
        sent_ns = finished_ns[i] + model.send_ns;

        struct fl_frame_record record = fl_frame_record_make(&times, came_ns, finished_ns[i]);
        record.transit =
            (struct fl_transit){i, .submitted_ns = submitted_ns, .finished_ns = finished_ns[i]};
        fl_timeline_add(timeline, &record, &times);
    }
    return timeline;
}

static void check(struct model model)
{
    struct fl_timeline *timeline = run(model);
    struct fl_excerpt *excerpt;
    assert_int_equal(fl_timeline_read(timeline, FRAMES - 100, false, &excerpt, NULL), 0);
    const int64_t uncertainty_ns = fl_trace_align(excerpt, false);

    int64_t worst_ns = 0;
    const struct fl_span *span = excerpt->spans;
    for (int i = 0; i < excerpt->count; i++) {
        const struct fl_transit *transit = &excerpt->records[i].transit;
        for (int work = 0; work < excerpt->records[i].span_count; work++, span++) {
            assert_in_range(span->start_ns, transit->submitted_ns, span->end_ns);
            assert_in_range(span->end_ns, span->start_ns, transit->finished_ns);
            worst_ns = FL_MAX(worst_ns, llabs(span->start_ns - truth[transit->seq][work].start_ns));
        }
    }
    assert_true(span > excerpt->spans);
    assert_in_range(worst_ns, 0, 25000);
    assert_in_range(worst_ns, 0, uncertainty_ns + 10000);
    free(excerpt);
    fl_timeline_destroy(timeline);
}

static void spans_come_within_microseconds_of_the_truth(void **state)
{
    static const struct model models[] = {
        {33000000, {200000, 50000, 200000}, 1000}, /* a detector's pace */
        {0, {200000, 50000, 180000}, 1000},        /* frames wait for the link, */
        {0, {200000, 900000, 200000}, 1000},       /* the kernels */
        {0, {200000, 50000, 200000}, 3000000},     /* or a reader */
        {0, {15000, 8000, 15000}, 1000, .thinned = true},
    };
    for (size_t i = 0; i < FL_COUNT(models); i++) {
        for (int drift_ppm = -100; drift_ppm <= 100; drift_ppm += 100) {
            struct model model = models[i];
            model.drift_ppm = drift_ppm;
            check(model);
        }
    }
}

static void the_last_run_of_timed_frames_is_found(void **state)
{
    struct fl_timeline *timeline = run((struct model){0, {15000, 8000, 15000}, .thinned = true});
    struct fl_excerpt *excerpt;
    assert_int_equal(fl_timeline_read(timeline, 64, true, &excerpt, NULL), 0);
    assert_int_equal(excerpt->count, 32);
    assert_int_equal(excerpt->span_count, 32 * FL_WORK_KINDS);
    assert_int_equal(excerpt->records[0].transit.seq, 2560);
    assert_int_equal(excerpt->spans[0].start_ns, truth[2560][0].start_ns - 77 * FL_NS_PER_S);
    free(excerpt);
    fl_timeline_destroy(timeline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_come_within_microseconds_of_the_truth),
        cmocka_unit_test(the_last_run_of_timed_frames_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

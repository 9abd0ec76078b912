/* A month in one pipeline and one timeline, on the simulated device. Like CUDA's, its events tell
 * float milliseconds, which a month apart have steps of a quarter of a second. */
#include <stdlib.h>
#include <string.h>

#include "streams/pipeline.h"
#include "tests/core/samples.h"
#include "tests/core/sim_device.h"
#include "tests/proto/unit.h"

#define HOUR_NS (3600 * FL_NS_PER_S)
#define MONTH_NS (HOUR_NS * 24 * 31)
#define PERIOD_NS INT64_C(20000)

enum {
    WIDTH = 50,
    HEIGHT = 40,
    BYTES = WIDTH * HEIGHT * 2,
    SLOTS = 2,
    BURST = 12,
};

struct machine {
    struct fl_device *device;
    struct fl_memory *memory;
    struct fl_pipeline *pipeline;
    struct fl_timeline *timeline;
    struct fl_plan *plan;
    struct fl_buffer input, results[SLOTS];
    struct fl_task tasks[SLOTS];
    int64_t now_ns;
    int64_t clipped; /* in the last burst */
};

static struct fl_error error;

/* Every pixel is 257, which the result's type cannot hold. */
static int switch_on(void **state)
{
    struct machine *m = *state = require_memory(sizeof *m);
    struct fl_settings *settings = NULL;
    const struct fl_pipeline_options options = {SLOTS, FL_SCHEDULE_FRAMES};
    m->device = sim_device_open((struct sim_options){.ns_per_row = 500});
    require(fl_memory_create(&m->memory, m->device, &error), &error);
    require(fl_pipeline_create(&m->pipeline, m->device, m->memory, options, &error), &error);
    require(fl_timeline_create(&m->timeline, &error), &error);
    require(
        fl_settings_create(&settings, &(struct fl_recipe){.output_type = FL_UINT8}, "", 0, &error),
        &error);
    require(fl_plan_create(&m->plan, settings, (struct fl_shape){WIDTH, HEIGHT}, FL_UINT16,
                           m->memory, &error),
            &error);
    fl_settings_release(settings);
    require(fl_buffer_map(&m->input, m->device, BYTES, FL_PRIVATE, &error), &error);
    memset(m->input.data, 1, BYTES);
    for (int i = 0; i < SLOTS; i++)
        require(
            fl_buffer_map(&m->results[i], m->device, fl_result_bytes(m->plan), FL_PRIVATE, &error),
            &error);
    return 0;
}

static int switch_off(void **state)
{
    struct machine *m = *state;
    fl_buffer_unmap(&m->input);
    for (int i = 0; i < SLOTS; i++)
        fl_buffer_unmap(&m->results[i]);
    fl_plan_release(m->plan);
    fl_timeline_destroy(m->timeline);
    fl_pipeline_destroy(m->pipeline);
    fl_memory_destroy(m->memory);
    m->device->close(m->device);
    free(m);
    return 0;
}

static void finish(struct machine *m, struct fl_task *task)
{
    require(fl_pipeline_finish(m->pipeline, task, &error), &error);
    m->now_ns += PERIOD_NS;
    m->clipped += task->clipped;
    struct fl_frame_record record =
        fl_frame_record_make(&task->times, m->now_ns - 2 * PERIOD_NS, m->now_ns);
    record.input_bytes = BYTES;
    fl_timeline_add(m->timeline, &record, &task->times);
}

static void pause_and_burst(struct machine *m, int64_t pause_ns)
{
    sim_device_pause(m->device, pause_ns);
    m->now_ns += pause_ns;
    m->clipped = 0;
    for (int i = 0; i < BURST + SLOTS; i++) {
        struct fl_task *task = &m->tasks[i % SLOTS];
        if (i >= SLOTS)
            finish(m, task);
        if (i >= BURST)
            continue;
        *task = (struct fl_task){m->plan, m->input.data, m->input.view, &m->results[i % SLOTS]};
        require(fl_pipeline_submit(m->pipeline, task, &error), &error);
    }
}

/* An upload takes 4000 ns, the kernel 20000, and a download 3024 with the tally. The kernels run
 * back to back. The first meets only the second frame's upload, the last only a download, and
 * each other one both. */
static void assert_figures_of_a_burst(const struct machine *m)
{
    static const int64_t expected_ns[] = {4000, 20000, 3024, 40000 - 27024, 40000};
    struct fl_timing timing;
    require(fl_timeline_summarize(m->timeline, &timing, &error), &error);
    assert_int_equal(timing.frames, BURST);
    for (int kind = 0; kind < FL_TIME_KINDS; kind++) {
        assert_int_equal(timing.times[kind].p50_ns, expected_ns[kind]);
        assert_int_equal(timing.times[kind].max_ns, expected_ns[kind]);
    }
    assert_float_equal(timing.overlap, 11 * (4000 + 3024) / (12 * 20000.0), 1e-6);
    assert_float_equal(timing.frames_per_s, 50000, 1e-2);
    assert_float_equal(timing.input_bytes_per_s / BYTES, 50000, 1e-2);
}

static void figures_are_exact_in_every_hour_of_a_month(void **state)
{
    struct machine *m = *state;
    int64_t frames = BURST;
    for (pause_and_burst(m, 0); m->now_ns < MONTH_NS; frames += BURST) {
        pause_and_burst(m, HOUR_NS + 777);
        assert_figures_of_a_burst(m);
    }
    const struct fl_totals totals = fl_timeline_totals(m->timeline);
    assert_true(frames > 2 * FL_TIMELINE_FRAMES);
    assert_int_equal(totals.times[FL_WORK_COMPUTE].sum_ns, frames * 20000);
    assert_int_equal(totals.input_bytes, frames * BYTES);
}

static void figures_are_exact_after_a_month_without_a_frame(void **state)
{
    pause_and_burst(*state, 0);
    pause_and_burst(*state, MONTH_NS + 777);
    assert_figures_of_a_burst(*state);
}

static void *(*real_take)(struct fl_memory *memory, const void *contents, size_t bytes);
static size_t tally_block_bytes;

static void *take_nearly_wrapped(struct fl_memory *memory, const void *contents, size_t bytes)
{
    if (bytes != tally_block_bytes)
        return real_take(memory, contents, bytes);
    struct fl_tally *tally = require_memory(bytes);
    tally->clipped = UINT32_MAX - 7 * WIDTH * HEIGHT;
    void *block = real_take(memory, tally, bytes);
    free(tally);
    return block;
}

/* The device's count has 32 bits, and a detector that clips fills those within minutes. */
static void the_count_of_clipped_pixels_survives_its_wrap(void **state)
{
    struct machine *m = *state;
    real_take = m->memory->take;
    m->memory->take = take_nearly_wrapped;
    tally_block_bytes = fl_result_bytes(m->plan);
    pause_and_burst(m, 0);

    const struct fl_tally *tally = (const struct fl_tally *)m->results[0].data;
    assert_int_equal(tally->clipped, UINT32_MAX - WIDTH * HEIGHT);
    pause_and_burst(m, 0);
    assert_int_equal(tally->clipped, 5 * WIDTH * HEIGHT - 1);
    assert_int_equal(m->clipped, BURST * WIDTH * HEIGHT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(figures_are_exact_in_every_hour_of_a_month, switch_on,
                                        switch_off),
        cmocka_unit_test_setup_teardown(figures_are_exact_after_a_month_without_a_frame, switch_on,
                                        switch_off),
        cmocka_unit_test_setup_teardown(the_count_of_clipped_pixels_survives_its_wrap, switch_on,
                                        switch_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

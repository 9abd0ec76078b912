/* The pipeline on the simulated device. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "streams/pool.h"
#include "tests/core/rig.h"
#include "tests/core/samples.h"
#include "tests/core/sim_device.h"

enum {
    FRAMES = 24,
    WIDTH = 50,
    HEIGHT = 40,
    BYTES = WIDTH * HEIGHT * 2,
};

/* Frames with changes of chain, shape and type, restarts and gaps among them. */
struct story {
    struct fl_settings *settings[4];
    struct rig_frame frames[FRAMES];
    uint32_t pixels[FRAMES][WIDTH * HEIGHT];
    struct rig_result expected[FRAMES];
};

static const struct fl_calibration uncalibrated;

static struct fl_settings *settings_for(const char *chain, struct fl_calibration calibration,
                                        enum fl_dtype output_type)
{
    struct fl_settings *settings = NULL;
    struct fl_error error;
    require(fl_settings_create(
                &settings,
                &(struct fl_recipe){.calibration = calibration, .output_type = output_type}, chain,
                0, &error),
            &error);
    return settings;
}

static void run_on_cpu(const struct rig_frame *frames, struct rig_result *results, int count)
{
    struct fl_device *cpu = NULL;
    struct fl_error error;
    require(fl_device_open_cpu(&cpu, 1, NULL, false, &error), &error);
    require(rig_run(cpu, (struct fl_pipeline_options){1, FL_SCHEDULE_SERIAL}, frames, results,
                    count, &error),
            &error);
    cpu->close(cpu);
}

static int write_story(void **state)
{
    struct story *story = *state = require_memory(sizeof *story);
    struct random random = {7};
    struct fl_calibration calibration =
        sample_calibration(&random, (struct fl_shape){WIDTH, HEIGHT});
    story->settings[0] = settings_for("offset | gain | defect | median | recursive | gaussian",
                                      calibration, FL_UINT16);
    story->settings[1] =
        settings_for("offset | gain | defect | median | recursive weight=0.5 | regulate k=9",
                     calibration, FL_UINT8);
    story->settings[2] = settings_for("recursive | median size=5 | gaussian sigma=2 | recursive",
                                      uncalibrated, FL_FLOAT32);
    story->settings[3] = settings_for("", uncalibrated, FL_UINT8);
    fl_calibration_release(&calibration);

    for (int i = 0; i < FRAMES; i++) {
        const int which = (int[]){0, 1, 0, 2, 2, 3, 2, 0}[i / 3];
        const struct fl_shape shape = {WIDTH, i / 3 == 4 ? 9 : HEIGHT};
        const enum fl_dtype dtype = i % 5 ? FL_UINT16 : FL_FLOAT32;
        sample_pixels(&random, TEXTURE_NOISE, dtype, shape, story->pixels[i]);
        story->frames[i] = (struct rig_frame){story->settings[which], shape,  dtype,
                                              story->pixels[i],       i == 7, i % 4 == 1};
    }
    run_on_cpu(story->frames, story->expected, FRAMES);
    return 0;
}

static int forget_story(void **state)
{
    struct story *story = *state;
    rig_free_results(story->expected, FRAMES);
    for (size_t i = 0; i < FL_COUNT(story->settings); i++)
        fl_settings_release(story->settings[i]);
    free(story);
    return 0;
}

/* Returns 1 if the results are right, 0 if they are not, or the pipeline's error. */
static int tell(const struct story *story, struct sim_options sim,
                struct fl_pipeline_options options, int count, int64_t *calls)
{
    struct fl_device *device = sim_device_open(sim);
    struct rig_result results[FRAMES];
    struct fl_error error = {""};
    int rc = rig_run(device, options, story->frames, results, count, &error);
    if (rc == 0)
        rc = rig_results_agree(story->expected, results, count, &error);
    else
        assert_true(strlen(error.text) > 0);

    assert_int_equal(sim_device_holdings(device), 0);
    assert_int_equal(device->pinned_bytes + device->device_bytes, 0);
    if (calls)
        *calls = sim_device_calls(device);
    rig_free_results(results, count);
    device->close(device);
    return rc;
}

static void every_legal_order_gives_the_results_of_one_slot(void **state)
{
    for (enum fl_schedule schedule = 0; schedule < FL_SCHEDULE_COUNT; schedule++)
        for (int slots = 1; slots <= 5; slots++)
            for (uint64_t seed = 0; seed < 4; seed++)
                assert_int_equal(tell(*state, (struct sim_options){seed},
                                      (struct fl_pipeline_options){slots, schedule, 2 * (int)seed},
                                      FRAMES, NULL),
                                 1);
}

static void each_wait_is_needed(void **state)
{
    for (enum fl_stream stream = FL_STREAM_COMPUTE; stream <= FL_STREAM_DOWNLOAD; stream++)
        for (enum fl_schedule schedule = FL_SCHEDULE_FRAMES; schedule <= FL_SCHEDULE_BANDS;
             schedule++)
            assert_int_not_equal(tell(*state,
                                      (struct sim_options){1, .ignored_waits = 1U << stream},
                                      (struct fl_pipeline_options){3, schedule}, FRAMES, NULL),
                                 1);
}

static void any_call_may_fail(void **state)
{
    const struct fl_pipeline_options options = {2, FL_SCHEDULE_BANDS, 2};
    int64_t calls;
    assert_int_equal(tell(*state, (struct sim_options){0}, options, 4, &calls), 1);

    int survived = 0, reported = 0;
    for (int64_t call = 1; call <= calls; call++) {
        const int rc = tell(*state, (struct sim_options){.failing_call = call}, options, 4, NULL);
        assert_true(rc == 1 || rc == -EIO || rc == -ENOMEM);
        ++*(rc == 1 ? &survived : &reported);
    }
    /* Only a block of device memory is asked for a second time. */
    assert_true(survived > 0 && reported > 10 * survived);
}

/* Uploads take 4000 ns, downloads 5024 with the tally, and kernels as long as `ns_per_row` says. */
static struct fl_timing time_frames(struct sim_options sim, struct fl_pipeline_options options,
                                    int count)
{
    static const uint16_t pixels[WIDTH * HEIGHT];
    struct fl_settings *settings = settings_for("", uncalibrated, FL_UINT16);
    struct rig_frame frames[FRAMES];
    struct rig_result results[FRAMES];
    for (int i = 0; i < count; i++)
        frames[i] = (struct rig_frame){settings, {WIDTH, HEIGHT}, FL_UINT16, pixels};

    struct fl_error error;
    struct fl_device *device = sim_device_open(sim);
    struct fl_timeline *timeline = NULL;
    require(rig_run(device, options, frames, results, count, &error), &error);
    require(fl_timeline_create(&timeline, &error), &error);
    /* The first use of a slot waits for its memory, and so is left out. */
    for (int i = options.slots; i < count; i++) {
        struct fl_frame_record record =
            fl_frame_record_make(&results[i].times, i * 1000000, i * 1000000 + 20000);
        record.input_bytes = record.output_bytes = BYTES;
        fl_timeline_add(timeline, &record, &results[i].times);
    }

    struct fl_timing timing;
    require(fl_timeline_summarize(timeline, &timing, &error), &error);
    fl_timeline_destroy(timeline);
    rig_free_results(results, count);
    device->close(device);
    fl_settings_release(settings);
    return timing;
}

static void serial_mode_has_no_overlap(void **state)
{
    const struct fl_timing timing =
        time_frames((struct sim_options){.ns_per_row = 25},
                    (struct fl_pipeline_options){4, FL_SCHEDULE_SERIAL}, 12);
    assert_true(timing.overlap == 0);
    assert_int_equal(timing.times[FL_WORK_UPLOAD].p50_ns, 4000);
    assert_int_equal(timing.times[FL_WORK_COMPUTE].max_ns, 1000);
    assert_int_equal(timing.times[FL_WORK_DOWNLOAD].p99_ns, 5024);
    assert_int_equal(timing.times[FL_TIME_LATENCY].p50_ns, 20000);
    assert_int_equal(timing.times[FL_TIME_WAITING].p50_ns, 20000 - 4000 - 1000 - 5024);
    assert_float_equal(timing.frames_per_s, 1000, 1e-6);
    assert_float_equal(timing.input_bytes_per_s, 1000.0 * BYTES, 1e-3);
}

/* Kernels of 20000 ns run back to back. With two slots, a frame's download starts with the next
 * frame's kernels, and the upload of the one after follows it: 5024 + 4000 ns of copies meet each
 * kernel. Of the ten that are counted, the first meets only an upload and the last a download. */
static void overlap_of_whole_frames_is_as_worked_out(void **state)
{
    const struct fl_timing timing =
        time_frames((struct sim_options){.ns_per_row = 500},
                    (struct fl_pipeline_options){2, FL_SCHEDULE_FRAMES}, 12);
    assert_float_equal(timing.overlap, 9 * (5024 + 4000) / (10 * 20000.0), 1e-6);
}

/* Four bands go up from 0 to 4000 ns, and their kernels run from 1000, 2000, 3000 and 4000 for
 * 250 ns each. The last of them meets the third band's download, which runs from 3250 to 4250. */
static void bands_overlap_within_one_frame(void **state)
{
    const struct fl_timing timing =
        time_frames((struct sim_options){.ns_per_row = 25},
                    (struct fl_pipeline_options){1, FL_SCHEDULE_BANDS, 4}, 5);
    assert_float_equal(timing.overlap, 1, 1e-6);
    assert_int_equal(timing.times[FL_TIME_WAITING].p50_ns, 20000 - (4250 + 1024 + 1000));
}

static enum fl_stream last_stream;

static int note_stream(struct fl_device *device, enum fl_stream stream, void *to, const void *from,
                       size_t bytes, struct fl_error *error)
{
    (void)device, (void)to, (void)from, (void)bytes, (void)error;
    last_stream = stream;
    return 0;
}

static void side_copies_queue_among_frames_only_in_a_crowd(void **state)
{
    static const uint16_t pixel;
    struct fl_settings *settings = settings_for("", uncalibrated, FL_FLOAT32);
    const struct rig_frame frame = {settings, {1, 1}, FL_UINT16, &pixel}, frames[] = {frame, frame};
    for (int count = 1; count <= 2; count++) {
        struct fl_error error;
        struct rig_result results[2];
        struct fl_device *device = sim_device_open((struct sim_options){1});
        require(rig_run(device, (struct fl_pipeline_options){2}, frames, results, count, &error),
                &error);

        struct fl_memory *memory;
        require(fl_memory_create(&memory, device, &error), &error);
        device->copy = note_stream;
        char byte = 0;
        const void *block = memory->take(memory, &byte, 1);
        assert_int_equal(last_stream, count == 1 ? FL_STREAM_SIDE : FL_STREAM_UPLOAD);
        require(fl_memory_read(memory, &byte, block, 1, &error), &error);
        assert_int_equal(last_stream, count == 1 ? FL_STREAM_SIDE : FL_STREAM_DOWNLOAD);

        fl_memory_destroy(memory);
        rig_free_results(results, count);
        device->close(device);
    }
    fl_settings_release(settings);
}

static void a_long_crowd_of_small_frames_is_timed_in_runs(void **state)
{
    enum {
        CROWD = 1100
    };
    static uint16_t pixels[CROWD];
    static struct rig_frame frames[CROWD];
    static struct rig_result expected[CROWD], results[CROWD];
    struct fl_settings *settings = settings_for("recursive", uncalibrated, FL_FLOAT32);
    for (int i = 0; i < CROWD; i++) {
        pixels[i] = i;
        frames[i] = (struct rig_frame){settings, {1, 1}, FL_UINT16, &pixels[i]};
    }
    run_on_cpu(frames, expected, CROWD);

    struct fl_error error;
    struct fl_device *device = sim_device_open((struct sim_options){3});
    require(rig_run(device, (struct fl_pipeline_options){3, FL_SCHEDULE_FRAMES}, frames, results,
                    CROWD, &error),
            &error);
    assert_true(rig_results_agree(expected, results, CROWD, &error));
    for (int i = 0; i < CROWD; i++) {
        const bool timed = i < 544 || (i >= 1024 && i < 1056);
        const struct fl_frame_record record = fl_frame_record_make(&results[i].times, 0, 90000);
        assert_int_equal(record.time_ns[FL_WORK_UPLOAD], timed ? 2 : -1);
        assert_int_equal(record.time_ns[FL_TIME_WAITING] >= 0, timed);
        assert_int_equal(record.time_ns[FL_TIME_LATENCY], 90000);
    }
    rig_free_results(expected, CROWD);
    rig_free_results(results, CROWD);
    device->close(device);
    fl_settings_release(settings);
}

static int copy_calls;

/* Backwards, since their order is not to matter. */
static int copy_all(struct fl_device *device, enum fl_stream stream, const struct fl_copies *copies,
                    struct fl_error *error)
{
    copy_calls++;
    for (int i = copies->count - 1; i >= 0; i--)
        FL_TRY(
            device->copy(device, stream, copies->to[i], copies->from[i], copies->bytes[i], error));
    return 0;
}

/* Three sources, of which one is replaced, with a restart, gaps, and changes of chain. All frames
 * but the 17th are waiting. */
static struct story *write_crowded_story(const struct story *plain)
{
    struct story *story = require_memory(sizeof *story);
    for (int i = 0; i < FRAMES; i++)
        story->frames[i] = (struct rig_frame){
            plain->settings[i / 11], {WIDTH, HEIGHT},    FL_UINT16,        plain->pixels[i],
            .restart = i == 6,       .lost = i % 4 == 1, .history = i % 3, .forgets = i == 14};
    run_on_cpu(story->frames, story->expected, FRAMES);
    for (int i = 0; i < FRAMES; i++)
        story->frames[i].waiting = i != 16;
    return story;
}

static void batches_give_the_results_of_single_frames(void **state)
{
    struct story *story = write_crowded_story(*state);
    for (enum fl_schedule schedule = 0; schedule < FL_SCHEDULE_COUNT; schedule++)
        for (int slots = 1; slots <= 3; slots++)
            assert_int_equal(tell(story, (struct sim_options){schedule + slots},
                                  (struct fl_pipeline_options){slots, schedule}, FRAMES, NULL),
                             1);
    for (enum fl_stream stream = FL_STREAM_COMPUTE; stream <= FL_STREAM_DOWNLOAD; stream++)
        assert_int_not_equal(tell(story, (struct sim_options){1, .ignored_waits = 1U << stream},
                                  (struct fl_pipeline_options){3}, FRAMES, NULL),
                             1);

    /* The batches start at frames 0, 8, 11, 14, 16 and 22. */
    struct fl_error error;
    struct rig_result results[FRAMES];
    struct fl_device *device = sim_device_open((struct sim_options){5});
    device->copy_all = copy_all;
    require(
        rig_run(device, (struct fl_pipeline_options){3}, story->frames, results, FRAMES, &error),
        &error);
    assert_true(rig_results_agree(story->expected, results, FRAMES, &error));
    assert_int_equal(copy_calls, 2 * 6);
    rig_free_results(results, FRAMES);
    device->close(device);
    forget_story((void **)&story);
}

static void modes_in_turn_share_batches(void **state)
{
    const struct story *plain = *state;
    struct fl_settings *other = settings_for("recursive | flip | median", uncalibrated, FL_UINT16);
    struct rig_frame frames[FRAMES];
    struct rig_result expected[FRAMES], results[FRAMES];
    for (int i = 0; i < FRAMES; i++)
        frames[i] = i % 2 ? (struct rig_frame){other,
                                               {HEIGHT, WIDTH},
                                               FL_UINT16,
                                               plain->pixels[i],
                                               .history = 1}
                          : (struct rig_frame){
                                plain->settings[0], {WIDTH, HEIGHT}, FL_UINT16, plain->pixels[i]};
    run_on_cpu(frames, expected, FRAMES);
    for (int i = 0; i < FRAMES; i++)
        frames[i].waiting = true;

    for (uint64_t seed = 0; seed < 4; seed++) {
        struct fl_error error;
        struct fl_device *device = sim_device_open((struct sim_options){seed});
        device->copy_all = copy_all;
        copy_calls = 0;
        require(rig_run(device, (struct fl_pipeline_options){3}, frames, results, FRAMES, &error),
                &error);
        assert_true(rig_results_agree(expected, results, FRAMES, &error));
        assert_int_equal(copy_calls, 2 * FRAMES / FL_MAX_BATCH);
        rig_free_results(results, FRAMES);
        device->close(device);
    }
    rig_free_results(expected, FRAMES);
    fl_settings_release(other);
}

static void any_call_of_a_batch_may_fail(void **state)
{
    struct story *story = write_crowded_story(*state);
    const struct fl_pipeline_options options = {1};
    int64_t calls;
    assert_int_equal(tell(story, (struct sim_options){0}, options, 3, &calls), 1);
    for (int64_t call = 1; call <= calls; call++) {
        const int rc = tell(story, (struct sim_options){.failing_call = call}, options, 3, NULL);
        assert_true(rc == 1 || rc == -EIO || rc == -ENOMEM);
    }
    forget_story((void **)&story);
}

static void a_batch_shares_its_times_and_a_lone_frame_has_its_own(void **state)
{
    static const uint16_t pixels[WIDTH * HEIGHT];
    struct fl_settings *settings = settings_for("gaussian", uncalibrated, FL_UINT16);
    struct rig_frame frames[4];
    struct rig_result results[4];
    for (int i = 0; i < 4; i++)
        frames[i] =
            (struct rig_frame){settings, {WIDTH, HEIGHT}, FL_UINT16, pixels, .waiting = i > 1};

    struct fl_error error;
    struct fl_device *device = sim_device_open((struct sim_options){.ns_per_row = 25});
    require(rig_run(device, (struct fl_pipeline_options){2}, frames, results, 4, &error), &error);
    for (int i = 0; i < 4; i++) {
        const struct fl_span *spans = results[i].times.spans;
        assert_int_equal(spans[FL_WORK_UPLOAD].end_ns - spans[FL_WORK_UPLOAD].start_ns, 4000);
        assert_int_equal(spans[FL_WORK_DOWNLOAD].end_ns - spans[FL_WORK_DOWNLOAD].start_ns, 5024);
    }
    assert_int_equal(results[1].times.spans[FL_WORK_COMPUTE].start_ns,
                     results[3].times.spans[FL_WORK_UPLOAD].end_ns);
    assert_int_equal(results[0].times.spans[FL_WORK_COMPUTE].start_ns,
                     results[0].times.spans[FL_WORK_UPLOAD].end_ns);
    rig_free_results(results, 4);
    device->close(device);
    fl_settings_release(settings);
}

static void a_pool_has_more_buffers_while_they_are_small_and_pins_each_size_once(void **state)
{
    struct fl_error error;
    struct fl_pool *pool;
    struct fl_device *device = sim_device_open((struct sim_options){0});
    require(fl_pool_create(&pool, device, 2, 2, FL_PRIVATE, &error), &error);
    int64_t calls = 0;
    for (int round = 0; round < 12; round++) {
        const int scale = round % 2 ? 1 : 4;
        struct fl_buffer *buffers[9];
        int taken = 0;
        fl_pool_scale(pool, scale);
        while (fl_pool_take(pool, (1 << 20) / scale, 0, &buffers[taken], &error) == 0)
            assert_true(buffers[taken++]->size >= (size_t)(1 << 20) / scale);
        assert_int_equal(taken, 2 * scale);
        assert_true(fl_pool_is_exhausted(pool));
        /* Two of the eight have grown. */
        assert_int_equal(device->pinned_bytes, round ? (2 << 20) + (6 << 18) : 2 << 20);
        for (int i = 0; i < taken; i++)
            fl_buffer_release(buffers[(i + round) % taken]);
        assert_false(fl_pool_is_exhausted(pool));
        if (round == 1)
            calls = sim_device_calls(device);
    }
    assert_int_equal(sim_device_calls(device), calls);
    fl_pool_destroy(pool);
    device->close(device);
}

/* A frame of 100 through `before`, then one of 200 through `after`. */
static float second_result(const char *before, const char *after, bool restart)
{
    static const uint8_t pixels[] = {100, 200};
    struct rig_frame frames[2];
    struct rig_result results[2];
    for (int i = 0; i < 2; i++)
        frames[i] = (struct rig_frame){settings_for(i ? after : before, uncalibrated, FL_FLOAT32),
                                       {1, 1},
                                       FL_UINT8,
                                       &pixels[i],
                                       restart};
    run_on_cpu(frames, results, 2);

    const float result = *(const float *)results[1].pixels;
    rig_free_results(results, 2);
    fl_settings_release(frames[0].settings);
    fl_settings_release(frames[1].settings);
    return result;
}

static void state_survives_all_but_a_change_upstream(void **state)
{
    assert_true(second_result("recursive", "recursive weight=0.5", false) == 150);
    assert_true(second_result("recursive", "recursive | median", false) == 125);
    assert_true(second_result("median | recursive", "median | regulate k=3 | recursive", false) ==
                125);
    assert_true(second_result("median | recursive", "median size=5 | recursive", false) == 200);
    assert_true(second_result("recursive", "median | recursive", false) == 200);
    assert_true(second_result("recursive", "recursive", true) == 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_legal_order_gives_the_results_of_one_slot),
        cmocka_unit_test(each_wait_is_needed),
        cmocka_unit_test(any_call_may_fail),
        cmocka_unit_test(serial_mode_has_no_overlap),
        cmocka_unit_test(overlap_of_whole_frames_is_as_worked_out),
        cmocka_unit_test(bands_overlap_within_one_frame),
        cmocka_unit_test(side_copies_queue_among_frames_only_in_a_crowd),
        cmocka_unit_test(a_long_crowd_of_small_frames_is_timed_in_runs),
        cmocka_unit_test(batches_give_the_results_of_single_frames),
        cmocka_unit_test(modes_in_turn_share_batches),
        cmocka_unit_test(any_call_of_a_batch_may_fail),
        cmocka_unit_test(a_batch_shares_its_times_and_a_lone_frame_has_its_own),
        cmocka_unit_test(a_pool_has_more_buffers_while_they_are_small_and_pins_each_size_once),
        cmocka_unit_test(state_survives_all_but_a_change_upstream),
    };
    return cmocka_run_group_tests(tests, write_story, forget_story);
}

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/core/bench.h"

enum {
    MAX_SAMPLES = 1 << 16,
    COPIED_FRAMES = 16 * ROTATION,
    BATCH = 16, /* frames between two looks at the clock */
};

struct samples {
    int count;
    double us[MAX_SAMPLES];
};

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double percentile(struct samples *samples, int percent)
{
    qsort(samples->us, samples->count, sizeof *samples->us, ascending);
    return samples->us[FL_DIVIDE_UP(samples->count * percent, 100) - 1];
}

static bool goes_on(const struct core_bench *bench, int64_t start_ns)
{
    return (double)(fl_now_ns() - start_ns) < bench->seconds * FL_NS_PER_S;
}

static bool wants_more(const struct core_bench *bench, const struct samples *samples,
                       int64_t start_ns)
{
    return samples->count < 3 || (goes_on(bench, start_ns) && samples->count < MAX_SAMPLES);
}

static void pace(const struct core_bench *bench, int64_t start_ns, int64_t frame)
{
    if (bench->rate == 0)
        return;
    const int64_t due_ns = start_ns + (int64_t)((double)frame * FL_NS_PER_S / bench->rate);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                    &(struct timespec){due_ns / FL_NS_PER_S, due_ns % FL_NS_PER_S}, NULL);
}

/* The device's side of the frames in rotation, driven without the pipeline. */
struct bare {
    struct core_bench *bench;
    struct fl_device *device;
    char *inputs[ROTATION], *outputs[ROTATION];
    struct fl_event *start, *end;
    struct fl_history history;
};

static struct bare make_bare(struct core_bench *bench)
{
    struct bare bare = {bench, bench->device};
    for (int i = 0; i < ROTATION; i++) {
        bare.inputs[i] =
            bench->memory->take(bench->memory, bench->frames[i].data, bench->frame_bytes);
        bare.outputs[i] = bench->memory->take(bench->memory, NULL, fl_result_bytes(bench->plan));
        if (!bare.inputs[i] || !bare.outputs[i])
            MUST(fl_fail(&bench->error, -1, "no device memory"));
    }
    if (!fl_history_fit(&bare.history, bench->plan->program, true, &(struct fl_leftovers){0}))
        MUST(fl_fail(&bench->error, -1, "no device memory"));
    MUST(bare.device->create_event(bare.device, FL_EVENT_TIMED, &bare.start, &bench->error));
    MUST(bare.device->create_event(bare.device, FL_EVENT_TIMED, &bare.end, &bench->error));
    return bare;
}

static void copy(struct bare *bare, enum fl_stream stream, void *to, const void *from, size_t bytes)
{
    struct core_bench *bench = bare->bench;
    MUST(bare->device->copy(bare->device, stream, to, from, bytes, &bench->error));
}

static void await(struct bare *bare, enum fl_stream stream)
{
    struct core_bench *bench = bare->bench;
    MUST(bare->device->record(bare->device, stream, bare->end, &bench->error));
    MUST(bare->device->synchronize(bare->device, bare->end, true, &bench->error));
}

static void start_timing(struct bare *bare)
{
    struct core_bench *bench = bare->bench;
    MUST(bare->device->record(bare->device, FL_STREAM_COMPUTE, bare->start, &bench->error));
}

/* Waits for the work since then. */
static double timed_us(struct bare *bare)
{
    struct core_bench *bench = bare->bench;
    int64_t ns;
    await(bare, FL_STREAM_COMPUTE);
    MUST(bare->device->elapsed(bare->device, bare->start, bare->end, &ns, &bench->error));
    return (double)ns / 1e3;
}

static void compute(struct bare *bare, int frame)
{
    struct core_bench *bench = bare->bench;
    struct fl_program *program = bench->plan->program;
    char *output = bare->outputs[frame % ROTATION];
    const struct fl_frame_io io = {bare->inputs[frame % ROTATION], &bare->history, 0,
                                   output + FL_RESULT_OFFSET, (struct fl_tally *)output};
    for (int i = 0; i < program->step_count; i++) {
        struct fl_job job;
        if (fl_program_job(program, i, &io, 0, program->steps[i].rows, &job))
            MUST(bare->device->launch(bare->device, FL_STREAM_COMPUTE, &job, &bench->error));
    }
    fl_history_advance(&bare->history, program);
}

static void download(struct bare *bare, int frame)
{
    copy(bare, FL_STREAM_COMPUTE, bare->bench->results[frame % ROTATION].data,
         bare->outputs[frame % ROTATION] + FL_RESULT_OFFSET,
         fl_result_pixel_bytes(bare->bench->plan));
    await(bare, FL_STREAM_COMPUTE);
}

/* Also warms everything up. */
static void check_kernels(struct bare *bare)
{
    for (int frame = 0; frame < CHECKED; frame++)
        compute(bare, frame);
    download(bare, CHECKED - 1);
    check_result(bare->bench, bare->bench->results[(CHECKED - 1) % ROTATION].data);
}

/* Up into one set of blocks and down from another, with nothing between the copies. The two
 * directions stay within a few batches of each other, and neither ever runs dry. */
void measure_copies(struct core_bench *bench)
{
    struct bare bare = make_bare(bench);
    struct fl_device *device = bench->device;
    struct fl_event *marks[2][2];
    for (int i = 0; i < 4; i++)
        MUST(device->create_event(device, 0, &marks[i / 2][i % 2], &bench->error));
    for (int i = 0; i < ROTATION; i++)
        copy(&bare, FL_STREAM_COMPUTE, bare.outputs[i], bare.inputs[i], bench->frame_bytes);
    await(&bare, FL_STREAM_COMPUTE);

    int batches = 0;
    const int64_t start_ns = fl_now_ns();
    for (; batches < 2 || goes_on(bench, start_ns); batches++) {
        for (int i = 0; i < BATCH; i++) {
            copy(&bare, FL_STREAM_UPLOAD, bare.inputs[i % ROTATION],
                 bench->frames[i % ROTATION].data, bench->frame_bytes);
            copy(&bare, FL_STREAM_DOWNLOAD, bench->results[i % ROTATION].data,
                 bare.outputs[i % ROTATION], bench->frame_bytes);
        }
        for (int down = 0; down < 2; down++)
            MUST(device->record(device, down ? FL_STREAM_DOWNLOAD : FL_STREAM_UPLOAD,
                                marks[batches % 2][down], &bench->error));
        for (int down = 0; batches && down < 2; down++)
            MUST(device->synchronize(device, marks[!(batches % 2)][down], true, &bench->error));
    }
    await(&bare, FL_STREAM_UPLOAD);
    await(&bare, FL_STREAM_DOWNLOAD);
    const double seconds = (double)(fl_now_ns() - start_ns) / FL_NS_PER_S;

    if (memcmp(bench->results[1].data, bench->frames[1].data, bench->frame_bytes) != 0)
        MUST(fl_fail(&bench->error, -1, "a frame came back changed"));
    printf("{\"frames_per_s\": %.1f}\n", batches * BATCH / seconds);
}

/* A copy on the device of far more than its cache holds. Bytes read and written both count. */
void measure_memory(struct core_bench *bench)
{
    static struct samples samples;
    struct bare bare = make_bare(bench);
    const size_t bytes = COPIED_FRAMES * bench->frame_bytes;
    char *from = bench->memory->take(bench->memory, NULL, bytes);
    char *to = bench->memory->take(bench->memory, NULL, bytes);
    if (!from || !to)
        MUST(fl_fail(&bench->error, -1, "no device memory"));
    for (int i = 0; i < COPIED_FRAMES; i++)
        copy(&bare, FL_STREAM_COMPUTE, from + i * bench->frame_bytes, bare.inputs[i % ROTATION],
             bench->frame_bytes);

    for (const int64_t start_ns = fl_now_ns(); wants_more(bench, &samples, start_ns);) {
        copy(&bare, FL_STREAM_COMPUTE, to, from, bytes);
        start_timing(&bare);
        copy(&bare, FL_STREAM_COMPUTE, to, from, bytes);
        samples.us[samples.count++] = timed_us(&bare);
    }

    copy(&bare, FL_STREAM_COMPUTE, bench->results[0].data, to + bytes - bench->frame_bytes,
         bench->frame_bytes);
    await(&bare, FL_STREAM_COMPUTE);
    if (memcmp(bench->results[0].data, bench->frames[ROTATION - 1].data, bench->frame_bytes) != 0)
        MUST(fl_fail(&bench->error, -1, "a frame came back changed"));
    printf("{\"bytes_per_s\": %.0f}\n", 2e6 * (double)bytes / percentile(&samples, 50));
}

void measure_kernels(struct core_bench *bench)
{
    static struct samples samples;
    struct bare bare = make_bare(bench);
    check_kernels(&bare);
    if (bench->wait) {
        puts("ready");
        fflush(stdout);
        getchar();
    }

    const int batch = bench->cuda ? BATCH : ROTATION;
    for (const int64_t start_ns = fl_now_ns(); wants_more(bench, &samples, start_ns);) {
        /* One frame ahead of the clock, so that the GPU does not wait for the first launch. */
        compute(&bare, ROTATION - 1);
        start_timing(&bare);
        for (int frame = 0; frame < batch; frame++)
            compute(&bare, frame);
        samples.us[samples.count++] = timed_us(&bare) / batch;
    }
    printf("{\"kernel_us\": %.2f}\n", percentile(&samples, 50));
}

void measure_round_trip(struct core_bench *bench)
{
    static struct samples samples;
    struct bare bare = make_bare(bench);
    check_kernels(&bare);

    const int64_t start_ns = fl_now_ns();
    for (int frame = 0; frame < 3 || (goes_on(bench, start_ns) && frame < MAX_SAMPLES); frame++) {
        pace(bench, start_ns, frame);
        const int64_t sent_ns = fl_now_ns();
        copy(&bare, FL_STREAM_COMPUTE, bare.inputs[frame % ROTATION],
             bench->frames[frame % ROTATION].data, bench->frame_bytes);
        compute(&bare, frame);
        download(&bare, frame);
        samples.us[samples.count++] = (double)(fl_now_ns() - sent_ns) / 1e3;
    }
    printf("{\"p50_us\": %.1f, \"p99_us\": %.1f}\n", percentile(&samples, 50),
           percentile(&samples, 99));
}

/* Runs the first CHECKED frames or, given a timeline, frames for the set time. Paced frames go one
 * at a time. Returns their number. */
static int64_t stream_frames(struct core_bench *bench, struct fl_pipeline *pipeline,
                             struct fl_timeline *timeline)
{
    const int slots = bench->rate > 0 ? 1 : bench->options.slots;
    struct fl_task tasks[FL_MAX_SLOTS];
    int64_t sent_ns[FL_MAX_SLOTS], submitted = 0, finished = 0;
    const int64_t start_ns = fl_now_ns();

    for (;;) {
        const bool more = submitted < CHECKED || (timeline && goes_on(bench, start_ns));
        if (more && submitted - finished < slots) {
            const struct fl_buffer *frame = &bench->frames[submitted % ROTATION];
            const int slot = (int)(submitted % slots);
            pace(bench, start_ns, submitted++);
            tasks[slot] = (struct fl_task){bench->plan, frame->data, frame->view,
                                           &bench->results[slot], .more_waiting = bench->rate == 0};
            sent_ns[slot] = fl_now_ns();
            MUST(fl_pipeline_submit(pipeline, &tasks[slot], &bench->error));
        } else if (finished < submitted) {
            const int slot = (int)(finished++ % slots);
            MUST(fl_pipeline_finish(pipeline, &tasks[slot], &bench->error));
            const struct fl_frame_record record =
                fl_frame_record_make(&tasks[slot].times, sent_ns[slot], fl_now_ns());
            if (timeline)
                fl_timeline_add(timeline, &record, &tasks[slot].times);
            else if (finished == CHECKED)
                check_result(bench, bench->results[slot].data + FL_RESULT_OFFSET);
        } else {
            return finished;
        }
    }
}

void measure_pipeline(struct core_bench *bench)
{
    struct fl_pipeline *pipeline = NULL;
    struct fl_timeline *timeline = NULL;
    MUST(
        fl_pipeline_create(&pipeline, bench->device, bench->memory, bench->options, &bench->error));
    MUST(fl_timeline_create(&timeline, &bench->error));
    stream_frames(bench, pipeline, NULL);

    const int64_t start_ns = fl_now_ns();
    const double frames = (double)stream_frames(bench, pipeline, timeline);
    printf("{\"frames_per_s\": %.1f", frames * FL_NS_PER_S / (double)(fl_now_ns() - start_ns));

    struct fl_timing timing;
    MUST(fl_timeline_summarize(timeline, &timing, &bench->error));
    if (bench->cuda && !isnan(timing.overlap))
        printf(", \"overlap\": %.3f", timing.overlap);
    else
        printf(", \"overlap\": null");
    for (int kind = 0; kind < FL_TIME_KINDS; kind++)
        printf(", \"%s\": %.1f", fl_time_names[kind], (double)timing.times[kind].p50_ns / 1e3);
    printf("}\n");
}

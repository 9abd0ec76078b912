/** reference: figures Timing
 * These are the members of the reply to `timing`. They cover a *window*: the frames that finished
 * within 10 s before the newest one. It has at most 4096 frames, fewer if they ran in bands, and
 * none from before the last reset. When frames stop coming the figures stay, and `fluorod-ctl`
 * marks them as stalled.
 *
 * | Figure | Meaning |
 * |---|---|
 * | `frames` | how many the window holds |
 * | `window_s` | from the finish of the oldest to that of the newest |
 * | `age_s` | since the newest finished |
 * | `modes` | the frames by the schedule that they ran in |
 * | `frames_per_s` | (`frames` - 1) / `window_s` |
 * | `upload_gb_per_s` | the input pixels of those frames over the same time, in 10^9 bytes a second. They count at their plain size, even if they come compressed or in device memory |
 * | `download_gb_per_s` | the same for their results, with the images of taps |
 * | `upload_us`, `download_us` | the copy to the device, and the copy back |
 * | `compute_us` | from the start of the frame's first kernel to the end of its last |
 * | `latency_us` | from when the daemon has read the whole message or ring descriptor until the result is ready for the outputs |
 * | `waiting_us` | the part of the latency in which no copy or kernel ran for this frame |
 * | `overlap` | the share of kernel time during which a copy was also running |
 * | `note` | the likely reason for an overlap that is null or below 0.5; otherwise null |
 * | `bottleneck` | see [the bottleneck](#the-bottleneck) |
 * | `passes` | see below |
 *
 * The rates include idle time, so they are not the speed of a copy. With fewer than two frames they
 * are null.
 *
 * ### Times
 *
 * Each time has `p50`, `p99` and `max`, in microseconds, or is null if no frame had it. Percentiles
 * are by nearest rank, so with fewer than 100 frames `p99` is the maximum. Each result also has its
 * own five times in its header's `timing`.
 *
 * On a GPU, upload, compute and download come from CUDA events, and start after the wait for the
 * step before. For a frame in bands they are sums over its bands, which overlap, so they can add up
 * to more than the latency. A frame in the mapped schedule has no upload or download, and its
 * compute includes the way over the link.
 *
 * Timing a frame on a GPU idles the link for several microseconds. So once 512 frames of up to
 * 20 MiB have come with no pause between them, only about 32 of every 512 are *timed*. The others
 * have only their latency. For the same reason, a band's work is taken to start when the step
 * before it, and the same work of the band before, have ended. Only the first band's upload and
 * kernels have a measured start, unless `passes` is on.
 *
 * Latency is on the host's clock. It leaves out the network, ZeroMQ's queues, and the wait for a
 * reader to take this result. To measure from end to end, send `time_ns` and compare on receipt.
 *
 * Waiting includes the copy into pinned memory, `--reorder`, the wait for a slot or for earlier
 * frames, and the waking of threads. If it is most of the latency, frames come faster than the
 * device or a `push` reader takes them.
 *
 * ### Overlap
 *
 * Here both kernels run wholly beside a copy, so the overlap is 1:
 *
 * ```text
 * upload    |--- 1 ---|--- 2 ---|
 * compute             |- 1 -|   |- 2 -|
 * download                  |--- 1 ---|--- 2 ---|
 * ```
 *
 * It is below 1 when the kernels take longer than the copies. It is 0 in the serial schedule, with
 * one slot, and when frames come too slowly to meet, which at a detector's own rate is no fault. It
 * is null on the CPU and in the mapped schedule, which copy nothing.
 *
 * ### By pass
 *
 * `fluorod-ctl timing --passes on` also times each kernel launch of the frames to come. It is off
 * at start, since it costs an event after every launch, and keeps a launch from starting while the
 * last one ends. `passes` is null while off, and otherwise a list in the order of launch. It starts
 * afresh with a reset, and when the settings or the shape change.
 *
 * | Member | Meaning |
 * |---|---|
 * | `stages` | the names of those that share the launch; none if it only converts to the output type |
 * | `kernel` | `pass` for fused stages, or else the name of a kernel that a stage has to itself |
 * | `frames` | how many it covers: the last 256 at most |
 * | `compute_us` | as above, for this launch |
 */
#include "daemon/monitor/timing.h"

#include <math.h>
#include <stdlib.h>

#include "daemon/json.h"
#include "daemon/output/port.h"
#include "daemon/pipeline/passes.h"

#define FRESH_NS (500 * FL_NS_PER_MS)

static double rounded(double value, double steps_per_unit)
{
    return round(value * steps_per_unit) / steps_per_unit;
}

static double microseconds(int64_t ns)
{
    return rounded((double)ns / 1e3, 10);
}

static json_t *percentiles_json(const struct fl_percentiles *times)
{
    if (times->count == 0)
        return json_null();
    return json_pack("{sf sf sf}", "p50", microseconds(times->p50_ns), "p99",
                     microseconds(times->p99_ns), "max", microseconds(times->max_ns));
}

static json_t *pass_json(const struct fl_pass_times *pass, const struct fl_chain *chain)
{
    json_t *stages = json_array();
    for (int link = 0; link < chain->count; link++)
        if (pass->links >> link & 1)
            json_array_append_new(stages, json_string(chain->links[link].name));
    return json_pack("{so ss si so}", "stages", stages, "kernel", pass->kernel, "frames",
                     pass->times.count, "compute_us", percentiles_json(&pass->times));
}

static json_t *passes_json(const struct fl_frame_path *path, const struct fl_settings *settings)
{
    if (!fl_passes_are_timed(path->passes))
        return json_null();
    json_t *passes = json_array();
    struct fl_pass_times pass;
    struct fl_settings *timed = fl_passes_settings(path->passes, settings->generation);
    for (int step = 0; timed && fl_passes_read(path->passes, timed, step, &pass); step++)
        json_array_append_new(passes, pass_json(&pass, &timed->recipe.chain));
    fl_settings_release(timed);
    return passes;
}

static const char *overlap_note(const struct fl_frame_path *path, const struct fl_timing *timing)
{
    if (path->device->shares_memory)
        return "the CPU back end has no copies that could overlap";
    if (timing->frames == 0)
        return "no frame has been timed yet";
    if (timing->schedules[FL_SCHEDULE_MAPPED] == timing->frames)
        return "in the mapped schedule the kernels work on host memory, and nothing is copied";
    if (timing->schedules[FL_SCHEDULE_SERIAL])
        return "the serial schedule overlaps nothing";
    if (path->config->slots == 1 && timing->schedules[FL_SCHEDULE_FRAMES] == timing->frames)
        return "with one slot, frames cannot meet";
    if (timing->overlap < 0.5)
        return "frames come too slowly to meet on the device, which has time to spare";
    return NULL;
}

static void find_busiest_input(struct fl_evidence *evidence, const struct fl_timing_state *state)
{
    const struct fl_endpoints *inputs = &state->path->config->inputs;
    const struct fl_shares *shares = &evidence->shares;
    int busiest = shares->input;
    for (int i = 0; i < inputs->count; i++) {
        const double ns = fl_utilization_reading_ns(&state->utilization, i);
        const double reading = FL_MIN(ns * shares->frames_per_s / FL_NS_PER_S, 1);
        if (reading > FL_MAX(evidence->reading, shares->receiving))
            busiest = i;
        evidence->reading = FL_MAX(evidence->reading, reading);
    }
    evidence->input = busiest < inputs->count ? inputs->each[busiest].text : "the ring";
}

static void find_slowest_output(struct fl_evidence *evidence, const struct fl_timing_state *state)
{
    const struct fl_frame_path *path = state->path;
    /* Less than this does not explain the time spent sending, even among several that take turns.
     */
    double most = evidence->shares.sending / (4 * FL_MAX(path->config->outputs.count, 1));
    for (int i = 0; i < path->config->outputs.count; i++) {
        const double waiting = fl_utilization_waiting(&state->utilization, i);
        if (waiting > most) {
            most = waiting;
            evidence->output = path->ports[i].socket.endpoint->text;
            evidence->no_reader = path->ports[i].socket.peers == 0;
        }
    }
}

static struct fl_bottleneck find_bottleneck(struct fl_timing_state *state,
                                            const struct fl_shares *shares)
{
    const struct fl_frame_path *path = state->path;
    struct fl_evidence evidence = {*shares, !path->device->shares_memory, path->config->slots};
    fl_utilization_sample(&state->utilization, path);
    find_busiest_input(&evidence, state);
    find_slowest_output(&evidence, state);
    return fl_bottleneck_find(&evidence);
}

const struct fl_bottleneck *fl_timing_bottleneck(struct fl_timing_state *state)
{
    struct fl_excerpt *excerpt;
    if (fl_now_ns() - state->found_ns > FRESH_NS &&
        fl_timeline_read(state->path->timeline, FL_TIMELINE_FRAMES, false, &excerpt, NULL) == 0) {
        struct fl_shares shares;
        state->found_ns = excerpt->now_ns;
        state->flowing = fl_shares_measure(&shares, excerpt) && !shares.stale;
        if (state->flowing)
            state->bottleneck = find_bottleneck(state, &shares);
        free(excerpt);
    }
    return state->flowing ? &state->bottleneck : NULL;
}

static json_t *bottleneck_json(struct fl_timing_state *state, const struct fl_excerpt *excerpt)
{
    struct fl_shares shares;
    if (!fl_shares_measure(&shares, excerpt))
        return json_null();
    const struct fl_bottleneck found = find_bottleneck(state, &shares);
    json_t *busy = json_object();
    for (int kind = FL_BOTTLENECK_SENDER + 1; kind < FL_BOTTLENECK_KINDS; kind++)
        json_object_set_new(busy, fl_bottleneck_names[kind],
                            fl_json_number(rounded(found.busy[kind], 1e3)));
    return json_pack("{ss ss ss so sf}", "name", fl_bottleneck_names[found.kind], "sentence",
                     found.sentence.text, "advice", found.advice, "busy", busy, "starved",
                     rounded(shares.starved, 1e3));
}

json_t *fl_timing_json(struct fl_timing_state *state, const struct fl_settings *settings)
{
    const struct fl_frame_path *path = state->path;
    struct fl_excerpt *excerpt;
    if (fl_timeline_read(path->timeline, FL_TIMELINE_FRAMES, false, &excerpt, NULL) != 0)
        return NULL;
    json_t *bottleneck = bottleneck_json(state, excerpt);
    const struct fl_timing timing = fl_excerpt_summarize(excerpt);
    free(excerpt);

    json_t *schedules = json_object();
    for (int schedule = FL_SCHEDULE_AUTO + 1; schedule < FL_SCHEDULE_COUNT; schedule++)
        json_object_set_new(schedules, fl_schedule_names[schedule],
                            json_integer(timing.schedules[schedule]));
    const char *note = overlap_note(path, &timing);
    const double age_s =
        timing.frames ? (double)(fl_now_ns() - timing.newest_ns) / FL_NS_PER_S : NAN;

    const struct fl_json_member members[] = {
        {"frames", json_integer(timing.frames)},
        {"window_s", json_real(rounded(timing.window_s, 1e6))},
        {"age_s", fl_json_number(rounded(age_s, 1e3))},
        {"frames_per_s", fl_json_number(rounded(timing.frames_per_s, 100))},
        {"upload_gb_per_s", fl_json_number(rounded(timing.input_bytes_per_s / 1e9, 1e6))},
        {"download_gb_per_s", fl_json_number(rounded(timing.output_bytes_per_s / 1e9, 1e6))},
        {"modes", schedules},
        {"passes", passes_json(path, settings)},
        {"overlap",
         fl_json_number(path->device->shares_memory ? NAN : rounded(timing.overlap, 1e4))},
        {"bottleneck", bottleneck},
        {"note", note ? json_string(note) : json_null()},
    };
    json_t *reply = fl_json_object(members, FL_COUNT(members));
    for (int kind = 0; kind < FL_TIME_KINDS; kind++)
        json_object_set_new(reply, fl_time_names[kind], percentiles_json(&timing.times[kind]));
    return reply;
}

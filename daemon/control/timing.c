#include <math.h>
#include <stdlib.h>

#include "daemon/control/bottleneck.h"
#include "daemon/control/commands.h"
#include "daemon/control/control.h"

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

static json_t *passes_json(const struct fl_daemon *daemon)
{
    if (!fl_passes_are_timed(daemon->passes))
        return json_null();
    json_t *passes = json_array();
    const struct fl_settings *settings = daemon->settings;
    struct fl_pass_times pass;
    for (int step = 0; fl_passes_read(daemon->passes, settings->generation, step, &pass); step++)
        json_array_append_new(passes, pass_json(&pass, &settings->recipe.chain));
    return passes;
}

static const char *overlap_note(const struct fl_daemon *daemon, const struct fl_timing *timing)
{
    if (daemon->device->shares_memory)
        return "the CPU back end has no copies that could overlap";
    if (timing->frames == 0)
        return "no frame has been timed yet";
    if (timing->modes[FL_MODE_MAPPED] == timing->frames)
        return "in mapped mode the kernels work on host memory, and nothing is copied";
    if (timing->modes[FL_MODE_SERIAL])
        return "serial mode overlaps nothing";
    if (daemon->config->slots == 1 && timing->modes[FL_MODE_FRAMES] == timing->frames)
        return "with one slot, frames cannot meet";
    if (timing->overlap < 0.5)
        return "frames come too slowly to meet on the device, which has time to spare";
    return NULL;
}

static void find_busiest_input(struct fl_evidence *evidence, const struct fl_control *control)
{
    const struct fl_endpoints *inputs = &control->daemon->config->inputs;
    const struct fl_shares *shares = &evidence->shares;
    int busiest = shares->input;
    for (int i = 0; i < inputs->count; i++) {
        const double ns = fl_effort_reading_ns(&control->watch.effort, i);
        const double reading = FL_MIN(ns * shares->frames_per_s / FL_NS_PER_S, 1);
        if (reading > FL_MAX(evidence->reading, shares->receiving))
            busiest = i;
        evidence->reading = FL_MAX(evidence->reading, reading);
    }
    evidence->input = busiest < inputs->count ? inputs->each[busiest].text : "the ring";
}

static void find_slowest_output(struct fl_evidence *evidence, const struct fl_control *control)
{
    const struct fl_daemon *daemon = control->daemon;
    /* Less than this does not explain the time spent sending, even among several that take turns.
     */
    double most = evidence->shares.sending / (4 * FL_MAX(daemon->config->outputs.count, 1));
    for (int i = 0; i < daemon->config->outputs.count; i++) {
        const double waiting = fl_effort_waiting(&control->watch.effort, i);
        if (waiting > most) {
            most = waiting;
            evidence->output = daemon->ports[i].socket.endpoint->text;
            evidence->deserted = daemon->ports[i].socket.peers == 0;
        }
    }
}

static bool measure_shares(struct fl_shares *shares, struct fl_timeline *timeline, bool live)
{
    struct fl_excerpt *excerpt;
    if (fl_timeline_read(timeline, FL_TIMELINE_FRAMES, false, &excerpt, NULL) < 0)
        return false;
    const bool measured = fl_shares_measure(shares, excerpt);
    free(excerpt);
    return measured && !(live && shares->stale);
}

json_t *fl_bottleneck_json(struct fl_control *control, bool live)
{
    struct fl_daemon *daemon = control->daemon;
    struct fl_evidence evidence = {.on_gpu = !daemon->device->shares_memory,
                                   .slots = daemon->config->slots};
    if (!measure_shares(&evidence.shares, daemon->timeline, live))
        return json_null();
    fl_effort_sample(&control->watch.effort, daemon);
    find_busiest_input(&evidence, control);
    find_slowest_output(&evidence, control);

    const struct fl_bottleneck verdict = fl_bottleneck_judge(&evidence);
    json_t *busy = json_object();
    for (int kind = FL_BOTTLENECK_SENDER + 1; kind < FL_BOTTLENECK_KINDS; kind++)
        json_object_set_new(busy, fl_bottleneck_names[kind],
                            fl_json_number(rounded(verdict.busy[kind], 1e3)));
    return json_pack("{ss ss ss so sf}", "name", fl_bottleneck_names[verdict.kind], "sentence",
                     verdict.sentence.text, "advice", verdict.advice, "busy", busy, "starved",
                     rounded(evidence.shares.starved, 1e3));
}

void fl_command_timing(struct fl_request *request)
{
    const struct fl_daemon *daemon = request->control->daemon;
    struct fl_error error;
    struct fl_timing timing;
    bool reset = false, by_pass = fl_passes_are_timed(daemon->passes);

    int rc = fl_member_flag(request, "reset", &reset, &error);
    if (rc == 0)
        rc = fl_member_flag(request, "passes", &by_pass, &error);
    if (rc == 0)
        rc = fl_timeline_summarize(daemon->timeline, &timing, &error);
    if (rc != 0) {
        fl_request_fail(request, rc, "%s", error.text);
        return;
    }
    fl_passes_switch(daemon->passes, by_pass);
    json_t *passes = passes_json(daemon);
    json_t *bottleneck = fl_bottleneck_json(request->control, false);
    if (reset)
        fl_timeline_reset(daemon->timeline);
    if (reset || !by_pass)
        fl_passes_reset(daemon->passes);

    json_t *modes = json_object();
    for (int mode = FL_MODE_AUTO + 1; mode < FL_MODE_COUNT; mode++)
        json_object_set_new(modes, fl_mode_names[mode], json_integer(timing.modes[mode]));
    const char *note = overlap_note(daemon, &timing);
    const double age_s =
        timing.frames ? (double)(fl_now_ns() - timing.newest_ns) / FL_NS_PER_S : NAN;

    const struct fl_json_member members[] = {
        {"frames", json_integer(timing.frames)},
        {"window_s", json_real(rounded(timing.window_s, 1e6))},
        {"age_s", fl_json_number(rounded(age_s, 1e3))},
        {"frames_per_s", fl_json_number(rounded(timing.frames_per_s, 100))},
        {"upload_gb_per_s", fl_json_number(rounded(timing.input_bytes_per_s / 1e9, 1e6))},
        {"download_gb_per_s", fl_json_number(rounded(timing.output_bytes_per_s / 1e9, 1e6))},
        {"modes", modes},
        {"passes", passes},
        {"overlap",
         fl_json_number(daemon->device->shares_memory ? NAN : rounded(timing.overlap, 1e4))},
        {"bottleneck", bottleneck},
        {"note", note ? json_string(note) : json_null()},
    };
    json_t *reply = fl_json_object(members, FL_COUNT(members));
    for (int kind = 0; kind < FL_TIME_KINDS; kind++)
        json_object_set_new(reply, fl_time_names[kind], percentiles_json(&timing.times[kind]));
    fl_request_answer(request, reply);
}

#include <math.h>
#include <stdlib.h>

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

static json_t *bottleneck_json(struct fl_control *control, const struct fl_excerpt *excerpt)
{
    struct fl_shares shares;
    if (!fl_shares_measure(&shares, excerpt))
        return json_null();
    const struct fl_bottleneck verdict = fl_diagnose(control, &shares);
    json_t *busy = json_object();
    for (int kind = FL_BOTTLENECK_SENDER + 1; kind < FL_BOTTLENECK_KINDS; kind++)
        json_object_set_new(busy, fl_bottleneck_names[kind],
                            fl_json_number(rounded(verdict.busy[kind], 1e3)));
    return json_pack("{ss ss ss so sf}", "name", fl_bottleneck_names[verdict.kind], "sentence",
                     verdict.sentence.text, "advice", verdict.advice, "busy", busy, "starved",
                     rounded(shares.starved, 1e3));
}

void fl_command_timing(struct fl_request *request)
{
    const struct fl_daemon *daemon = request->control->daemon;
    struct fl_error error;
    struct fl_excerpt *excerpt = NULL;
    bool reset = false, by_pass = fl_passes_are_timed(daemon->passes);

    int rc = fl_member_flag(request, "reset", &reset, &error);
    if (rc == 0)
        rc = fl_member_flag(request, "passes", &by_pass, &error);
    if (rc == 0)
        rc = fl_timeline_read(daemon->timeline, FL_TIMELINE_FRAMES, false, &excerpt, &error);
    if (rc != 0) {
        fl_request_fail(request, rc, "%s", error.text);
        return;
    }
    json_t *bottleneck = bottleneck_json(request->control, excerpt);
    const struct fl_timing timing = fl_excerpt_summarize(excerpt);
    free(excerpt);

    fl_passes_switch(daemon->passes, by_pass);
    json_t *passes = passes_json(daemon);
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

/* Writes the daemon's trace in Chrome's trace event format, which Perfetto reads. */
#include "base/common.h"
#include "base/text.h"
#include "clients/ctl/call.h"
#include "clients/ctl/timing.h"
#include "proto/files/write.h"

enum {
    MOST_FRAMES = 4096,
    LANES = 100,
};

const char *const fl_trace_rows[] = {"receive", "upload", "compute", "download", "send"};

/* Spans that overlap cannot share a track, so a row has as many lanes as it needs. */
struct row {
    int index, lane_count;
    double free_us[LANES];
};

static int track_of(const struct row *row, int lane)
{
    return (row->index + 1) * LANES + lane;
}

static void describe(json_t *events, int track, const char *what, const char *key, json_t *value)
{
    json_array_append_new(events, json_pack("{ss ss si si s{so}}", "ph", "M", "name", what, "pid",
                                            1, "tid", track, "args", key, value));
}

static int take_lane(struct row *row, double start_us, double end_us, json_t *events)
{
    int lane = 0;
    while (lane < FL_MIN(row->lane_count, LANES - 1) && row->free_us[lane] > start_us)
        lane++;
    row->free_us[lane] = end_us;
    const int track = track_of(row, lane);
    if (lane == row->lane_count) {
        row->lane_count++;
        describe(events, track, "thread_name", "name", json_string(fl_trace_rows[row->index]));
        describe(events, track, "thread_sort_index", "sort_index", json_integer(track));
    }
    return track;
}

/* A viewer colours by name, so a frame has one colour in all rows. */
static void add_spans(json_t *events, struct row *row, const json_t *frame)
{
    json_t *number = json_object_get(frame, "frame"), *seq = json_object_get(frame, "seq"), *span;
    size_t band;
    json_array_foreach (json_object_get(frame, fl_trace_rows[row->index]), band, span) {
        double start_us, end_us;
        if (json_unpack(span, "[FF]", &start_us, &end_us) < 0)
            continue;
        json_t *name = json_is_integer(number) ? json_sprintf("frame %s", fl_shown(number).text)
                                               : json_sprintf("result %s", fl_shown(seq).text);
        json_t *details =
            json_pack("{sO? sO? sO? si}", "seq", seq, "input", json_object_get(frame, "input"),
                      "mode", json_object_get(frame, "mode"), "band", (int)band);
        const int track = take_lane(row, start_us, end_us, events);
        json_array_append_new(events,
                              json_pack("{ss so ss si si sf sf so}", "ph", "X", "name", name, "cat",
                                        fl_trace_rows[row->index], "pid", 1, "tid", track, "ts",
                                        start_us, "dur", end_us - start_us, "args", details));
    }
}

static bool encode(FILE *stream, const void *context)
{
    const json_t *trace = context, *frames = json_object_get(trace, "frames");
    json_t *events = json_array();
    describe(events, 0, "process_name", "name", json_string("fluorod"));
    for (int index = 0; index < FL_TRACE_ROWS; index++) {
        struct row row = {index};
        for (size_t i = 0; i < json_array_size(frames); i++)
            add_spans(events, &row, json_array_get(frames, i));
    }

    json_t *file = json_pack("{so ss s{sO? sO?}}", "traceEvents", events, "displayTimeUnit", "ns",
                             "otherData", "origin_ns", json_object_get(trace, "origin_ns"),
                             "uncertainty_us", json_object_get(trace, "uncertainty_us"));
    const bool written = json_dumpf(file, stream, JSON_COMPACT | JSON_REAL_PRECISION(15)) == 0;
    json_decref(file);
    return written;
}

static enum fl_exit run(struct fl_call *call)
{
    const char *path = call->arguments[0];
    const char *text = fl_call_flag(call, "frames");
    int64_t frames = MOST_FRAMES;
    if (text && (!fl_parse_integer(text, &frames) || frames < 1 || frames > MOST_FRAMES))
        return fl_fail(&call->error, FL_EXIT_USAGE, "--frames is '%.200s', expected 1 to %d", text,
                       MOST_FRAMES);
    json_object_set_new(call->request, "frames", json_integer(frames));
    const enum fl_exit status = fl_call_send(call);
    if (status != FL_EXIT_SUCCESS)
        return status;

    if (json_array_size(json_object_get(call->reply, "frames")) == 0)
        return fl_fail(&call->error, FL_EXIT_FAILURE,
                       "no frame has come since the start or the last `timing --reset`");
    return fl_file_replace(path, encode, call->reply, &call->error) < 0 ? FL_EXIT_FAILURE
                                                                        : FL_EXIT_SUCCESS;
}

static void print(const json_t *reply)
{
    const json_t *frames = json_object_get(reply, "frames");
    const size_t count = json_array_size(frames);
    const json_t *send =
        json_array_get(json_object_get(json_array_get(frames, count - 1), "send"), 0);
    printf("traced %zu frame%s over %.3g s; open the file in Perfetto\n", count,
           count == 1 ? "" : "s", json_number_value(json_array_get(send, 1)) / 1e6);
}

static const struct fl_flag flags[] = {
    {"frames", "N", "at most so many (default and limit 4096)"},
    {0},
};

const struct fl_ctl_command fl_ctl_trace = {
    .name = "trace",
    .arguments = "FILE",
    .flags = flags,
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run,
    .print = print,
};

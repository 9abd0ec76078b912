/** reference: commands trace
 * `fluorod-ctl trace FILE` writes the last 10 s, or the last 4096 frames if they took less, for
 * [Perfetto](https://ui.perfetto.dev). Receive, upload, compute, download and send each have a
 * track there, or several where frames overlap.
 *
 * The reply has `frames`: the last ones of the [timing window](figures.md#timing), oldest first.
 * Times are in microseconds since `origin_ns`, a reading of `CLOCK_MONOTONIC`, and `now_us` is the
 * time of the request. A frame takes some 200 bytes, and more in bands, so ask for a few dozen when
 * polling.
 *
 * | Member of a frame | Meaning |
 * |---|---|
 * | `seq`, `frame` | as in the result's header; `frame` may be null |
 * | `mode` | its schedule |
 * | `input` | its index in `status`; the ring comes after the last input |
 * | `received_us` | the start of its latency |
 * | `receive` | the copy or decoding into its buffer, without the wait for a buffer |
 * | `upload`, `compute`, `download` | one span for each band; none if it had none or was not timed |
 * | `send` | from the end of its latency until every output has taken it, or until now |
 *
 * Each of the last five is a list of `[start, end]`.
 *
 * A GPU has a clock of its own, whose offset from the host's is known only within a range: no work
 * starts before it was submitted, or ends after the host saw it done. Frames within 100 ms share
 * one offset, so their lengths and overlap stay as measured. It is the least of the range if the
 * device had to wait for a frame, and otherwise the most. `uncertainty_us` is the widest range in
 * the trace.
 */
#include "streams/trace.h"

#include <stdlib.h>

#include "daemon/commands/context.h"
#include "daemon/json.h"

struct members {
    int64_t frames;
    bool timed;
};

static double microseconds(int64_t ns)
{
    return (double)ns / 1e3;
}

static json_t *span_json(int64_t start_ns, int64_t end_ns, int64_t origin_ns)
{
    return json_pack("[ff]", microseconds(start_ns - origin_ns), microseconds(end_ns - origin_ns));
}

static int64_t received_ns(const struct fl_frame_record *record)
{
    return record->done_ns - record->time_ns[FL_TIME_LATENCY];
}

static json_t *frame_json(const struct fl_frame_record *record, const struct fl_span *spans,
                          int64_t origin_ns, int64_t now_ns)
{
    json_t *rows[FL_WORK_KINDS] = {json_array(), json_array(), json_array()};
    for (const struct fl_span *span = spans; span < spans + record->span_count; span++)
        json_array_append_new(rows[span->work], span_json(span->start_ns, span->end_ns, origin_ns));

    const struct fl_transit *transit = &record->transit;
    const int64_t sent_ns = transit->sent_ns ? transit->sent_ns : now_ns;
    const struct fl_json_member members[] = {
        {"seq", json_integer(transit->seq)},
        {"frame", transit->numbered ? json_integer(transit->number) : json_null()},
        {"input", json_integer(transit->input)},
        {"mode", json_string(fl_schedule_names[record->schedule])},
        {"received_us", json_real(microseconds(received_ns(record) - origin_ns))},
        {"receive", json_pack("[o]", span_json(transit->filling_ns, transit->ready_ns, origin_ns))},
        {"upload", rows[FL_WORK_UPLOAD]},
        {"compute", rows[FL_WORK_COMPUTE]},
        {"download", rows[FL_WORK_DOWNLOAD]},
        {"send", json_pack("[o]", span_json(record->done_ns, sent_ns, origin_ns))},
    };
    return fl_json_object(members, FL_COUNT(members));
}

static json_t *trace_json(struct fl_excerpt *excerpt, const struct fl_device *device)
{
    const int64_t uncertainty_ns = fl_trace_align(excerpt, device->shares_memory);
    int64_t origin_ns = excerpt->now_ns;
    for (int i = 0; i < excerpt->count; i++)
        origin_ns = FL_MIN(origin_ns, received_ns(&excerpt->records[i]));

    json_t *frames = json_array();
    const struct fl_span *spans = excerpt->spans;
    for (int i = 0; i < excerpt->count; spans += excerpt->records[i++].span_count)
        json_array_append_new(frames,
                              frame_json(&excerpt->records[i], spans, origin_ns, excerpt->now_ns));
    return json_pack("{sI sf sf so}", "origin_ns", origin_ns, "now_us",
                     microseconds(excerpt->now_ns - origin_ns), "uncertainty_us",
                     microseconds(uncertainty_ns), "frames", frames);
}

static void run(struct fl_request *request)
{
    const struct members *members = request->members;
    const struct fl_frame_path *path = request->context->path;
    struct fl_error error;
    struct fl_excerpt *excerpt = NULL;
    const int rc =
        fl_timeline_read(path->timeline, (int)members->frames, members->timed, &excerpt, &error);
    if (rc != 0)
        fl_request_fail(request, rc, "%s", error.text);
    else
        fl_request_answer(request, trace_json(excerpt, path->device));
    free(excerpt);
}

static const struct fl_member members[] = {
    {FL_MEMBER(struct members, frames), "at most so many", .initial = 64, .min = 1,
     .max = FL_TIMELINE_FRAMES, .usage = FL_NO_USAGE},
    {FL_MEMBER(struct members, timed),
     "only the last unbroken run of frames that the device has timed", .usage = FL_NO_USAGE},
    {0},
};

const struct fl_command fl_command_trace = {
    .name = "trace",
    .summary = "Write the last 10 seconds in Chrome's trace format, for Perfetto",
    .members = members,
    .members_size = sizeof(struct members),
    .http_get = "{\"frames\":32,\"timed\":true}",
    .run = run,
};

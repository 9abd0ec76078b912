#include "streams/trace.h"

#include <stdlib.h>

#include "daemon/control/commands.h"
#include "daemon/control/control.h"

enum {
    DEFAULT_FRAMES = 64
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
        {"mode", json_string(fl_mode_names[record->mode])},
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

void fl_command_trace(struct fl_request *request)
{
    const struct fl_daemon *daemon = request->control->daemon;
    struct fl_error error;
    struct fl_excerpt *excerpt = NULL;
    double most = DEFAULT_FRAMES;
    bool timed = false;

    int rc = fl_member_number(request, "frames", 1, FL_TIMELINE_FRAMES, &most, &error);
    if (rc == 0)
        rc = fl_member_flag(request, "timed", &timed, &error);
    if (rc == 0)
        rc = fl_timeline_read(daemon->timeline, (int)most, timed, &excerpt, &error);
    if (rc != 0)
        fl_request_fail(request, rc, "%s", error.text);
    else
        fl_request_answer(request, trace_json(excerpt, daemon->device));
    free(excerpt);
}

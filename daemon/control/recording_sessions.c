#include "daemon/control/recording_sessions.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/control/recorded_tap.h"
#include "daemon/json.h"
#include "daemon/log.h"
#include "daemon/record/recorder.h"

enum {
    POLL_MS = 5
};

const char *fl_session_name(const struct fl_session *session)
{
    return strrchr(session->order.path, '/') + 1;
}

static json_t *report(const struct fl_session *session, json_t *more)
{
    const struct fl_recording_order *order = &session->order;
    json_t *json = json_pack("{ss so so ss ss ss ss?}", "name", fl_session_name(session), "path",
                             fl_json_path(order->path), "raw_path", fl_json_path(order->raw_path),
                             "format", fl_recording_format_names[order->form.format], "contents",
                             fl_contents_names[order->form.tracks - 1], "compression",
                             fl_compression_names[order->form.compression], "tap",
                             *order->tap ? order->tap : NULL);
    json_object_update_new(json, more);
    return json;
}

json_t *fl_sessions_live_json(struct fl_recording_sessions *sessions)
{
    const struct fl_session *live = &sessions->each[FL_SESSION_LIVE];
    if (!live->recording)
        return json_null();
    const struct fl_recording_progress progress = fl_recording_progress(live->recording);
    return report(live,
                  json_pack("{sI sI sI sI sI}", "frames", progress.taken, "lost", progress.lost,
                            "safe_frames", progress.safe, "backlog_frames", progress.waiting,
                            "backlog_bytes", (json_int_t)progress.waiting_bytes));
}

bool fl_sessions_secure(struct fl_recording_sessions *sessions, int64_t before_ns)
{
    struct fl_recording *live = sessions->each[FL_SESSION_LIVE].recording;
    return !live || fl_recording_secure(live, before_ns);
}

bool fl_sessions_have_backlog(const struct fl_recording_sessions *sessions)
{
    for (int kind = 0; kind < FL_SESSION_KINDS; kind++) {
        struct fl_recording *recording = sessions->each[kind].recording;
        if (!recording)
            continue;
        const struct fl_recording_progress progress = fl_recording_progress(recording);
        if (progress.taken > progress.safe)
            return true;
    }
    return false;
}

void fl_sessions_name_obstacle(struct fl_recording_sessions *sessions, struct fl_text *text)
{
    const struct fl_session *live = &sessions->each[FL_SESSION_LIVE];
    if (!live->recording)
        return;
    const struct fl_recording_progress progress = fl_recording_progress(live->recording);
    if (progress.taken > progress.safe)
        fl_text_add(text, "; %" PRId64 " frames wait to be written to the recording %s",
                    progress.taken - progress.safe, fl_session_name(live));
}

static void answer_with(struct fl_request *request, json_t *report, const char *warning)
{
    const char *error = json_string_value(json_object_get(report, "error"));
    if (error) {
        fl_request_fail(request, -EIO, "%s", error);
        return;
    }
    json_t *reply = json_copy(report);
    json_object_del(reply, "error");
    json_t *warnings = json_array();
    const json_int_t lost = json_integer_value(json_object_get(report, "lost"));
    const json_int_t parts = json_integer_value(json_object_get(report, "parts"));
    if (*warning)
        json_array_append_new(warnings, json_string(warning));
    if (lost)
        json_array_append_new(
            warnings,
            json_sprintf("%lld frame(s) were missing, dropped, rejected or held up", lost));
    if (parts > 1)
        json_array_append_new(
            warnings,
            json_sprintf(
                "the recording is in %lld parts, since a TIFF file has at most 4 GiB and %d pages",
                parts, FL_MAX_TIFF_PAGES));
    if (json_array_size(warnings))
        json_object_set(reply, "warnings", warnings);
    json_decref(warnings);
    fl_request_answer(request, reply);
}

void fl_sessions_tell_unreported(struct fl_recording_sessions *sessions, struct fl_request *request)
{
    answer_with(request, sessions->unreported, "");
    json_decref(sessions->unreported);
    sessions->unreported = NULL;
}

/* Of a recording whose file is closed. */
static void tell_end(struct fl_recording_sessions *sessions, struct fl_session *session,
                     struct fl_recording_progress *progress)
{
    if (progress->rc < 0) {
        sessions->failed++;
        fl_error_set(&progress->error, "the recording %s stopped, and has %" PRId64 " frames: %s",
                     fl_session_name(session), progress->safe, progress->error.text);
        fl_ledger_error(sessions->path->ledger, "%s", progress->error.text);
    } else if (progress->lost) {
        fl_log(FL_LOG_WARNING, "recorded %" PRId64 " frames in %s; %" PRId64 " more were lost",
               progress->safe, fl_session_name(session), progress->lost);
    } else {
        fl_log(FL_LOG_INFO, "recorded %" PRId64 " frames in %s", progress->safe,
               fl_session_name(session));
    }
    if (!progress->safe && !*session->warning.text)
        fl_error_set(&session->warning, "no frame came%s",
                     session->order.form.format == FL_RECORDING_TIFF ? ", so there is no file"
                                                                     : "");

    json_decref(sessions->last);
    sessions->last = report(session, json_pack("{sI sI sI ss?}", "frames", progress->safe, "lost",
                                               progress->lost, "parts", progress->parts, "error",
                                               progress->rc < 0 ? progress->error.text : NULL));
    if (session->request)
        answer_with(session->request, sessions->last, session->warning.text);
    else
        sessions->unreported = json_incref(sessions->last);
}

/* Returns the failure of a recording that has ended. */
static int update(struct fl_recording_sessions *sessions, struct fl_session *session,
                  struct fl_error *error)
{
    struct fl_recording_progress progress = fl_recording_progress(session->recording);
    if (progress.state == FL_RECORDING_OPENING || session->draining)
        return 0;
    if (session->opening && progress.state != FL_RECORDING_NEVER_OPENED) {
        fl_log(FL_LOG_INFO, "recording to %s", fl_session_name(session));
        fl_request_answer(session->request, report(session, json_object()));
        json_decref(sessions->unreported);
        sessions->unreported = NULL;
        session->request = NULL;
        session->opening = false;
    }
    if (progress.state == FL_RECORDING_OPEN)
        return 0;

    if (session == &sessions->each[FL_SESSION_LIVE])
        fl_recorder_set_recording(sessions->path->recorder, NULL);
    fl_recording_join(session->recording);
    fl_recording_release(session->recording);
    if (progress.state == FL_RECORDING_CLOSED)
        tell_end(sessions, session, &progress);
    else /* for a cause that lies with the disk, and not with the request */
        fl_request_fail(session->request, -EIO, "%s", progress.error.text);
    *session = (struct fl_session){0};
    return progress.rc < 0 ? fl_fail(error, progress.rc, "%s", progress.error.text) : 0;
}

static void poll_sessions(uv_timer_t *timer)
{
    struct fl_recording_sessions *sessions = timer->data;
    bool any = false;
    for (int kind = 0; kind < FL_SESSION_KINDS; kind++) {
        struct fl_session *session = &sessions->each[kind];
        const bool had_tap = session->recording && *session->order.tap;
        if (session->recording)
            update(sessions, session, NULL);
        if (had_tap && !session->recording)
            fl_recorded_tap_remove(sessions->changes);
        any |= session->recording != NULL;
    }
    if (!any)
        uv_timer_stop(timer);
}

void fl_sessions_init(struct fl_recording_sessions *sessions, struct fl_changes *changes)
{
    *sessions = (struct fl_recording_sessions){changes->path, changes};
    uv_timer_init(changes->loop, &sessions->timer);
    sessions->timer.data = sessions;
}

int fl_sessions_finish(struct fl_recording_sessions *sessions, struct fl_error *error)
{
    int rc = 0;
    for (int kind = 0; kind < FL_SESSION_KINDS; kind++) {
        struct fl_session *session = &sessions->each[kind];
        if (!session->recording)
            continue;
        fl_recording_join(session->recording);
        const int failure = update(sessions, session, rc < 0 ? NULL : error);
        rc = rc < 0 ? rc : failure;
    }
    json_decref(sessions->last);
    json_decref(sessions->unreported);
    sessions->last = sessions->unreported = NULL;
    return rc;
}

bool fl_sessions_begin(struct fl_recording_sessions *sessions, struct fl_session *session,
                       struct fl_entries *entries)
{
    struct fl_error error;
    const int rc = fl_recording_start(&session->recording, &session->order, entries, &error);
    if (rc == 0)
        return uv_timer_start(&sessions->timer, poll_sessions, 1, POLL_MS) == 0;
    fl_request_fail(session->request, rc, "%s", error.text);
    *session = (struct fl_session){0};
    return false;
}

static void begin_live(void *context, int rc, const char *failure)
{
    struct fl_recording_sessions *sessions = context;
    struct fl_session *live = &sessions->each[FL_SESSION_LIVE];
    const bool has_tap = *live->order.tap;
    if (rc < 0) {
        fl_request_fail(live->request, rc, "%s", failure);
        *live = (struct fl_session){0};
    } else if (fl_sessions_begin(sessions, live, &(struct fl_entries){0})) {
        fl_recorder_set_recording(sessions->path->recorder, live->recording);
    } else if (has_tap) {
        fl_recorded_tap_remove(sessions->changes);
    }
}

void fl_sessions_begin_live(struct fl_recording_sessions *sessions)
{
    const char *tap = sessions->each[FL_SESSION_LIVE].order.tap;
    if (*tap)
        fl_recorded_tap_add(sessions->changes, tap, begin_live, sessions);
    else
        begin_live(sessions, 0, NULL);
}

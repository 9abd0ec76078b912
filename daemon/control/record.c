#include "daemon/control/record.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "daemon/control/commands.h"
#include "daemon/control/control.h"
#include "daemon/log.h"
#include "daemon/record/naming.h"

enum {
    POLL_MS = 5,
    STOP_TIMEOUT_MS = 10000,
};
#define MOST_FRAMES 1e15
/* For a frame whose result is out already. It must not wait long, since the stream goes on. */
#define LAST_TIMEOUT_NS (100 * FL_NS_PER_MS)

static const char *file_name(const struct fl_session *session)
{
    return strrchr(session->order.path, '/') + 1;
}

static json_t *path_json(const char *path)
{
    char printable[PATH_MAX];
    fl_text_printable(printable, sizeof printable, path);
    return *path ? json_string(printable) : json_null();
}

static json_t *report(const struct fl_session *session, json_t *more)
{
    const struct fl_recording_order *order = &session->order;
    json_t *json = json_pack("{ss so so ss ss ss}", "name", file_name(session), "path",
                             path_json(order->path), "raw_path", path_json(order->raw_path),
                             "format", fl_recording_format_names[order->form.format], "contents",
                             fl_contents_names[order->form.tracks - 1], "compression",
                             fl_compression_names[order->form.compression]);
    json_object_update_new(json, more);
    return json;
}

json_t *fl_recording_json(struct fl_control *control)
{
    const struct fl_session *live = &control->records.sessions[FL_SESSION_LIVE];
    if (!live->recording)
        return json_null();
    const struct fl_recording_progress progress = fl_recording_progress(live->recording);
    return report(live, json_pack("{sI sI sI sI}", "frames", progress.taken, "safe_frames",
                                  progress.safe, "backlog_frames", progress.waiting,
                                  "backlog_bytes", (json_int_t)progress.waiting_bytes));
}

json_t *fl_last_recording_json(struct fl_control *control)
{
    return control->records.last ? json_incref(control->records.last) : json_null();
}

json_t *fl_recorder_json(struct fl_control *control)
{
    const struct fl_daemon *daemon = control->daemon;
    if (!daemon->recorder)
        return json_null();
    const struct fl_reel memory = fl_recorder_memory(daemon->recorder);
    return json_pack("{so sI sI sI sI sI}", "directory",
                     path_json(fl_recorder_directory(daemon->recorder)), "backlog_limit_bytes",
                     daemon->config->record_backlog, "last_limit_bytes",
                     daemon->config->record_last, "last_frames", memory.frames, "last_bytes",
                     (json_int_t)memory.bytes, "failed", control->records.failed);
}

bool fl_records_secure(struct fl_control *control, int64_t before_ns)
{
    struct fl_recording *live = control->records.sessions[FL_SESSION_LIVE].recording;
    return !live || fl_recording_secure(live, before_ns);
}

bool fl_records_are_behind(const struct fl_control *control)
{
    for (int kind = 0; kind < FL_SESSION_KINDS; kind++) {
        struct fl_recording *recording = control->records.sessions[kind].recording;
        if (!recording)
            continue;
        const struct fl_recording_progress progress = fl_recording_progress(recording);
        if (progress.taken > progress.safe)
            return true;
    }
    return false;
}

void fl_records_name_obstacle(struct fl_control *control, struct fl_text *text)
{
    const struct fl_session *live = &control->records.sessions[FL_SESSION_LIVE];
    if (!live->recording)
        return;
    const struct fl_recording_progress progress = fl_recording_progress(live->recording);
    if (progress.taken > progress.safe)
        fl_text_add(text, "; %" PRId64 " frames wait to be written to the recording %s",
                    progress.taken - progress.safe, file_name(live));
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
    if (*warning)
        json_object_set_new(reply, "warnings", json_pack("[s]", warning));
    fl_request_answer(request, reply);
}

/* Of a recording whose file is closed. */
static void tell_end(struct fl_control *control, struct fl_session *session,
                     struct fl_recording_progress *progress)
{
    struct fl_records *records = &control->records;
    if (progress->rc < 0) {
        records->failed++;
        fl_error_set(&progress->error, "the recording %s stopped, and has %" PRId64 " frames: %s",
                     file_name(session), progress->safe, progress->error.text);
        fl_ledger_error(&control->daemon->ledger, "%s", progress->error.text);
    } else {
        fl_log(FL_LOG_INFO, "recorded %" PRId64 " frames in %s", progress->safe,
               file_name(session));
    }
    if (!progress->safe && !*session->warning.text)
        fl_error_set(&session->warning, "no frame came%s",
                     session->order.form.format == FL_RECORDING_TIFF ? ", so there is no file"
                                                                     : "");

    json_decref(records->last);
    records->last = report(session, json_pack("{sI ss?}", "frames", progress->safe, "error",
                                              progress->rc < 0 ? progress->error.text : NULL));
    if (session->request)
        answer_with(session->request, records->last, session->warning.text);
    else
        records->unheard = json_incref(records->last);
}

/* Returns the failure of a recording that has ended. */
static int tend(struct fl_control *control, struct fl_session *session, struct fl_error *error)
{
    struct fl_recording_progress progress = fl_recording_progress(session->recording);
    if (progress.state == FL_RECORDING_OPENING || session->draining)
        return 0;
    if (session->opening && progress.state != FL_RECORDING_NEVER_OPENED) {
        fl_log(FL_LOG_INFO, "recording to %s", file_name(session));
        fl_request_answer(session->request, report(session, json_object()));
        json_decref(control->records.unheard);
        control->records.unheard = NULL;
        session->request = NULL;
        session->opening = false;
    }
    if (progress.state == FL_RECORDING_OPEN)
        return 0;

    if (session == &control->records.sessions[FL_SESSION_LIVE])
        fl_recorder_feed(control->daemon->recorder, NULL);
    fl_recording_join(session->recording);
    fl_recording_release(session->recording);
    if (progress.state == FL_RECORDING_CLOSED)
        tell_end(control, session, &progress);
    else /* for a cause that lies with the disk, and not with the request */
        fl_request_fail(session->request, -EIO, "%s", progress.error.text);
    *session = (struct fl_session){0};
    return progress.rc < 0 ? fl_fail(error, progress.rc, "%s", progress.error.text) : 0;
}

static void poll_sessions(uv_timer_t *timer)
{
    struct fl_control *control = timer->loop->data;
    bool any = false;
    for (int kind = 0; kind < FL_SESSION_KINDS; kind++) {
        struct fl_session *session = &control->records.sessions[kind];
        if (session->recording)
            tend(control, session, NULL);
        any |= session->recording != NULL;
    }
    if (!any)
        uv_timer_stop(timer);
}

void fl_records_init(struct fl_control *control)
{
    uv_timer_init(&control->loop, &control->records.timer);
}

int fl_records_finish(struct fl_control *control, struct fl_error *error)
{
    int rc = 0;
    for (int kind = 0; kind < FL_SESSION_KINDS; kind++) {
        struct fl_session *session = &control->records.sessions[kind];
        if (!session->recording)
            continue;
        fl_recording_join(session->recording);
        const int failure = tend(control, session, rc < 0 ? NULL : error);
        rc = rc < 0 ? rc : failure;
    }
    json_decref(control->records.last);
    json_decref(control->records.unheard);
    control->records.last = control->records.unheard = NULL;
    return rc;
}

/* The session has its request and its order. */
static bool begin(struct fl_session *session, struct fl_reel *reel)
{
    struct fl_control *control = session->request->control;
    struct fl_error error;
    const int rc = fl_recording_start(&session->recording, &session->order, reel, &error);
    if (rc == 0)
        return uv_timer_start(&control->records.timer, poll_sessions, 1, POLL_MS) == 0;
    fl_request_fail(session->request, rc, "%s", error.text);
    *session = (struct fl_session){0};
    return false;
}

/* Leaves `index` alone if the member is absent or null. */
static int read_choice(const struct fl_request *request, const char *key,
                       const char *const *choices, int *index, struct fl_error *error)
{
    const json_t *json = json_object_get(request->json, key);
    if (json && !json_is_null(json) &&
        (*index = fl_member_choice(request, key, choices, error)) < 0)
        return -EINVAL;
    return 0;
}

/* `name` and `contents` are the defaults. */
static int read_order(const struct fl_request *request, const char *name, int contents,
                      struct fl_recording_order *order, struct fl_error *error)
{
    const struct fl_daemon *daemon = request->control->daemon;
    int format = -1, compression = FL_COMPRESSION_NONE;
    double frames = MOST_FRAMES;
    if (fl_member_text(request, "name", &name, error) < 0 ||
        fl_member_number(request, "frames", 1, MOST_FRAMES, &frames, error) < 0 ||
        read_choice(request, "contents", fl_contents_names, &contents, error) < 0 ||
        read_choice(request, "format", fl_recording_format_names, &format, error) < 0 ||
        read_choice(request, "compression", fl_compression_names, &compression, error) < 0)
        return -EINVAL;
    if (!name)
        return fl_fail(error, -EINVAL, "\"name\" is missing, expected the recording's");
    if (frames != floor(frames))
        return fl_fail(error, -EINVAL, "\"frames\" is %g, expected a whole number", frames);

    *order = (struct fl_recording_order){
        .form = {.compression = compression, .tracks = fl_tracks_of(contents)},
        .frames = (int64_t)frames,
        .config = daemon->config};
    const int rc =
        fl_recording_name(order, fl_recorder_directory(daemon->recorder), name, format, error);
    if (rc == 0 && order->form.format == FL_RECORDING_TIFF && compression == FL_COMPRESSION_BSLZ4)
        return fl_fail(error, -EINVAL, "TIFF has no bslz4, expected deflate or none");
    return rc;
}

/* Each of the actions returns 0 if it has taken the request. */
static int start(struct fl_request *request, struct fl_error *error)
{
    struct fl_session *live = &request->control->records.sessions[FL_SESSION_LIVE];
    struct fl_recorder *recorder = request->control->daemon->recorder;
    struct fl_recording_order order;
    const int rc = read_order(request, NULL, 0, &order, error);
    if (rc < 0)
        return rc;
    if (live->recording)
        return fl_fail(error, -EBUSY, "%s is being recorded; stop that first", file_name(live));

    *live = (struct fl_session){order, .request = request, .opening = true};
    if (begin(live, &(struct fl_reel){0}))
        fl_recorder_feed(recorder, live->recording);
    return 0;
}

static void stop_drained(void *context, const char *obstacle)
{
    struct fl_session *live = context;
    if (obstacle)
        fl_error_set(&live->warning, "frames that had come may be left out: there were %s",
                     obstacle);
    live->draining = false;
    fl_recording_end(live->recording);
}

static int stop(struct fl_request *request, struct fl_error *error)
{
    struct fl_records *records = &request->control->records;
    struct fl_session *live = &records->sessions[FL_SESSION_LIVE];
    double timeout_ms = STOP_TIMEOUT_MS;
    if (fl_member_number(request, "timeout_ms", 0, 86400000, &timeout_ms, error) < 0)
        return -EINVAL;
    if (!live->recording && records->unheard) {
        answer_with(request, records->unheard, "");
        json_decref(records->unheard);
        records->unheard = NULL;
        return 0;
    }
    if (!live->recording)
        return fl_fail(error, -ENOENT, "nothing is being recorded");
    if (live->request)
        return fl_fail(error, -EBUSY, "%s is being %s", file_name(live),
                       live->opening ? "opened" : "stopped already");

    if (fl_drain_frames(request->control, (int64_t)(timeout_ms * FL_NS_PER_MS), stop_drained,
                        live) < 0)
        return fl_fail(error, -ENOMEM, "no memory to stop the recording");
    live->request = request;
    live->draining = true;
    return 0;
}

static void last_drained(void *context, const char *obstacle)
{
    (void)obstacle;
    struct fl_session *session = context;
    struct fl_reel reel = {0};
    const bool whole = fl_recorder_recall(session->request->control->daemon->recorder,
                                          session->order.frames, &reel);
    if (!whole || !reel.frames) {
        fl_reel_clear(&reel);
        fl_request_fail(session->request, -ENODATA, "%s",
                        whole ? "no frame has passed yet" : "no memory for the recording");
        *session = (struct fl_session){0};
        return;
    }
    if (reel.frames < session->order.frames && session->order.frames < (int64_t)MOST_FRAMES)
        fl_error_set(&session->warning, "only %" PRId64 " of the %" PRId64 " frames were in memory",
                     reel.frames, session->order.frames);
    session->order.frames = reel.frames;
    begin(session, &reel);
}

static int last(struct fl_request *request, struct fl_error *error)
{
    const struct fl_config *config = request->control->daemon->config;
    struct fl_session *session = &request->control->records.sessions[FL_SESSION_LAST];
    if (!config->record_last)
        return fl_fail(error, -ENOTSUP,
                       "the daemon keeps no frames in memory; start it with --record-last BYTES");

    struct timespec now;
    struct tm utc;
    char name[48];
    clock_gettime(CLOCK_REALTIME, &now);
    const size_t length =
        strftime(name, sizeof name, "last-%Y%m%dT%H%M%S", gmtime_r(&now.tv_sec, &utc));
    snprintf(name + length, sizeof name - length, ".%03dZ", (int)(now.tv_nsec / FL_NS_PER_MS));

    const unsigned kept = fl_tracks_of(config->record_last_keeps);
    struct fl_recording_order order;
    const int rc = read_order(request, name, !(kept >> FL_TRACK_RESULTS & 1), &order, error);
    if (rc < 0)
        return rc;
    if (order.form.tracks & ~kept)
        return fl_fail(error, -ENOTSUP, "the daemon keeps only %s frames: see --record-last-keeps",
                       kept >> FL_TRACK_RAW & 1 ? "raw" : "processed");
    if (session->request)
        return fl_fail(error, -EBUSY, "%s is still being saved", file_name(session));
    if (fl_drain_frames(request->control, LAST_TIMEOUT_NS, last_drained, session) < 0)
        return fl_fail(error, -ENOMEM, "no memory for the recording");
    *session = (struct fl_session){order, .request = request};
    return 0;
}

void fl_command_record(struct fl_request *request)
{
    static const char *const names[] = {"start", "stop", "last", NULL};
    static int (*const actions[])(struct fl_request *, struct fl_error *) = {start, stop, last};
    struct fl_error error;

    int rc = fl_member_choice(request, "action", names, &error);
    if (rc >= 0 && !request->control->daemon->recorder)
        rc = fl_fail(&error, -ENOTSUP,
                     "the daemon has no place for recordings; start it with "
                     "--record-dir DIR");
    if (rc >= 0)
        rc = actions[rc](request, &error);
    if (rc < 0)
        fl_request_fail(request, rc, "%s", error.text);
}

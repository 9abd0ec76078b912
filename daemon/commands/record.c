/* The command that starts and stops a recording, or saves the last frames. */
#include <errno.h>
#include <inttypes.h>

#include "daemon/control/commands.h"
#include "daemon/control/control.h"
#include "daemon/record/naming.h"

#define MOST_FRAMES INT64_C(1000000000000000)
#define STOP_TIMEOUT_NS (10 * FL_NS_PER_S)
/* For a frame whose result is out already. It must not wait long, since the stream goes on. */
#define LAST_TIMEOUT_NS (100 * FL_NS_PER_MS)

/* Leaves `index` alone unless the member is given. */
static int read_choice(const struct fl_request *request, const char *key,
                       const char *const *choices, int *index, struct fl_error *error)
{
    if (fl_member_is_given(request, key) &&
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
    int64_t frames = MOST_FRAMES;
    if (fl_member_text(request, "name", &name, error) < 0 ||
        fl_member_count(request, "frames", MOST_FRAMES, &frames, error) < 0 ||
        read_choice(request, "contents", fl_contents_names, &contents, error) < 0 ||
        read_choice(request, "format", fl_recording_format_names, &format, error) < 0 ||
        read_choice(request, "compression", fl_compression_names, &compression, error) < 0)
        return -EINVAL;
    if (!name)
        return fl_fail(error, -EINVAL, "\"name\" is missing, expected the recording's");

    *order = (struct fl_recording_order){.form = {.compression = compression,
                                                  .tracks = fl_tracks_of(contents),
                                                  .part_frames = FL_MAX_TIFF_PAGES},
                                         .frames = frames,
                                         .config = daemon->config,
                                         .ledger = &daemon->ledger};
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
        return fl_fail(error, -EBUSY, "%s is being recorded; stop that first",
                       fl_session_name(live));

    *live = (struct fl_session){order, .request = request, .opening = true};
    if (fl_session_begin(live, &(struct fl_entries){0}))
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
    struct fl_ledger *ledger = &live->request->control->daemon->ledger;
    fl_recording_end(live->recording, obstacle ? fl_ledger_read(ledger).in_flight : 0);
}

static int stop(struct fl_request *request, struct fl_error *error)
{
    struct fl_records *records = &request->control->records;
    struct fl_session *live = &records->sessions[FL_SESSION_LIVE];
    int64_t timeout_ns = STOP_TIMEOUT_NS;
    if (fl_member_timeout(request, 0, &timeout_ns, error) < 0)
        return -EINVAL;
    if (!live->recording && records->unheard) {
        fl_records_tell_unheard(request);
        return 0;
    }
    if (!live->recording)
        return fl_fail(error, -ENOENT, "nothing is being recorded");
    if (live->request)
        return fl_fail(error, -EBUSY, "%s is being %s", fl_session_name(live),
                       live->opening ? "opened" : "stopped already");

    if (fl_drain_frames(request->control, timeout_ns, stop_drained, live) < 0)
        return fl_fail(error, -ENOMEM, "no memory to stop the recording");
    live->request = request;
    live->draining = true;
    return 0;
}

static void last_drained(void *context, const char *obstacle)
{
    (void)obstacle;
    struct fl_session *session = context;
    struct fl_entries entries = {0};
    const bool whole = fl_recorder_recall(session->request->control->daemon->recorder,
                                          session->order.frames, &entries);
    if (!whole || !entries.frames) {
        fl_entries_clear(&entries);
        fl_request_fail(session->request, -ENODATA, "%s",
                        whole ? "no frame has passed yet" : "no memory for the recording");
        *session = (struct fl_session){0};
        return;
    }
    if (entries.frames < session->order.frames && session->order.frames < MOST_FRAMES)
        fl_error_set(&session->warning, "only %" PRId64 " of the %" PRId64 " frames were in memory",
                     entries.frames, session->order.frames);
    session->order.frames = entries.frames;
    fl_session_begin(session, &entries);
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
        return fl_fail(error, -EBUSY, "%s is still being saved", fl_session_name(session));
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
                     "the daemon has no place for recordings; start it with --record-dir DIR");
    if (rc >= 0)
        rc = actions[rc](request, &error);
    if (rc < 0)
        fl_request_fail(request, rc, "%s", error.text);
}

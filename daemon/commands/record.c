/** reference: commands record
 * The daemon needs `--record-dir`.
 *
 * | Action | Does |
 * |---|---|
 * | `start` | records every frame that is received from now on. One such recording runs at a time |
 * | `stop` | waits for the frames received so far, and replies when the file is whole and on the disk. It fails if an error had ended the recording |
 * | `last` | saves the frames that have just passed, beside a recording and the stream |
 *
 * The file is `NAME.h5` or `NAME.tif`, in one of the [formats](formats.md). A name that ends in
 * `.h5`, `.hdf5`, `.nxs`, `.tif` or `.tiff` keeps that ending, which sets the format. A name has up
 * to 200 bytes of UTF-8, has no slash, backslash or control character, and does not start with `.`,
 * `-` or a space. One that exists, if only as a link, is refused. So is the ending of a format that
 * the daemon does not write, such as `.dcm`: [`fluorod-client convert`](client-command.md#convert)
 * makes that of a recording. The files, and the directory if the daemon makes it, are open only to
 * its user and group.
 *
 * Results are those of the chain's end, in `--output-type`. Raw frames are as the chain gets them:
 * decompressed, in the host's byte order, and with a detector's own mask written into them. Both
 * compressions are lossless. `bslz4` is bitshuffle + LZ4; `deflate` needs no plugin to read, but is
 * many times slower.
 *
 * A [`sum`](stages.md#sum) that is open at `stop` is recorded with the frames that it has so far.
 * For the outputs it goes on. One that is open at `start` is recorded with all its frames.
 *
 * The reply has `name`, `path`, `raw_path` (null unless there are two TIFF files), `contents`,
 * `format`, `compression` and `tap`. For `stop` and `last` it also has `frames`, `lost` and the
 * number of `parts`.
 *
 * ### Taps
 *
 * With `tap`, the recording has the image after the stage of that name in place of the results, as
 * an output with [`tap=NAME`](stages.md#tap) would get it. No output needs to ask for it. Starting
 * and ending such a recording each make a new generation, and the stages keep their memory. A frame
 * whose chain lacks the tap ends the recording with an error, and the stream goes on.
 *
 * ### Lost frames
 *
 * `lost` counts the frames that were missing, dropped or rejected during the recording: from
 * `start` to `stop`, or to the last frame if it ends by itself. For `last` it counts from the first
 * frame to the last. A frame that comes late is taken off the count only if it went missing in that
 * time. The count is also in `status` and in the file, where after a kill it covers the safe
 * frames. Lost frames are a warning in the reply, and make `fluorod-ctl` exit with 1.
 *
 * ### When the disk is slow or full
 *
 * A recording is a lossless output. Each frame is copied once the other outputs have it, and waits
 * in a backlog of `--record-backlog` bytes for the thread that writes. A full backlog holds the
 * pipeline back: the sender waits, or with `--overload drop` frames are dropped and counted.
 * `status` shows the backlog, and `drain` names a recording that holds frames.
 *
 * A full disk or any other write error ends the recording, and the stream goes on. The cause and
 * the number of frames in the file are in the log, in `last_error` and `last_recording` of
 * `status`, and in the reply to the next `stop`. The file can be opened. It has every frame that
 * fitted if the file system supports `fallocate`, and otherwise the safe ones. Deleting the file
 * ends the recording with an error too; renaming it does no harm.
 *
 * ### When the daemon dies
 *
 * A frame is *safe* once it would be in the file even after `kill -9` or a crash. That is so 0.25 s
 * after it was written, plus the time to write one more, and when `drain` returns. `safe_frames` in
 * `status` counts them. The file needs no repair, at any moment after `start` has replied. On
 * SIGTERM the daemon writes the whole backlog before it exits. There are two limits:
 *
 * - A power cut is covered only after `stop`, since nothing waits for the disk before that.
 * - In a file of more than 250 entries, or an entry of more than 250 calibrations, a kill in the
 *   microseconds when one more is added can damage the list of their names.
 *
 * ### The last frames
 *
 * With `--record-last BYTES` the daemon keeps as many of the last frames as fit, and at least one.
 * That costs a copy of every frame, so it is off by default. `--record-last-keeps` makes room for
 * more by keeping only raw frames or results. `last` saves up to `frames` of them, or all if that
 * is absent, and warns if there were fewer. Without a name, the file is called after the time, as
 * in `last-20250301T142501.250Z.h5`.
 */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/commands/context.h"
#include "daemon/pipeline/egress.h"
#include "daemon/record/naming.h"
#include "daemon/record/recorder.h"

#define MOST_FRAMES INT64_C(1000000000000000)
/* For a frame whose result is out already. It must not wait long, since the stream goes on. */
#define LAST_TIMEOUT_NS (100 * FL_NS_PER_MS)

struct members {
    int action;
    const char *name, *tap;
    int contents, format, compression;
    int64_t frames;
    double pixel_mm, timeout_ms;
};

/* `name` and `contents` are the defaults. */
static int read_order(const struct fl_request *request, const char *name, int contents,
                      struct fl_recording_order *order, struct fl_error *error)
{
    const struct members *members = request->members;
    const struct fl_frame_path *path = request->context->path;
    const int compression = members->compression < 0 ? FL_COMPRESSION_NONE : members->compression;
    contents = members->contents < 0 ? contents : members->contents;
    name = members->name ? members->name : name;
    if (!name)
        return fl_fail(error, -EINVAL, "\"name\" is missing, expected the recording's");

    *order = (struct fl_recording_order){.form = {.compression = compression,
                                                  .tracks = fl_tracks_of(contents),
                                                  .part_frames = FL_MAX_TIFF_PAGES,
                                                  .part_bytes = FL_MAX_TIFF_BYTES,
                                                  .pixel_mm = members->pixel_mm},
                                         .frames = members->frames ? members->frames : MOST_FRAMES,
                                         .config = path->config,
                                         .ledger = path->ledger};
    if (members->tap) {
        if (!*members->tap || strlen(members->tap) >= sizeof order->tap)
            return fl_fail(error, -EINVAL, "the tap is '%.80s', expected a stage's name",
                           members->tap);
        if (!(order->form.tracks >> FL_TRACK_RESULTS & 1))
            return fl_fail(error, -EINVAL, "raw frames have no tap; record both to have the two");
        snprintf(order->tap, sizeof order->tap, "%s", members->tap);
    }
    const int rc = fl_recording_name(order, fl_recorder_directory(path->recorder), name,
                                     members->format, error);
    if (rc == 0 && order->form.format == FL_RECORDING_TIFF && compression == FL_COMPRESSION_BSLZ4)
        return fl_fail(error, -EINVAL, "TIFF has no bslz4, expected deflate or none");
    return rc;
}

/* Each of the actions returns 0 if it has taken the request. */
static int start(struct fl_request *request, struct fl_error *error)
{
    struct fl_session *live = &request->context->sessions->each[FL_SESSION_LIVE];
    struct fl_recording_order order;
    const int rc = read_order(request, NULL, 0, &order, error);
    if (rc < 0)
        return rc;
    if (live->recording || live->request)
        return fl_fail(error, -EBUSY, "%s is being recorded; stop that first",
                       fl_session_name(live));

    *live = (struct fl_session){order, .request = request, .opening = true};
    fl_sessions_begin_live(request->context->sessions);
    return 0;
}

static void stop_drained(void *context, const char *obstacle)
{
    struct fl_session *live = context;
    if (obstacle)
        fl_error_set(&live->warning, "frames that had come may be left out: there were %s",
                     obstacle);
    live->draining = false;
    const struct fl_frame_path *path = live->request->context->path;
    int64_t left_out = fl_ledger_read(path->ledger).in_flight;
    if (live->order.form.tracks >> FL_TRACK_RESULTS & 1)
        left_out += fl_egress_frames_in_sums(path->egress);
    fl_recording_end(live->recording, obstacle ? left_out : 0);
}

static int stop(struct fl_request *request, struct fl_error *error)
{
    const struct members *members = request->members;
    struct fl_recording_sessions *sessions = request->context->sessions;
    struct fl_session *live = &sessions->each[FL_SESSION_LIVE];
    const bool is_idle = !live->recording && !live->request;
    if (is_idle && sessions->unreported) {
        fl_sessions_tell_unreported(sessions, request);
        return 0;
    }
    if (is_idle)
        return fl_fail(error, -ENOENT, "nothing is being recorded");
    if (live->request)
        return fl_fail(error, -EBUSY, "%s is being %s", fl_session_name(live),
                       live->opening ? "opened" : "stopped already");

    if (fl_drains_start(request->context->drains, FL_DRAIN_SUMS,
                        (int64_t)(members->timeout_ms * FL_NS_PER_MS), stop_drained, live) < 0)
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
    const bool whole =
        fl_recorder_last_frames(session->request->context->path->recorder, session->order.frames,
                                session->order.form.tracks, &entries);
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
    fl_sessions_begin(session->request->context->sessions, session, &entries);
}

static int last(struct fl_request *request, struct fl_error *error)
{
    const struct fl_config *config = request->context->path->config;
    struct fl_session *session = &request->context->sessions->each[FL_SESSION_LAST];
    const struct members *members = request->members;
    if (members->tap)
        return fl_fail(error, -EINVAL, "the last frames are kept without taps");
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
    if (fl_drains_start(request->context->drains, FL_DRAIN_PIPELINE, LAST_TIMEOUT_NS, last_drained,
                        session) < 0)
        return fl_fail(error, -ENOMEM, "no memory for the recording");
    *session = (struct fl_session){order, .request = request};
    return 0;
}

static const char *const names[] = {"start", "stop", "last", NULL};
static int (*const actions[])(struct fl_request *, struct fl_error *) = {start, stop, last};

static void run(struct fl_request *request)
{
    const struct members *members = request->members;
    struct fl_error error;
    const int rc =
        request->context->path->recorder
            ? actions[members->action](request, &error)
            : fl_fail(&error, -ENOTSUP,
                      "the daemon has no place for recordings; start it with --record-dir DIR");
    if (rc < 0)
        fl_request_fail(request, rc, "%s", error.text);
}

static const struct fl_member members[] = {
    {FL_MEMBER(struct members, action), "what to do", .required = true, .choices = names,
     .usage = "ACTION"},
    {FL_MEMBER(struct members, name), "of the file; start needs one", .usage = FL_NO_USAGE},
    {FL_MEMBER(struct members, contents), "what to record; the results by default",
     .choices = fl_contents_names, .usage = FL_NO_USAGE},
    {FL_MEMBER(struct members, format), "hdf5, unless the name ends in .tif",
     .choices = fl_recording_format_names, .only = "start last"},
    {FL_MEMBER(struct members, compression),
     "none (the default), bslz4 (fast; HDF5 only) or deflate", .choices = fl_compression_names,
     .usage = "--compress HOW", .only = "start last"},
    {FL_MEMBER(struct members, tap), "record the image after this stage, in place of the results",
     .usage = "--tap TAP", .only = "start"},
    {FL_MEMBER(struct members, pixel_mm), "the pitch of the recorded pixels, for the file to state",
     .min = 1e-6, .max = 1000, .usage = "--pixel-mm P", .only = "start last"},
    {FL_MEMBER(struct members, frames), "end by itself after this many frames", .min = 1,
     .max = MOST_FRAMES, .only = "start"},
    {FL_MEMBER(struct members, timeout_ms),
     "how long to wait for frames that are held up, before they count as lost",
     FL_TIMEOUT(10000, 0), .only = "stop"},
    {0},
};

const struct fl_command fl_command_record = {
    .name = "record",
    .summary = "Record frames in the daemon's record directory",
    .members = members,
    .members_size = sizeof(struct members),
    .waits = true,
    .http_post = true,
    .run = run,
};

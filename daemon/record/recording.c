#include "daemon/record/recording.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/thread.h"
#include "daemon/record/file.h"

/* The longest that a written frame stays unsafe. The manual promises it. */
#define COMMIT_NS (250 * FL_NS_PER_MS)

struct fl_recording {
    _Atomic int refs;
    struct fl_recording_order order;
    struct fl_thread thread;
    uint64_t lost_before; /* the ledger's `losses` when its time began */

    /* The thread's. */
    struct fl_recording_file file;
    int64_t written;
    int64_t commit_due_ns; /* FL_FOREVER while all that is written is safe */

    struct fl_monitor monitor;
    struct fl_entries backlog; /* with the entry in hand */
    bool ending;
    uint64_t found;           /* frames that went missing in its time, and came after all */
    int64_t unsafe_since_ns;  /* when the oldest entry that is written but unsafe was put */
    int64_t wanted_before_ns; /* someone waits for the entries that were put before then */
    struct fl_recording_progress progress;
};

/* Inside the monitor, as are the next five. */
static void count_lost(struct fl_recording *recording, uint64_t losses)
{
    recording->progress.lost =
        FL_MAX((int64_t)(losses - recording->lost_before - recording->found), 0);
}

static void count_lost_up_to(struct fl_recording *recording, const struct fl_entry *entry)
{
    recording->found += entry->missed_as > recording->lost_before;
    count_lost(recording, entry->lost_before);
}

/* The first failure is the one that is told. */
static void fail(struct fl_recording *recording, int rc, const struct fl_error *error)
{
    recording->ending = true;
    if (recording->progress.rc == 0) {
        recording->progress.rc = rc;
        recording->progress.error = *error;
    }
}

static int64_t waiting_since_ns(const struct fl_recording *recording)
{
    return recording->backlog.first ? recording->backlog.first->added_ns : FL_FOREVER;
}

static int commit(struct fl_recording *recording, struct fl_error *error)
{
    struct fl_writer *writer = recording->file.writer;
    writer->lost = recording->progress.lost;
    fl_monitor_leave(&recording->monitor);
    const int rc = writer->commit(writer, error);
    fl_monitor_enter(&recording->monitor);
    if (rc == 0) {
        recording->progress.safe = recording->written;
        recording->commit_due_ns = recording->unsafe_since_ns = FL_FOREVER;
    }
    return rc;
}

static int write_first(struct fl_recording *recording, struct fl_error *error)
{
    struct fl_entry *entry = recording->backlog.first->entry;
    fl_monitor_leave(&recording->monitor);
    const int rc = fl_recording_file_add(&recording->file, entry, error);
    recording->written += entry->settings != NULL;
    recording->commit_due_ns = FL_MIN(recording->commit_due_ns, fl_now_ns() + COMMIT_NS);

    fl_monitor_enter(&recording->monitor);
    recording->unsafe_since_ns = FL_MIN(recording->unsafe_since_ns, waiting_since_ns(recording));
    recording->progress.parts = recording->file.writer->parts;
    fl_entries_drop_first(&recording->backlog);
    fl_monitor_leave_changed(&recording->monitor);
    fl_monitor_enter(&recording->monitor);
    return rc;
}

static void write_all(struct fl_recording *recording)
{
    struct fl_error error;
    int rc = 0;
    fl_monitor_enter(&recording->monitor);
    recording->progress.state = FL_RECORDING_OPEN;
    recording->progress.parts = recording->file.writer->parts;
    while (rc == 0 && (recording->backlog.first || !recording->ending)) {
        const bool is_awaited = recording->unsafe_since_ns < recording->wanted_before_ns &&
                                recording->wanted_before_ns <= waiting_since_ns(recording);
        if (is_awaited || recording->commit_due_ns <= fl_now_ns())
            rc = commit(recording, &error);
        else if (recording->backlog.first)
            rc = write_first(recording, &error);
        else
            fl_monitor_wait(&recording->monitor, recording->commit_due_ns);
    }
    if (rc < 0)
        fail(recording, rc, &error);
    /* At once, so that the stream does not wait for the file to close. */
    fl_entries_clear(&recording->backlog);
    fl_monitor_leave_changed(&recording->monitor);
}

static void *run(void *context)
{
    struct fl_recording *recording = context;
    const struct fl_recording_order *order = &recording->order;
    struct fl_error error;
    int64_t frames = 0;

    int rc =
        fl_writer_open(&recording->file.writer, order->path, order->raw_path, order->form, &error);
    const bool opened = rc == 0;
    if (opened) {
        write_all(recording);
        const struct fl_recording_progress progress = fl_recording_progress(recording);
        recording->file.writer->lost = progress.lost;
        rc = fl_recording_file_close(&recording->file, progress.rc < 0 ? progress.error.text : NULL,
                                     &frames, &error);
    }

    fl_monitor_enter(&recording->monitor);
    if (rc < 0)
        fail(recording, rc, &error);
    fl_entries_clear(&recording->backlog);
    recording->unsafe_since_ns = FL_FOREVER;
    recording->progress.safe = frames;
    recording->progress.state = opened ? FL_RECORDING_CLOSED : FL_RECORDING_NEVER_OPENED;
    fl_monitor_leave_changed(&recording->monitor);
    return NULL;
}

int fl_recording_start(struct fl_recording **out, const struct fl_recording_order *order,
                       struct fl_entries *entries, struct fl_error *error)
{
    struct fl_recording *recording = malloc(sizeof *recording);
    if (!recording) {
        fl_entries_clear(entries);
        return fl_fail(error, -ENOMEM, "no memory for the recording");
    }
    *recording = (struct fl_recording){.refs = 1,
                                       .order = *order,
                                       .file = {order->config},
                                       .commit_due_ns = FL_FOREVER,
                                       .backlog = *entries,
                                       .ending = entries->frames >= order->frames,
                                       .unsafe_since_ns = FL_FOREVER,
                                       .progress.taken = entries->frames};
    recording->lost_before =
        entries->first ? entries->first->entry->lost_before : order->ledger->losses;
    for (const struct fl_entry_link *link = entries->first; link; link = link->next)
        if (link->entry->settings)
            count_lost_up_to(recording, link->entry);
    *entries = (struct fl_entries){0};
    fl_monitor_init(&recording->monitor, false);

    const int rc = fl_thread_start(&recording->thread, "fl-record", run, recording, error);
    if (rc < 0)
        fl_recording_release(recording);
    else
        *out = recording;
    return rc;
}

struct fl_recording *fl_recording_hold(struct fl_recording *recording)
{
    recording->refs++;
    return recording;
}

void fl_recording_release(struct fl_recording *recording)
{
    if (!recording || atomic_fetch_sub(&recording->refs, 1) > 1)
        return;
    fl_entries_clear(&recording->backlog);
    fl_monitor_destroy(&recording->monitor);
    free(recording);
}

void fl_recording_put(struct fl_recording *recording, struct fl_entry *entry)
{
    struct fl_entries *backlog = &recording->backlog;
    fl_monitor_enter(&recording->monitor);
    /* A frame that is larger than the backlog has it to itself. */
    while (entry && !recording->ending && backlog->first &&
           backlog->bytes + entry->bytes > (size_t)recording->order.config->record_backlog)
        fl_monitor_wait(&recording->monitor, FL_FOREVER);

    if (!recording->ending && entry && fl_entries_add(backlog, entry)) {
        recording->progress.taken += entry->settings != NULL;
        count_lost_up_to(recording, entry);
        recording->ending = recording->progress.taken == recording->order.frames;
    } else if (!recording->ending) {
        fail(recording, -ENOMEM, &(struct fl_error){"there was no memory for the next frame"});
    }
    fl_monitor_leave_changed(&recording->monitor);
}

void fl_recording_fail(struct fl_recording *recording, int rc, const struct fl_error *error)
{
    fl_monitor_enter(&recording->monitor);
    if (!recording->ending)
        fail(recording, rc, error);
    fl_monitor_leave_changed(&recording->monitor);
}

bool fl_recording_secure(struct fl_recording *recording, int64_t before_ns)
{
    fl_monitor_enter(&recording->monitor);
    const bool safe = FL_MIN(recording->unsafe_since_ns, waiting_since_ns(recording)) >= before_ns;
    recording->wanted_before_ns = FL_MAX(recording->wanted_before_ns, before_ns);
    fl_monitor_leave_changed(&recording->monitor);
    return safe;
}

void fl_recording_end(struct fl_recording *recording, int64_t left_out)
{
    fl_monitor_enter(&recording->monitor);
    if (!recording->ending)
        count_lost(recording, recording->order.ledger->losses + left_out);
    recording->ending = true;
    fl_monitor_leave_changed(&recording->monitor);
}

void fl_recording_join(struct fl_recording *recording)
{
    fl_recording_end(recording, 0);
    fl_thread_join(&recording->thread);
}

const struct fl_recording_order *fl_recording_order(const struct fl_recording *recording)
{
    return &recording->order;
}

struct fl_recording_progress fl_recording_progress(struct fl_recording *recording)
{
    fl_monitor_enter(&recording->monitor);
    struct fl_recording_progress progress = recording->progress;
    progress.waiting = recording->backlog.frames;
    progress.waiting_bytes = recording->backlog.bytes;
    fl_monitor_leave(&recording->monitor);
    return progress;
}

/* One recording: a backlog of entries, and the thread that writes them. Counted. Any thread; only
 * fl_recording_put() and fl_recording_join() wait. */
#ifndef FL_DAEMON_RECORD_RECORDING_H
#define FL_DAEMON_RECORD_RECORDING_H

#include "daemon/accounting/ledger.h"
#include "daemon/config/config.h"
#include "daemon/record/entries.h"

struct fl_recording_order {
    char path[PATH_MAX], raw_path[PATH_MAX]; /* the second only for two TIFF files */
    struct fl_recording_form form;
    char tap[32];   /* whose image stands for the results; empty for none */
    int64_t frames; /* after which it ends by itself */
    const struct fl_config *config;
    const struct fl_ledger *ledger;
};

struct fl_recording_progress {
    enum {
        FL_RECORDING_OPENING,
        FL_RECORDING_OPEN,
        FL_RECORDING_NEVER_OPENED,
        FL_RECORDING_CLOSED,
    } state;
    int64_t taken;   /* frames, of which */
    int64_t safe;    /* these are in the file even if the process is killed, */
    int64_t waiting; /* and these in the backlog */
    size_t waiting_bytes;
    int64_t lost;  /* frames of its time that were missing, dropped or rejected */
    int64_t parts; /* files of each track */
    int rc;
    struct fl_error error;
};

struct fl_recording;

/* Takes what `entries` has, as its first entries, and leaves it empty. */
int fl_recording_start(struct fl_recording **out, const struct fl_recording_order *order,
                       struct fl_entries *entries, struct fl_error *error);
struct fl_recording *fl_recording_hold(struct fl_recording *recording);
/* The last one comes after fl_recording_join(). */
void fl_recording_release(struct fl_recording *recording);

/* Waits for room. Takes its own hold. A recording that is ending ignores the entry, and NULL, for
 * one that could not be made, ends it with an error. */
void fl_recording_put(struct fl_recording *recording, struct fl_entry *entry);

/* Ends it with this error, once the backlog is written. */
void fl_recording_fail(struct fl_recording *recording, int rc, const struct fl_error *error);

/* Whether all that was put before this time is safe. If not, it soon will be. */
bool fl_recording_secure(struct fl_recording *recording, int64_t before_ns);

/* Takes no more, and closes the file when the backlog is written. Its time ends now, unless it has
 * ended by itself. The frames that are `left_out` count as lost. */
void fl_recording_end(struct fl_recording *recording, int64_t left_out);
/* Ends it, and waits for that. */
void fl_recording_join(struct fl_recording *recording);

const struct fl_recording_order *fl_recording_order(const struct fl_recording *recording);
struct fl_recording_progress fl_recording_progress(struct fl_recording *recording);

#endif

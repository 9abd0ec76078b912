/* The recordings in progress, and the requests that wait for them. Control thread only. */
#ifndef FL_DAEMON_CONTROL_RECORDING_SESSIONS_H
#define FL_DAEMON_CONTROL_RECORDING_SESSIONS_H

#include <uv.h>

#include "daemon/control/change.h"
#include "daemon/record/recording.h"

enum fl_session_kind {
    FL_SESSION_LIVE, /* record start */
    FL_SESSION_LAST, /* record last */
    FL_SESSION_KINDS,
};

struct fl_session {
    struct fl_recording_order order;
    struct fl_recording *recording;
    struct fl_request *request; /* that waits: for the file to open, or else for it to close */
    bool opening, draining;
    struct fl_error warning; /* for the reply; empty for none */
};

struct fl_recording_sessions {
    const struct fl_frame_path *path;
    struct fl_changes *changes;
    uv_timer_t timer;
    struct fl_session each[FL_SESSION_KINDS];
    json_t *last;       /* the report of the last one that has ended */
    json_t *unreported; /* and of a live one that ended by itself, until `stop` has told of it */
    int64_t failed;     /* those that an error has ended */
};

void fl_sessions_init(struct fl_recording_sessions *sessions, struct fl_changes *changes);
/* Waits until their files are whole. Returns 0, or the first failure. No drain may be left. */
int fl_sessions_finish(struct fl_recording_sessions *sessions, struct fl_error *error);

/* The session must have its request and its order. Takes what `entries` has. Returns false if it
 * has failed the request instead. */
bool fl_sessions_begin(struct fl_recording_sessions *sessions, struct fl_session *session,
                       struct fl_entries *entries);
/* The same for the live session, which then takes the frames that come. */
void fl_sessions_begin_live(struct fl_recording_sessions *sessions);
/* Of its file, without the directory. */
const char *fl_session_name(const struct fl_session *session);

/* Ends the request with `unreported`, which there must be. */
void fl_sessions_tell_unreported(struct fl_recording_sessions *sessions,
                                 struct fl_request *request);

/* As fl_recording_secure(), for the live one if there is one. */
bool fl_sessions_secure(struct fl_recording_sessions *sessions, int64_t before_ns);
/* Adds "; " and a clause if frames wait for the disk. */
void fl_sessions_name_obstacle(struct fl_recording_sessions *sessions, struct fl_text *text);

/* The live recording as the status has it, or null. */
json_t *fl_sessions_live_json(struct fl_recording_sessions *sessions);

/* Whether any frame is still waiting for the disk. */
bool fl_sessions_have_backlog(const struct fl_recording_sessions *sessions);

#endif

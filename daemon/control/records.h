/* The recordings in progress, and the requests that wait for them. Control thread only. */
#ifndef FL_DAEMON_CONTROL_RECORDS_H
#define FL_DAEMON_CONTROL_RECORDS_H

#include "daemon/control/server.h"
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

struct fl_records {
    uv_timer_t timer;
    struct fl_session sessions[FL_SESSION_KINDS];
    json_t *last;    /* the report of the last one that has ended */
    json_t *unheard; /* and of a live one that ended by itself, until `stop` has told of it */
    int64_t failed;  /* those that an error has ended */
};

void fl_records_init(struct fl_control *control);
/* Waits until their files are whole. Returns 0, or the first failure. No drain may be left. */
int fl_records_finish(struct fl_control *control, struct fl_error *error);

/* The session must have its request and its order. Takes what `entries` has. Returns false if it
 * has failed the request instead. */
bool fl_session_begin(struct fl_session *session, struct fl_entries *entries);
/* Of its file, without the directory. */
const char *fl_session_name(const struct fl_session *session);

/* Ends the request with `unheard`, which there must be. */
void fl_records_tell_unheard(struct fl_request *request);

/* As fl_recording_secure(), for the live one if there is one. */
bool fl_records_secure(struct fl_control *control, int64_t before_ns);
/* Adds "; " and a clause if frames wait for the disk. */
void fl_records_name_obstacle(struct fl_control *control, struct fl_text *text);

/* The members `recording`, `last_recording` and `recorder` of the status. */
json_t *fl_recording_json(struct fl_control *control);
json_t *fl_last_recording_json(struct fl_control *control);
json_t *fl_recorder_json(struct fl_control *control);

/* Whether any frame is still waiting for the disk. */
bool fl_records_are_behind(const struct fl_control *control);

#endif

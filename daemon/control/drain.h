/* Waiting, without blocking the loop, until the frames received so far have left. Control thread.
 */
#ifndef FL_DAEMON_CONTROL_DRAIN_H
#define FL_DAEMON_CONTROL_DRAIN_H

#include "base/text.h"
#include "daemon/control/recording_sessions.h"
#include "daemon/control/socket_events.h"

enum fl_drain_goal {
    FL_DRAIN_PIPELINE, /* the outputs have been handed the results */
    FL_DRAIN_SUMS,     /* and a recording that stops has been handed the open sums */
    FL_DRAIN_OUTPUTS,  /* the outputs have sent the results, and a recording has them safe */
    FL_DRAIN_COUNTED,  /* the same, but only for frames that the inputs have counted already */
    FL_DRAIN_TO_STOP,  /* the inputs take no more, and lossless readers have read everything */
};

struct fl_drains {
    const struct fl_frame_path *path;
    struct fl_socket_events *events;
    struct fl_recording_sessions *sessions;
    uv_timer_t timer;
    struct fl_drain *first;
};

/* `obstacle` is NULL, or says what is left and what holds it, to follow "with". */
typedef void fl_drained(void *context, const char *obstacle);

void fl_drains_init(struct fl_drains *drains, uv_loop_t *loop, const struct fl_frame_path *path,
                    struct fl_socket_events *events, struct fl_recording_sessions *sessions);
/* Unless it fails, `done` is called once, later. */
int fl_drains_start(struct fl_drains *drains, enum fl_drain_goal goal, int64_t timeout_ns,
                    fl_drained *done, void *context);
void fl_drains_cancel(struct fl_drains *drains);

/* Adds such an obstacle, as things stand. */
void fl_drains_name_obstacle(struct fl_drains *drains, struct fl_text *text);

#endif

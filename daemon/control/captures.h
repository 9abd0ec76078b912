/* Requests that wait, without blocking the loop, for the frames of a capture. */
#ifndef FL_DAEMON_CONTROL_CAPTURES_H
#define FL_DAEMON_CONTROL_CAPTURES_H

#include "daemon/control/change.h"
#include "daemon/pipeline/capture.h"

/* Lasts as long as its request. */
struct fl_vigil {
    struct fl_request *request;
    struct fl_capture *capture;
    int64_t patience_ns; /* for each frame */

    fl_edit *edit; /* set while frames are awaited */
    int64_t seen, seen_ns;
};

struct fl_captures {
    uv_timer_t timer;
    struct fl_vigil vigils[FL_CAPTURE_KINDS];
};

void fl_captures_init(struct fl_control *control);

/* Gives the request a capture, and reads its "timeout_ms". Returns NULL if it has ended the request
 * instead, as when another has one of this kind. */
struct fl_capture *fl_captures_claim(struct fl_request *request, enum fl_capture_kind kind,
                                     int64_t frames);
/* Takes the frames from now on, and then queues `edit`; or fails the request. */
void fl_captures_await(struct fl_control *control, enum fl_capture_kind kind, fl_edit *edit);
/* For that edit. */
struct fl_capture *fl_captures_of(const struct fl_request *request, enum fl_capture_kind kind);

/* Fails the request that awaits frames of this kind. Returns false if none does. */
bool fl_captures_give_up(struct fl_control *control, enum fl_capture_kind kind, const char *why);

#endif

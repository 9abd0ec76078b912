/* Requests that wait, without blocking the loop, for the frames of a capture, and then make a
 * change from them. Control thread only. */
#ifndef FL_DAEMON_CONTROL_CAPTURE_REQUESTS_H
#define FL_DAEMON_CONTROL_CAPTURE_REQUESTS_H

#include "daemon/control/change.h"
#include "daemon/pipeline/capture.h"

/* Is zeroed while no request has it. */
struct fl_capture_request {
    struct fl_request *request;
    struct fl_capture *capture; /* the edit may read it */
    const char *subject;        /* optional: what is being taken, for the status */
    int64_t timeout_ns;         /* for each frame */

    fl_edit *edit; /* set while frames are awaited */
    int64_t seen, seen_ns, first_seen_ns;
};

struct fl_capture_requests {
    struct fl_changes *changes;
    uv_timer_t timer;
    struct fl_capture_request each[FL_CAPTURE_KINDS];
};

void fl_capture_requests_init(struct fl_capture_requests *requests, struct fl_changes *changes);

/* Gives the request a capture, to be released when the request has ended. Returns NULL if it has
 * failed the request instead, as when another has one of this kind. */
struct fl_capture_request *fl_capture_requests_claim(struct fl_capture_requests *requests,
                                                     enum fl_capture_kind kind,
                                                     struct fl_request *request, int64_t frames,
                                                     double timeout_ms, const char *mode);
void fl_capture_requests_release(struct fl_capture_requests *requests, enum fl_capture_kind kind);

/* Takes the frames from now on, and then queues `edit`; or fails the request. */
void fl_capture_requests_await(struct fl_capture_requests *requests, enum fl_capture_kind kind,
                               fl_edit *edit);
/* Fails the request that awaits frames of this kind. Returns false if none does. */
bool fl_capture_requests_cancel(struct fl_capture_requests *requests, enum fl_capture_kind kind,
                                const char *why);

#endif

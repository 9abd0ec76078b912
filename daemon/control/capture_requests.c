#include "daemon/control/capture_requests.h"

#include <errno.h>
#include <inttypes.h>

#include "daemon/accounting/ledger.h"
#include "daemon/pipeline/pump.h"
#include "daemon/shutdown.h"

enum {
    POLL_MS = 2
};

static const char *const nouns[] = {
    [FL_CAPTURE_SUMS] = "calibration", [FL_CAPTURE_STAGES] = "snapshot"};

void fl_capture_requests_init(struct fl_capture_requests *requests, struct fl_changes *changes)
{
    *requests = (struct fl_capture_requests){changes};
    uv_timer_init(changes->loop, &requests->timer);
    requests->timer.data = requests;
}

struct fl_capture_request *fl_capture_requests_claim(struct fl_capture_requests *requests,
                                                     enum fl_capture_kind kind,
                                                     struct fl_request *request, int64_t frames,
                                                     double timeout_ms, const char *mode)
{
    struct fl_capture_request *waiting = &requests->each[kind];
    if (waiting->request) {
        fl_request_fail(request, -EBUSY, "another %s is in progress", nouns[kind]);
        return NULL;
    }
    if (!(waiting->capture = fl_capture_create(kind, frames))) {
        fl_request_fail(request, -ENOMEM, "no memory for the %s", nouns[kind]);
        return NULL;
    }
    waiting->capture->mode.present = mode;
    snprintf(waiting->capture->mode.value, sizeof waiting->capture->mode.value, "%s",
             mode ? mode : "");
    waiting->request = request;
    waiting->timeout_ns = (int64_t)(timeout_ms * FL_NS_PER_MS);
    return waiting;
}

void fl_capture_requests_release(struct fl_capture_requests *requests, enum fl_capture_kind kind)
{
    fl_capture_release(requests->each[kind].capture);
    requests->each[kind] = (struct fl_capture_request){0};
}

/* Returns the edit that was to follow, or NULL if no frames were awaited. */
static fl_edit *stop_taking(struct fl_capture_requests *requests, enum fl_capture_kind kind)
{
    fl_edit *edit = requests->each[kind].edit;
    requests->each[kind].edit = NULL;
    if (edit)
        fl_pump_capture(requests->changes->path->pump, kind, NULL);
    return edit;
}

bool fl_capture_requests_cancel(struct fl_capture_requests *requests, enum fl_capture_kind kind,
                                const char *why)
{
    const struct fl_capture_request *waiting = &requests->each[kind];
    if (!stop_taking(requests, kind))
        return false;
    char progress[80] = "";
    if (waiting->capture->wanted > 1)
        snprintf(progress, sizeof progress, " after %" PRId64 " of %" PRId64 " frames",
                 (int64_t)waiting->capture->finished, waiting->capture->wanted);
    fl_request_fail(waiting->request, -ECANCELED, "the %s was given up%s: %s", nouns[kind],
                    progress, why);
    return true;
}

/* A decay may end before it has all the frames that are wanted. */
static bool has_run_out(const struct fl_capture_request *waiting, int64_t arrived, int64_t now_ns)
{
    const struct fl_capture *capture = waiting->capture;
    if (!capture->decay || arrived > waiting->seen || capture->finished < FL_FEWEST_DECAY_FRAMES)
        return false;
    const int64_t interval_ns = (waiting->seen_ns - waiting->first_seen_ns) / FL_MAX(arrived, 1);
    return capture->ended_at == arrived ||
           now_ns - waiting->seen_ns >
               FL_CLAMP(4 * interval_ns, waiting->timeout_ns / 10, waiting->timeout_ns);
}

static void update(struct fl_capture_requests *requests, enum fl_capture_kind kind)
{
    struct fl_capture_request *waiting = &requests->each[kind];
    /* The count first: a frame that fails the capture is still counted, afterwards. */
    const int64_t finished = waiting->capture->finished, now_ns = fl_now_ns();
    const int64_t arrived = waiting->capture->arrived;

    if (waiting->capture->failure) {
        fl_capture_requests_cancel(requests, kind, waiting->capture->error.text);
    } else if (finished == waiting->capture->wanted || has_run_out(waiting, arrived, now_ns)) {
        fl_changes_queue(requests->changes, waiting->request, stop_taking(requests, kind));
    } else if (arrived > waiting->seen) {
        waiting->first_seen_ns = waiting->seen ? waiting->first_seen_ns : now_ns;
        waiting->seen = arrived;
        waiting->seen_ns = now_ns;
    } else if (now_ns - waiting->seen_ns > waiting->timeout_ns) {
        const bool held = fl_ledger_read(requests->changes->path->ledger).in_flight > 0;
        struct fl_error why;
        fl_error_set(&why, "no frame%s came%s for %g s%s",
                     waiting->capture->mode.present ? " of that mode" : "",
                     waiting->capture->passed_over ? " with the beam on" : "",
                     (double)waiting->timeout_ns / FL_NS_PER_S,
                     held ? "; some are held up, and drain tells by what" : "");
        fl_capture_requests_cancel(requests, kind, why.text);
    }
}

static void poll_captures(uv_timer_t *timer)
{
    struct fl_capture_requests *requests = timer->data;
    bool any = false;
    for (int kind = 0; kind < FL_CAPTURE_KINDS; kind++) {
        if (requests->each[kind].edit) {
            any = true;
            update(requests, kind);
        }
    }
    if (!any)
        uv_timer_stop(timer);
}

void fl_capture_requests_await(struct fl_capture_requests *requests, enum fl_capture_kind kind,
                               fl_edit *edit)
{
    struct fl_capture_request *waiting = &requests->each[kind];
    waiting->edit = edit;
    waiting->seen_ns = fl_now_ns();
    fl_pump_capture(requests->changes->path->pump, kind, waiting->capture);
    /* Only a timer that is being closed refuses. */
    if (uv_timer_start(&requests->timer, poll_captures, POLL_MS, POLL_MS) < 0)
        fl_capture_requests_cancel(requests, kind, FL_STOPPING);
}

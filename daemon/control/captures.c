#include "daemon/control/captures.h"

#include <errno.h>
#include <inttypes.h>

#include "daemon/control/commands.h"
#include "daemon/control/control.h"

enum {
    POLL_MS = 2
};
#define DEFAULT_PATIENCE_NS (30 * FL_NS_PER_S)

static const char *const nouns[] = {
    [FL_CAPTURE_SUMS] = "calibration", [FL_CAPTURE_STAGES] = "snapshot"};

void fl_captures_init(struct fl_control *control)
{
    uv_timer_init(&control->loop, &control->captures.timer);
}

static void end_vigil(struct fl_request *request)
{
    for (int kind = 0; kind < FL_CAPTURE_KINDS; kind++) {
        struct fl_vigil *vigil = &request->control->captures.vigils[kind];
        if (vigil->request == request) {
            fl_capture_release(vigil->capture);
            *vigil = (struct fl_vigil){0};
        }
    }
}

struct fl_capture *fl_captures_claim(struct fl_request *request, enum fl_capture_kind kind,
                                     int64_t frames)
{
    struct fl_vigil *vigil = &request->control->captures.vigils[kind];
    struct fl_error error;
    int64_t patience_ns = DEFAULT_PATIENCE_NS;

    int rc = fl_member_timeout(request, 1, &patience_ns, &error);
    if (rc == 0 && vigil->request)
        rc = fl_fail(&error, -EBUSY, "another %s is in progress", nouns[kind]);
    if (rc == 0 && !(vigil->capture = fl_capture_create(kind, frames)))
        rc = fl_fail(&error, -ENOMEM, "no memory for the %s", nouns[kind]);
    if (rc < 0) {
        fl_request_fail(request, rc, "%s", error.text);
        return NULL;
    }
    vigil->request = request;
    vigil->patience_ns = patience_ns;
    request->ended = end_vigil;
    return vigil->capture;
}

struct fl_capture *fl_captures_of(const struct fl_request *request, enum fl_capture_kind kind)
{
    return request->control->captures.vigils[kind].capture;
}

/* Returns the edit that was to follow, or NULL if no frames were awaited. */
static fl_edit *stop_taking(struct fl_control *control, enum fl_capture_kind kind)
{
    fl_edit *edit = control->captures.vigils[kind].edit;
    control->captures.vigils[kind].edit = NULL;
    if (edit)
        fl_pump_capture(control->daemon->pump, kind, NULL);
    return edit;
}

bool fl_captures_give_up(struct fl_control *control, enum fl_capture_kind kind, const char *why)
{
    const struct fl_vigil *vigil = &control->captures.vigils[kind];
    if (!stop_taking(control, kind))
        return false;
    char progress[80] = "";
    if (vigil->capture->wanted > 1)
        snprintf(progress, sizeof progress, " after %" PRId64 " of %" PRId64 " frames",
                 (int64_t)vigil->capture->finished, vigil->capture->wanted);
    fl_request_fail(vigil->request, -ECANCELED, "the %s was given up%s: %s", nouns[kind], progress,
                    why);
    return true;
}

static void look(struct fl_control *control, enum fl_capture_kind kind)
{
    struct fl_vigil *vigil = &control->captures.vigils[kind];
    /* The count first: a frame that fails the capture is still counted, afterwards. */
    const int64_t finished = vigil->capture->finished, now_ns = fl_now_ns();

    if (vigil->capture->failure) {
        fl_captures_give_up(control, kind, vigil->capture->error.text);
    } else if (finished == vigil->capture->wanted) {
        fl_change_queue(vigil->request, stop_taking(control, kind));
    } else if (finished > vigil->seen) {
        vigil->seen = finished;
        vigil->seen_ns = now_ns;
    } else if (now_ns - vigil->seen_ns > vigil->patience_ns) {
        const bool held = fl_ledger_read(&control->daemon->ledger).in_flight > 0;
        struct fl_error why;
        fl_error_set(&why, "no frame came%s for %g s%s",
                     vigil->capture->passed_over ? " with the beam on" : "",
                     (double)vigil->patience_ns / FL_NS_PER_S,
                     held ? "; some are held up, and drain tells by what" : "");
        fl_captures_give_up(control, kind, why.text);
    }
}

static void poll_captures(uv_timer_t *timer)
{
    struct fl_control *control = timer->loop->data;
    bool any = false;
    for (int kind = 0; kind < FL_CAPTURE_KINDS; kind++) {
        if (control->captures.vigils[kind].edit) {
            any = true;
            look(control, kind);
        }
    }
    if (!any)
        uv_timer_stop(timer);
}

void fl_captures_await(struct fl_control *control, enum fl_capture_kind kind, fl_edit *edit)
{
    struct fl_vigil *vigil = &control->captures.vigils[kind];
    vigil->edit = edit;
    vigil->seen_ns = fl_now_ns();
    fl_pump_capture(control->daemon->pump, kind, vigil->capture);
    /* Only a timer that is being closed refuses. */
    if (uv_timer_start(&control->captures.timer, poll_captures, POLL_MS, POLL_MS) < 0)
        fl_captures_give_up(control, kind, FL_STOPPING);
}

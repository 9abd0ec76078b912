#include "daemon/control/health.h"

#include <errno.h>

#include "daemon/control/control.h"

static void sample(struct fl_control *control)
{
    struct fl_health *health = &control->watch.health;
    struct fl_daemon *daemon = control->daemon;
    const struct fl_accounts accounts = fl_ledger_read(&daemon->ledger);

    /* Other losses are frames turned away at the door, which goes on while the rest are stuck. */
    const int64_t departures = accounts.processed + accounts.lost[FL_REJECTED_CALIBRATION] +
                               accounts.lost[FL_DROPPED_MEMORY];
    /* The wait for a frame that is out of order ends by itself. */
    const bool excused = fl_intake_is_waiting(daemon->intake) && fl_egress_is_idle(daemon->egress);
    if (accounts.in_flight == 0 || departures != health->departures || excused ||
        !health->moving_ns)
        *health = (struct fl_health){departures, fl_now_ns()};
}

int fl_health_check(struct fl_control *control, struct fl_error *why)
{
    sample(control);
    const double still_ms = (double)(fl_now_ns() - control->watch.health.moving_ns) / FL_NS_PER_MS;
    if (still_ms <= control->daemon->config->stuck_ms)
        return 0;

    char words[sizeof why->text];
    struct fl_text obstacle = fl_text_over(words, sizeof words);
    fl_drain_name_obstacle(control, &obstacle);
    return fl_fail(why, -ETIMEDOUT, "no frame has left for %.1f s, with %s", still_ms / 1e3, words);
}

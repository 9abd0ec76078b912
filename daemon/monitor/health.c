#include "daemon/monitor/health.h"

#include <errno.h>

#include "daemon/control/control.h"

static void sample(struct fl_control *control)
{
    struct fl_health *health = &control->watch.health;
    struct fl_daemon *daemon = control->daemon;
    const struct fl_accounts accounts = fl_ledger_read(&daemon->ledger);

    /* Other losses are frames refused on arrival, which goes on while the rest are stuck. */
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
    if (still_ms <= control->daemon->stuck_ms)
        return 0;

    char words[sizeof why->text];
    struct fl_text obstacle = fl_text_over(words, sizeof words);
    fl_drain_name_obstacle(control, &obstacle);
    return fl_fail(why, -ETIMEDOUT, "no frame has left for %.1f s, with %s", still_ms / 1e3, words);
}

bool fl_health_has_pulse(struct fl_control *control, struct fl_pulse *last)
{
    struct fl_daemon *daemon = control->daemon;
    sample(control);
    struct fl_pulse now = {control->watch.health.moving_ns};
    for (int i = 0; i < daemon->config->outputs.count; i++)
        now.waited_ns += daemon->ports[i].waited_ns;
    if (daemon->ring)
        now.waited_ns += fl_ring_figures(daemon->ring).waited_ns;

    /* An input that hangs between two frames has none in flight to show for it. */
    bool inputs_turn = true;
    for (int i = 0; i < daemon->config->inputs.count; i++) {
        const struct fl_input *input = &daemon->inputs[i];
        now.turns[i] = input->messages + input->empty_ns;
        inputs_turn &= now.turns[i] != last->turns[i] || input->stopped;
    }
    /* With frames in flight, an input may be waiting for a buffer. */
    const bool works = now.moving_ns != last->moving_ns &&
                       (inputs_turn || fl_ledger_read(&daemon->ledger).in_flight > 0);
    const bool waits = now.waited_ns != last->waited_ns || fl_records_are_behind(control);
    *last = now;
    return works || waits;
}

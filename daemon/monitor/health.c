/** reference: figures Health
 * `/healthz` answers 200 and `ok`, or 503 and a sentence on what holds the frames. The pipeline is
 * *stuck* when frames are in flight and none has left for `--stuck-ms`. The usual cause is a
 * lossless reader that has stopped, or a `push` output that has no reader. The log says so too, and
 * `status` has the sentence as `stuck`.
 *
 * A daemon that gets no frames is healthy, and so is one that waits within `--reorder-ms`. One that
 * drops frames is healthy while others pass; the [alerts](alerts.md) watch for losses.
 */
#include "daemon/monitor/health.h"

#include <errno.h>

#include "daemon/input/input.h"
#include "daemon/output/port.h"
#include "daemon/pipeline/egress.h"
#include "daemon/ring/ring.h"

static void sample(struct fl_health *health)
{
    const struct fl_frame_path *path = health->path;
    const struct fl_accounts accounts = fl_ledger_read(path->ledger);

    /* Other losses are frames refused on arrival, which goes on while the rest are stuck. */
    const int64_t departures = accounts.processed + accounts.lost[FL_REJECTED_CALIBRATION] +
                               accounts.lost[FL_DROPPED_MEMORY];
    /* The wait for a frame that is out of order ends by itself. */
    const bool excused = fl_intake_is_waiting(path->intake) && fl_egress_is_idle(path->egress);
    if (accounts.in_flight == 0 || departures != health->departures || excused ||
        !health->moving_ns) {
        health->departures = departures;
        health->moving_ns = fl_now_ns();
    }
}

int fl_health_check(struct fl_health *health, struct fl_error *why)
{
    sample(health);
    const double still_ms = (double)(fl_now_ns() - health->moving_ns) / FL_NS_PER_MS;
    if (still_ms <= health->stuck_ms)
        return 0;

    char words[sizeof why->text];
    struct fl_text obstacle = fl_text_over(words, sizeof words);
    fl_drains_name_obstacle(health->drains, &obstacle);
    return fl_fail(why, -ETIMEDOUT, "no frame has left for %.1f s, with %s", still_ms / 1e3, words);
}

bool fl_health_is_alive(struct fl_health *health, struct fl_progress *last)
{
    const struct fl_frame_path *path = health->path;
    sample(health);
    struct fl_progress now = {health->moving_ns};
    for (int i = 0; i < path->config->outputs.count; i++)
        now.waited_ns += path->ports[i].waited_ns;
    if (path->ring)
        now.waited_ns += fl_ring_figures(path->ring).waited_ns;

    /* An input that hangs between two frames has none in flight to show for it. */
    bool inputs_turn = true;
    for (int i = 0; i < path->config->inputs.count; i++) {
        const struct fl_input *input = &path->inputs[i];
        now.turns[i] = input->messages + input->empty_ns;
        inputs_turn &= now.turns[i] != last->turns[i] || input->stopped;
    }
    /* With frames in flight, an input may be waiting for a buffer. */
    const bool works = now.moving_ns != last->moving_ns &&
                       (inputs_turn || fl_ledger_read(path->ledger).in_flight > 0);
    /* If the readers hold every result buffer, the pump waits for them, and egress does not. */
    const bool all_lent = fl_egress_is_idle(path->egress) && fl_pool_is_exhausted(path->results);
    const bool waits = now.waited_ns != last->waited_ns || all_lent ||
                       fl_sessions_have_backlog(health->drains->sessions);
    *last = now;
    return works || waits;
}

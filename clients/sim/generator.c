#include "clients/sim/generator.h"

#include <errno.h>
#include <string.h>

#include "base/common.h"

/** reference: simulator Obeying the daemon
 *
 * With `--regulation`, the simulated generator obeys the daemon's
 * [requests](protocol.md#requests-to-the-generator): each multiplies the dose once. Frames then
 * carry the dose in `meta`, as `{"dose": ...}`. This cannot be combined with `--loop` or
 * `--write-frames`.
 *
 * A frame waits up to `--request-wait` for the request that is due, which makes `--delay` exact on
 * any host. If the request does not come, the dose is held. The number of such frames is shown at
 * the end.
 */

int fl_generator_open(struct fl_generator *generator, const struct fl_generator_spec *spec,
                      const char *series)
{
    *generator = (struct fl_generator){spec, .series = series ? series : ""};
    return spec->endpoint ? fluorod_regulation_open(&generator->regulation, spec->endpoint) : 0;
}

void fl_generator_close(struct fl_generator *generator)
{
    fluorod_regulation_close(generator->regulation);
}

/* One that comes after it was due is never applied. */
static void note(struct fl_generator *generator, const struct fluorod_request *request, int64_t due)
{
    if (request->frame >= due && request->frame < due + generator->spec->delay &&
        strcmp(request->series ? request->series : "", generator->series) == 0)
        generator->pending[request->frame % FL_MAX_GENERATOR_DELAY] =
            (struct fl_pending_request){request->frame, request->factor};
}

/* Waiting makes the delay exact, however slow the host is. */
int fl_generator_regulate(struct fl_generator *generator, int64_t frame, double *dose)
{
    const struct fl_generator_spec *spec = generator->spec;
    const int64_t due = frame - spec->delay;
    if (!generator->regulation || due < 0)
        return 0;

    const struct fl_pending_request *pending = &generator->pending[due % FL_MAX_GENERATOR_DELAY];
    const int64_t deadline_ns = fl_now_ns() + (int64_t)(spec->wait_s * FL_NS_PER_S);
    while (pending->frame != due || pending->factor == 0) {
        const int left_ms = (int)FL_MAX((deadline_ns - fl_now_ns()) / FL_NS_PER_MS, 0);
        const struct fluorod_request *request;
        const int rc = fluorod_regulation_receive(generator->regulation, &request, left_ms);
        generator->unanswered += rc == -ETIMEDOUT;
        if (rc < 0)
            return rc == -ETIMEDOUT ? 0 : rc;
        note(generator, request, due);
    }
    *dose = FL_CLAMP(*dose * pending->factor, spec->min_dose, spec->max_dose);
    return 0;
}

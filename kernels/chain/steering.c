#include "kernels/chain/steering.h"

#include <math.h>
#include <string.h>

#include "base/common.h"

/* A delay is possible while its misfit is within this of the best. */
#define POSSIBLE_MISFIT 0.03
/* None falls farther behind, so one request that fails to show brings the longer ones back. */
#define MOST_MISFIT 0.1
#define MISFIT_KEPT 0.98 /* from one level to the next */

/* A delay beyond the law's is believed once its match is this much over twice that of any within.
 */
#define LEAST_MATCH 0.002
/* The share of a request that shows at once. One that ramps shows less, and more is the patient. */
#define LEAST_FOLLOWED 0.25
#define MOST_FOLLOWED 1.5

#define LEAST_MOVEMENT 0.01
/* Errors must add up to this to be more than the tube's flicker. */
#define LEAST_PERSISTENCE 0.12
/* From this gain on, an error that persists is undone at once. */
#define WHOLE_GAIN 0.2

void fl_steering_advance(struct fl_steering *steering, int64_t frames)
{
    steering->level_age += frames;
    for (int frame = 0; frame < FL_MIN(frames, FL_MAX_DELAY); frame++) {
        for (int i = 0; i < FL_MAX_DELAY; i++)
            steering->delays[i].shown += steering->requests[i];
        memmove(steering->requests + 1, steering->requests,
                sizeof steering->requests - sizeof *steering->requests);
        steering->requests[0] = 0;
    }
}

/* Returns how many delays to allow for. A misfit would favour the long ones for a generator that is
 * at its limit, while a match needs the level to have moved. It fades with movement, not time. */
static int match_delays(struct fl_steering *steering, int max_delay, double change)
{
    double within = 0, beyond = 0;
    int delay = 0;
    for (int i = 0; i < FL_MAX_DELAY; i++) {
        const double shown = steering->delays[i].shown;
        double *match = &steering->delays[i].match;
        const double weight = shown * shown;
        const bool follows =
            change * shown > LEAST_FOLLOWED * weight && change * shown < MOST_FOLLOWED * weight;
        *match = *match / (1 + change * change) + (follows ? weight : -weight);
        if (i < max_delay) {
            within = fmax(within, *match);
        } else if (!follows && fabs(shown) > LEAST_PERSISTENCE) {
            *match = fmin(*match, 0); /* or a dead generator would pass for a slow one */
        } else if (*match > beyond) {
            beyond = *match;
            delay = i + 1;
        }
    }
    return beyond > LEAST_MATCH + 2 * within ? FL_MIN(delay * 3 / 2, FL_MAX_DELAY) : max_delay;
}

static void judge_delays(struct fl_steering *steering, int count, double change)
{
    double best = INFINITY;
    for (int i = 0; i < count; i++) {
        double *misfit = &steering->delays[i].misfit;
        *misfit = MISFIT_KEPT * *misfit + fabs(change - steering->delays[i].shown);
        best = fmin(best, *misfit);
    }
    for (int i = 0; i < FL_MAX_DELAY; i++) {
        double *misfit = &steering->delays[i].misfit;
        *misfit = i < count && steering->has_level ? fmin(*misfit - best, MOST_MISFIT) : 0;
        steering->delays[i].shown = 0;
    }
}

/* The size of error that is left, whichever possible delay is the true one. */
static double certain_error(const struct fl_steering *steering, int count, double error)
{
    double least = fabs(error), under_way = 0;
    for (int i = 0; i < count; i++) {
        under_way += steering->requests[i];
        if (steering->delays[i].misfit <= POSSIBLE_MISFIT)
            least = fmin(least, error > 0 ? error - under_way : under_way - error);
    }
    return fmax(least, 0);
}

double fl_steering_correct(struct fl_steering *steering, const struct fl_steering_law *law,
                           double level, double target)
{
    const double sign = level < target ? 1 : -1;
    const double change = steering->has_level ? log(level) - steering->level : 0;
    const int count = match_delays(steering, law->max_delay, change);
    const double earlier = steering->level_age <= count ? sign * steering->error : 0;
    judge_delays(steering, count, change);
    steering->has_level = true;
    steering->level = log(level);
    steering->level_age = 0;
    const double error = certain_error(steering, count, log(target / level));

    /* A generator that ramps has not finished while the level still moves. */
    steering->error = 0;
    if (fabs(expm1(-sign * error)) <= law->dead_band ||
        (earlier <= 0 && sign * change > LEAST_MOVEMENT))
        return 1;
    steering->error = sign * error;
    steering->persistence = error + (earlier > 0 ? steering->persistence : 0);

    double step = 0;
    if (earlier <= 0)
        step = law->gain * error;
    else if (steering->persistence > LEAST_PERSISTENCE)
        step = fmin(law->gain / WHOLE_GAIN, 1) * fmin(error, earlier);
    return FL_CLAMP(exp(sign * step), 1 / law->max_step, law->max_step);
}

void fl_steering_note(struct fl_steering *steering, double request)
{
    steering->requests[0] = log(request);
    /* What rounding leaves of an error that was undone is none, and neither is a change of sign. */
    const double left = steering->error - steering->requests[0];
    steering->error = left * steering->error > 0 && fabs(left) > 1e-9 ? left : 0;
}

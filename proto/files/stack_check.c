/* Whether frames may be averaged. The Python client's _averaging.py has the same rules. */
#include <errno.h>
#include <math.h>

#include "base/common.h"
#include "proto/files/stack.h"

/** reference: files Averaging
 *
 * All frames of all files that you give for a dark, a flat or a gain map are averaged with equal
 * weights, in double precision. They must have the same size.
 *
 * A gain map holds factors. What some manufacturers call a gain image is an exposure, so load that
 * as a flat. A `uint16` gain map is in fixed point with 14 fraction bits, where 0 marks a defect,
 * and it must be a single frame.
 *
 * A pixel's mean leaves out the frames in which it has no data. That is so if it is NaN or
 * infinite, if it matches the daemon's `--invalid`, if it has all of 32 bits set, or if it has all
 * bits set in a DECTRIS master file or in a file that marks such pixels, as those that fluorod
 * writes do. A pixel that has no data in any frame becomes NaN.
 *
 * If the mean levels of the frames differ by more than noise explains, the stack is refused in the
 * following cases, unless a file has the option `force`:
 *
 * | Error | Condition |
 * |---|---|
 * | A dark is lit | The brightest frame exceeds the dimmest by both 5 % and 328 counts, or by both 50 % and three times a pixel's noise. |
 * | A flat is unlit | The dimmest frame is below 40 % of the mean level. |
 * | The gains differ | The levels span more than 25 % of their mean. |
 *
 * These rules also refuse a JUNGFRAU pedestal or gain file, because its planes G0, G1 and G2 must
 * not be averaged. [Load it as such](#jungfrau), or select G0 with `channel=0`. After averaging,
 * the daemon [checks the result](calibration.md).
 */

#define FEWEST_PIXELS 16 /* that tell a level from noise */
#define LIT_COUNTS (0.005 * UINT16_MAX)

/* Of the frames that have data in at least half as many pixels as the fullest. */
struct spread {
    int64_t dimmest, brightest; /* which frames */
    double low, high, mean;     /* of their levels */
    double noise;               /* of a pixel, beyond what all do together */
    double pixels;
};

static double noise_of(const struct fl_stack *stack)
{
    long double squares = stack->squares, sum = 0, samples = 0, pixels = 0;
    for (size_t i = 0; i < fl_shape_pixels(stack->shape); i++) {
        const int64_t count = stack->frames - stack->absences[i];
        squares -= count ? (long double)stack->sums[i] * stack->sums[i] / count : 0;
        pixels += count > 0;
    }
    for (int64_t i = 0; i < stack->frames; i++) {
        const struct fl_level *level = &stack->levels[i];
        squares -= level->count ? (long double)level->sum * level->sum / level->count : 0;
        sum += level->sum;
        samples += level->count;
    }
    squares += sum * sum / samples;
    /* Less than that is left by rounding. */
    return squares > 1e-12 * stack->squares && samples > pixels
               ? sqrt((double)(squares / (samples - pixels)))
               : 0;
}

static struct spread spread_of(const struct fl_stack *stack)
{
    struct spread spread = {.low = INFINITY, .high = -INFINITY};
    for (int64_t i = 0; i < stack->frames; i++)
        spread.pixels = FL_MAX(spread.pixels, stack->levels[i].count);
    if (spread.pixels < FEWEST_PIXELS)
        return (struct spread){.pixels = 1};

    double frames = 0;
    for (int64_t i = 0; i < stack->frames; i++) {
        if (stack->levels[i].count < spread.pixels / 2)
            continue;
        const double level = stack->levels[i].sum / stack->levels[i].count;
        spread.dimmest = level < spread.low ? i : spread.dimmest;
        spread.brightest = level > spread.high ? i : spread.brightest;
        spread.low = FL_MIN(spread.low, level);
        spread.high = FL_MAX(spread.high, level);
        frames++;
        spread.mean += (level - spread.mean) / frames;
    }
    spread.noise = noise_of(stack);
    return spread;
}

/* Returns NULL if there is nothing against them. */
static const char *objection(enum fl_image_role role, const struct spread *spread)
{
    const double rise = spread->high - spread->low, floor = fabs(spread->low);
    if (!(rise > 10 * spread->noise / sqrt(spread->pixels)))
        return NULL;

    if (role == FL_ROLE_GAIN)
        return rise > 0.25 * fabs(spread->mean) ? "these are different gains" : NULL;
    if (role == FL_ROLE_FLAT)
        return spread->low < 0.4 * spread->mean ? "a frame among the flats is unlit" : NULL;
    const bool lit = (rise > LIT_COUNTS && rise > 0.05 * floor) ||
                     (spread->noise > 0 && rise > 3 * spread->noise && rise > 0.5 * floor);
    return lit ? "a frame among the darks is lit" : NULL;
}

int fl_stack_check(const struct fl_stack *stack, struct fl_error *error)
{
    if (stack->frames < 2 || stack->role == FL_ROLE_PLAIN)
        return 0;
    const struct spread spread = spread_of(stack);
    const char *verdict = objection(stack->role, &spread);
    if (!verdict)
        return 0;

    const bool may_be_stages = stack->frames == 3 || stack->frames == 4;
    return fl_fail(error, -EDOM,
                   "%s: of %jd frames counted from 0, frame %jd has a level of %.5g and frame %jd "
                   "of %.5g. %sAdd ',force' to average them all the same",
                   verdict, (intmax_t)stack->frames, (intmax_t)spread.brightest, spread.high,
                   (intmax_t)spread.dimmest, spread.low,
                   may_be_stages ? "A JUNGFRAU's planes G0, G1 and G2 are gain stages and no "
                                   "stack: load them as jungfrau-pedestal or jungfrau-gain. "
                                 : "");
}

#include "kernels/calibration/lag_fit.h"

#include <errno.h>
#include <math.h>

#include "base/common.h"
#include "kernels/calibration/clipping.h"
#include "kernels/calibration/exponentials.h"

/** reference: calibration Lag
 *
 * `fluorod-ctl calibrate lag` measures the terms of the stage [`lag`](stages.md#lag). Take the dark
 * first, and start the command with the beam off. Then expose without saturating, for some
 * seconds if slow terms are to show, and switch the beam off while the frames go on. The terms hold
 * for that frame rate.
 *
 * The daemon follows each raw frame's level above the dark, in the
 * [patches](#the-noises-spectrum) in which it also measures noise. A frame is unlit if its header
 * says so, or else if its level is under a quarter of the highest so far. The measurement ends
 * after `--frames` unlit frames in a row. It ends sooner if the beam returns after 32 or more, or
 * if after 8 or more the series ends, or no frame comes for a tenth of `--timeout` and four times
 * the usual interval. Shorter gaps, as between pulses, are part of the exposure.
 *
 * - The unlit levels are fitted with up to four exponentials, by least squares. A term, or an
 * offset for a dark that has drifted, is added only if it explains more than chance would. A term
 * shows well if there are 2 / `a` frames or more.
 * - A first unlit frame that fits no rate below 5 is taken to be partly exposed, and counts as lit.
 * - Each `b` follows from the light of all earlier frames, so the exposure may be short, pulsed or
 *   unsteady. If the very first frame is lit, the beam is taken to have been steady for long,
 * unless the level's rise shows for how long. A warning says when that matters.
 * - Lost frames keep their place in time, if the frames are numbered.
 *
 * | The result is refused | If |
 * |---|---|
 * | always | no term is found, or a frame was lost just as the beam went off |
 * | without `--force` | over 2 % of a frame's pixels were saturated |
 * | | the level stays above the dark by 2 % of the signal, so the beam is not off |
 * | | the residual is over a tenth of the first ghost |
 *
 * The reply has the lists `a` and `b`, the number of `frames` fitted, and in counts the highest
 * `signal`, the `ghost` in the first unlit frame, the `offset` and the root mean square `residual`.
 * The terms are part of the set, and `status` has them as `lag`. `unload lag` removes them.
 */
enum {
    MOST_PARTIAL_FRAMES = 2,
    ROUNDS = 40,
    LONGEST_EXPOSURE = 5000, /* that is tried, in frames before the first */
};

struct exposure_fit {
    struct fl_lag lag;
    double unsteadiness; /* the sum of the light's squared deviations in the first lit frames */
};

/* Of the frames that are lit from the first on. */
static int first_lit_frames(const struct fl_decay *decay, double signal)
{
    int count = 0;
    while (count < decay->off && !(decay->levels[count] < signal / 4))
        count++;
    return count;
}

/* A term's amplitude is its share of the light that it had stored when the beam went off. That
 * light is the levels less the ghost, which depends on the shares; being small, they soon settle.
 * `earlier` frames of steady light came before the first. */
static struct exposure_fit fit_shares(const struct fl_decay *decay,
                                      const struct fl_exponentials *curve, int steady,
                                      double earlier)
{
    struct exposure_fit fit = {{curve->terms}};
    double kept[FL_MAX_LAG_TERMS], usual = 0;
    for (int i = 0; i < curve->terms; i++)
        kept[i] = exp(-(fit.lag.rates[i] = curve->rates[i]));

    for (int round = 0; round < ROUNDS; round++) {
        double stored[FL_MAX_LAG_TERMS], total = 1, light = usual, sum = 0;
        for (int i = 0; i < curve->terms; i++) {
            stored[i] = usual * -expm1(-curve->rates[i] * earlier) / (1 - kept[i]);
            total += fit.lag.shares[i];
        }
        fit.unsteadiness = 0;
        for (int n = 0; n < decay->off; n++) {
            double rest = decay->levels[n] - curve->offset;
            for (int i = 0; i < curve->terms; i++)
                rest -= fit.lag.shares[i] * (stored[i] *= kept[i]);
            light = isnan(rest) ? light : rest / total;
            for (int i = 0; i < curve->terms; i++)
                stored[i] += light;
            sum += n < steady ? light : 0;
            fit.unsteadiness += n < steady ? (light - usual) * (light - usual) : 0;
        }
        usual = sum / FL_MAX(steady, 1);
        for (int i = 0; i < curve->terms; i++)
            fit.lag.shares[i] = curve->amplitudes[i] / (stored[i] * kept[i]);
    }
    return fit;
}

static void fit_exposure(struct fl_lag_fit *fit, const struct fl_decay *decay,
                         const struct fl_exponentials *curve)
{
    /* The last of them may be only partly lit. */
    const int lit = first_lit_frames(decay, fit->signal), steady = FL_MAX(lit - 1, FL_MIN(lit, 1));
    const struct exposure_fit endless = fit_shares(decay, curve, steady, INFINITY);
    struct exposure_fit best = endless;
    for (int earlier = 0; steady >= FL_FEWEST_STEADY_FRAMES && earlier < LONGEST_EXPOSURE;
         earlier += 1 + earlier / 8) {
        const struct exposure_fit each = fit_shares(decay, curve, steady, earlier);
        best = each.unsteadiness < best.unsteadiness ? each : best;
    }
    /* By three standard deviations. */
    const bool shows_rise =
        (endless.unsteadiness - best.unsteadiness) * (steady - 2) > 9 * best.unsteadiness;
    fit->lag = (shows_rise ? best : endless).lag;
    fit->guesses_exposure = lit && !shows_rise && curve->rates[curve->terms - 1] * decay->off < 3;
}

static int known_levels(const float *levels, int count)
{
    int known = 0;
    for (int i = 0; i < count; i++)
        known += !isnan(levels[i]);
    return known;
}

int fl_lag_fit(struct fl_lag_fit *fit, const struct fl_decay *given, struct fl_error *error)
{
    struct fl_decay decay = *given;
    if (!decay.off || decay.off == decay.count)
        return fl_fail(error, -EDOM, "the beam did not %s within %d frames",
                       decay.off ? "go off" : "come on", decay.count);
    if (known_levels(decay.levels + decay.off - 1, 2) < 2)
        return fl_fail(error, -EDOM, "a frame was lost just as the beam went off");
    if (known_levels(decay.levels + decay.off, decay.count - decay.off) < FL_FEWEST_DECAY_FRAMES)
        return fl_fail(error, -EDOM, "fewer than %d frames came after the beam went off",
                       FL_FEWEST_DECAY_FRAMES);

    struct fl_exponentials curve;
    for (;; decay.off++) {
        curve = fl_exponentials_fit(decay.levels + decay.off, decay.count - decay.off);
        if (curve.rates[0] < 0.98 * FL_FASTEST_RATE ||
            decay.off == given->off + MOST_PARTIAL_FRAMES)
            break;
    }
    *fit = (struct fl_lag_fit){
        .frames = decay.count - decay.off, .offset = curve.offset, .residual = curve.residual};
    for (int n = 0; n < decay.off; n++)
        fit->signal = fmax(fit->signal, decay.levels[n] - curve.offset);
    for (int i = 0; i < curve.terms; i++)
        fit->ghost += curve.amplitudes[i];
    if (!curve.terms)
        return fl_fail(error, -EDOM,
                       "the frames show no lag: after a signal of %.5g, the level stays at %.3g "
                       "within %.2g",
                       fit->signal, curve.offset, curve.residual);

    fit_exposure(fit, &decay, &curve);
    if (!fl_lag_is_valid(&fit->lag))
        return fl_fail(error, -EDOM, "a ghost of %.5g is too strong for a signal of %.5g",
                       fit->ghost, fit->signal);
    return 0;
}

int fl_lag_check(const struct fl_lag_fit *fit, const struct fl_decay *decay, struct fl_error *error)
{
    FL_TRY(fl_saturation_check(decay->saturated, "exposure is saturated", error));
    if (decay->has_dark && fit->offset > 0.02 * fit->signal)
        return fl_fail(error, -EDOM,
                       "the beam is not off: the level stays %.5g above the dark, after %.5g",
                       fit->offset, fit->signal);
    if (fit->residual > 0.1 * fit->ghost)
        return fl_fail(error, -EDOM,
                       "the level does not fall smoothly: it strays by %.3g from a ghost of %.3g",
                       fit->residual, fit->ghost);
    return 0;
}

#include "kernels/chain/regulation.h"

#include <math.h>

#include "base/common.h"

#define BEAM_MIN_OF_TARGET 0.05

/* Requests may multiply to this before the level has to show it. It leaves room for the largest
 * ones to be under way for three frames. A hair below 8, whatever the order of the product. */
#define MOST_UNANSWERED 7.999
/* A smaller rise may be noise. */
#define LEAST_ANSWER 1.1

const char *const fl_regulation_state_names[] = {
    "ok",          "saturated", "no_dark", "no_data", "no_response", "no_beam",
    "empty_field", "lost",      "stale",   "locked",  "no_target"};

struct fl_advice fl_regulation_hold(enum fl_regulation_state state)
{
    return (struct fl_advice){state, 1, NAN, {NAN, NAN, NAN}};
}

double fl_regulation_beam_min(const struct fl_control_law *law)
{
    return isnan(law->beam_min) ? BEAM_MIN_OF_TARGET * law->target : law->beam_min;
}

static bool has_beam(const struct fl_control_law *law, struct fl_exposure exposure,
                     struct fl_beam beam)
{
    if (beam.state == FL_BEAM_OFF || beam.state == FL_BEAM_NEVER)
        return false;
    /* Only the generator's word tells a patient this thick from a dark that has drifted. */
    if (beam.hint == FL_BEAM_TOLD_ON && isnan(law->beam_min))
        return exposure.level > 0;
    return exposure.lit && exposure.level >= fl_regulation_beam_min(law);
}

/* Some detectors mark an overflow as they mark a gap, so pixels that are gone may be the brightest.
 * Gaps are gone in every frame, and take less than half of a field. */
static bool lacks_data(const struct fl_control_law *law, struct fl_exposure exposure,
                       const struct fl_regulator *regulator)
{
    return exposure.good < regulator->field_pixels / 2.0 ||
           exposure.good < regulator->most_good * (1 - law->max_saturated);
}

static enum fl_regulation_state judge(const struct fl_control_law *law, struct fl_exposure exposure,
                                      const struct fl_circumstances *circumstances,
                                      const struct fl_regulator *regulator)
{
    const struct fl_freshness freshness = circumstances->freshness;
    if (isnan(law->target))
        return FL_REGULATION_NO_TARGET;
    if (law->lock)
        return FL_REGULATION_LOCKED;
    if (freshness.lost)
        return FL_REGULATION_LOST;
    if (freshness.overtaken || (double)freshness.age_ns > law->max_age_ms * FL_NS_PER_MS)
        return FL_REGULATION_STALE;
    if (exposure.flooded)
        return FL_REGULATION_SATURATED;
    if (isnan(exposure.level))
        return FL_REGULATION_EMPTY_FIELD;
    if (!has_beam(law, exposure, circumstances->beam))
        return FL_REGULATION_NO_BEAM;
    if (exposure.saturated > law->max_saturated)
        return FL_REGULATION_SATURATED;
    if (circumstances->lacks_dark)
        return FL_REGULATION_NO_DARK;
    return lacks_data(law, exposure, regulator) ? FL_REGULATION_NO_DATA : FL_REGULATION_OK;
}

static double correction(const struct fl_control_law *law, double level)
{
    if (fabs(level / law->target - 1) <= law->dead_band)
        return 1;
    return FL_CLAMP(pow(law->target / level, law->gain), 1 / law->max_step, law->max_step);
}

/* Only the user starts the count over. A new series or a pause in the beam must not, or a broken
 * loop would get its 8 again with each. */
static void note_settings(struct fl_regulator *regulator, const struct fl_control_law *law,
                          const struct fl_circumstances *circumstances)
{
    if (regulator->cues != circumstances->cues)
        *regulator = (struct fl_regulator){.cues = circumstances->cues};
    if (!isnan(law->target) && regulator->target != law->target) {
        regulator->target = law->target;
        regulator->unanswered = 0;
    }
    if (regulator->field_pixels != circumstances->field_pixels) {
        regulator->field_pixels = circumstances->field_pixels;
        regulator->most_good = 0;
    }
}

/* Returns as much of a request for more as the level's answers allow; 1 for none. */
static double allowed(struct fl_regulator *regulator, double level, double request)
{
    if (regulator->unanswered > 1 && level >= LEAST_ANSWER * regulator->level) {
        regulator->unanswered /= level / regulator->level;
        regulator->level = level;
    }
    if (regulator->unanswered <= 1) {
        regulator->level = level;
        return regulator->unanswered = fmin(request, MOST_UNANSWERED);
    }
    if (regulator->unanswered * request > MOST_UNANSWERED)
        return 1;
    regulator->unanswered *= request;
    return request;
}

struct fl_advice fl_regulation_advise(const struct fl_control_law *law, struct fl_exposure exposure,
                                      const struct fl_circumstances *circumstances,
                                      struct fl_regulator *regulator)
{
    note_settings(regulator, law, circumstances);
    regulator->most_good = FL_MAX(regulator->most_good, exposure.good);
    struct fl_advice advice = {judge(law, exposure, circumstances, regulator), 1, law->target,
                               exposure};
    if (advice.state >= FL_REGULATION_NO_RESPONSE)
        return advice;

    const double wanted = exposure.flooded ? fmax(law->step_down, 1 / law->max_step)
                                           : correction(law, exposure.level);
    if (wanted <= 1) {
        advice.request = wanted;
        regulator->unanswered = 0;
    } else if (advice.state == FL_REGULATION_OK) {
        advice.request = allowed(regulator, exposure.level, wanted);
        if (advice.request == 1)
            advice.state = FL_REGULATION_NO_RESPONSE;
    }
    return advice;
}

#include "kernels/regulation.h"

#include <math.h>
#include <string.h>

#include "base/common.h"
#include "kernels/beam.h"

#define BEAM_MIN_OF_TARGET 0.05

const char *const fl_regulation_state_names[] = {"ok",   "saturated", "no_beam", "empty_field",
                                                 "lost", "stale",     "locked",  "no_target"};

struct fl_advice fl_regulation_hold(enum fl_regulation_state state)
{
    return (struct fl_advice){state, 1, NAN, {NAN, NAN, NAN, 0}};
}

double fl_regulation_beam_min(const struct fl_control_law *law)
{
    return isnan(law->beam_min) ? BEAM_MIN_OF_TARGET * law->target : law->beam_min;
}

const struct fl_control_law *fl_regulation_law(const struct fl_chain *chain)
{
    for (int i = 0; i < chain->count; i++)
        if (strcmp(chain->links[i].stage->name, "regulate") == 0)
            return chain->links[i].params;
    return NULL;
}

static enum fl_regulation_state judge(const struct fl_control_law *law, struct fl_exposure exposure,
                                      struct fl_freshness freshness)
{
    if (isnan(law->target))
        return FL_REGULATION_NO_TARGET;
    if (law->lock)
        return FL_REGULATION_LOCKED;
    if (freshness.lost)
        return FL_REGULATION_LOST;
    if (freshness.overtaken || (double)freshness.age_ns > law->max_age_ms * FL_NS_PER_MS)
        return FL_REGULATION_STALE;
    if (exposure.saturated > FL_MOSTLY_SATURATED)
        return FL_REGULATION_SATURATED;
    if (isnan(exposure.level))
        return FL_REGULATION_EMPTY_FIELD;
    /* The mean too, since a peak finds a hot pixel in the dark. */
    if (FL_MIN(exposure.level, exposure.mean) < fl_regulation_beam_min(law))
        return FL_REGULATION_NO_BEAM;
    return exposure.saturated > law->max_saturated ? FL_REGULATION_SATURATED : FL_REGULATION_OK;
}

static double correction(const struct fl_control_law *law, double level)
{
    if (fabs(level / law->target - 1) <= law->dead_band)
        return 1;
    return pow(law->target / level, law->gain);
}

struct fl_advice fl_regulation_advise(const struct fl_control_law *law, struct fl_exposure exposure,
                                      struct fl_freshness freshness)
{
    const enum fl_regulation_state state = judge(law, exposure, freshness);
    double request = 1;
    if (state == FL_REGULATION_OK)
        request = correction(law, exposure.level);
    else if (state == FL_REGULATION_SATURATED && exposure.saturated > FL_MOSTLY_SATURATED)
        request = law->step_down;
    else if (state == FL_REGULATION_SATURATED)
        request = fmin(correction(law, exposure.level), 1);
    return (struct fl_advice){state, FL_CLAMP(request, 1 / law->max_step, law->max_step),
                              law->target, exposure};
}

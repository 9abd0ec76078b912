/* From here on a pixel is a share of white. An automatic window goes by a sparse grid of pixels,
 * whose percentiles cost next to nothing. */
#ifndef FL_KERNELS_STAGES_WINDOW_H
#define FL_KERNELS_STAGES_WINDOW_H

#include "kernels/beam.h"
#include "kernels/field.h"
#include "kernels/logarithm.h"

#define FL_OPS_window(POINT, NEAR, WIDE, EACH) \
    EACH(window_pick, window_pick)             \
    EACH(window_adapt, window_adapt)           \
    POINT(stretch, stretch) POINT(gamma, gamma) POINT(look_up, look_up) POINT(to_white, to_white)

struct fl_window_pick_args {
    const float *plane;
    const int32_t *places; /* in it, for each sample; -1 for one that is masked */
    float *samples;
    int32_t pitch; /* of those two */
};

FL_INLINE void fl_window_pick(const struct fl_window_pick_args *args, int x, int y)
{
    const int32_t place = args->places[y * args->pitch + x];
    args->samples[y * args->pitch + x] = place < 0 ? FL_SAMPLE_BAD : args->plane[place] + 0.0F;
}

struct fl_window_ends {
    float low, high;
};

struct fl_window_state {
    double low, high;
    bool settled; /* on a lit frame */
};

struct fl_window_ramp {
    float low, slope;
};

FL_INLINE struct fl_window_ramp fl_window_ramp_of(double low, double high)
{
    const double slope = high - low > 1e-38 ? 1 / (high - low) : 1e38;
    const struct fl_window_ramp ramp = {(float)low, (float)slope};
    return ramp;
}

struct fl_window_adapt_args {
    const struct fl_field_result *of_low, *of_high; /* NULL for an end that is fixed */
    const struct fl_beam *beam;
    const struct fl_window_state *past; /* NULL at a start */
    struct fl_window_state *next;
    struct fl_window_ramp *ramp;
    struct fl_window_ends *report;
    double low, high, weight, min_width;
};

FL_INLINE double fl_window_follow(const struct fl_field_result *field, double fixed, double past,
                                  double weight)
{
    if (!field)
        return fixed;
    const double now = field->totals.count ? field->kth : 0;
    return past * (1 - weight) + now * weight;
}

/* As when the beam comes on. To follow slowly would leave the picture blank for many frames. */
FL_INLINE bool fl_window_has_lost(const struct fl_window_adapt_args *args,
                                  struct fl_window_state state)
{
    return args->of_low && args->of_high && args->of_low->totals.count &&
           (args->of_low->kth > state.high + args->min_width ||
            args->of_high->kth < state.low - args->min_width);
}

FL_INLINE void fl_window_adapt(const struct fl_window_adapt_args *args, int x, int y)
{
    (void)x, (void)y;
    const struct fl_window_state blank = {0, 0, false};
    struct fl_window_state state = args->past ? *args->past : blank;
    const bool lit = !args->beam || args->beam->lit;
    const bool afresh = !state.settled || (lit && fl_window_has_lost(args, state));
    const double weight = afresh ? 1 : lit ? args->weight : 0;
    state.low = fl_window_follow(args->of_low, args->low, state.low, weight);
    state.high = fl_window_follow(args->of_high, args->high, state.high, weight);
    state.settled = state.settled || lit;
    *args->next = state;

    /* The ends that are free make up what the width lacks. */
    const double lack = FL_MAX(args->min_width - (state.high - state.low), 0.0);
    const double each = args->of_low && args->of_high ? lack / 2 : lack;
    const double low = FL_CLAMP(state.low - (args->of_low ? each : 0), -FLT_MAX, FLT_MAX);
    const double high = FL_CLAMP(state.high + (args->of_high ? each : 0), -FLT_MAX, FLT_MAX);
    args->report->low = (float)low;
    args->report->high = (float)high;
    *args->ramp = fl_window_ramp_of(low, high);
}

struct fl_stretch_args {
    const struct fl_window_ramp *ramp;
    float black, span; /* 0 and 1, or 1 and -1 */
};

FL_INLINE fl_lanes fl_stretch(const struct fl_stretch_args *args, struct fl_site site, fl_lanes x)
{
    (void)site;
    return fl_clamp((x - args->ramp->low) * args->ramp->slope, 0, 1) * args->span + args->black;
}

struct fl_gamma_args {
    float exponent;
};

FL_INLINE fl_lanes fl_gamma(const struct fl_gamma_args *args, struct fl_site site, fl_lanes x)
{
    (void)site;
    const fl_lanes power = fl_clamp(fl_ln(fl_max(x, fl_splat(FLT_MIN))) * args->exponent, -60, 0);
    return fl_select(x > 0.0F, fl_exponential(power), fl_splat(0));
}

FL_INLINE fl_lanes fl_table_entries(const float *table, fl_ints index)
{
#ifdef __CUDACC__
    return FL_LANEWISE(__ldg(table + index.lane[i]));
#else
    fl_lanes entries = {0};
    for (int i = 0; i < FL_LANES; i++)
        entries[i] = table[index[i]];
    return entries;
#endif
}

struct fl_look_up_args {
    const float *table; /* with its last entry twice */
    float last;         /* that one's index */
};

FL_INLINE fl_lanes fl_look_up(const struct fl_look_up_args *args, struct fl_site site, fl_lanes x)
{
    (void)site;
    /* Lanes past the row's end may hold anything, NaN too. */
    const fl_lanes place = fl_select((x > 0.0F) & (x <= 1.0F), x * args->last, fl_splat(0));
    const fl_ints index = fl_to_int(place);
    const fl_lanes below = fl_table_entries(args->table, index);
    return below +
           (place - fl_to_float(index)) * (fl_table_entries(args->table + 1, index) - below);
}

/* The builder's: takes shares of white to the range of an integer type. */
struct fl_to_white_args {
    float white;
};

FL_INLINE fl_lanes fl_to_white(const struct fl_to_white_args *args, struct fl_site site, fl_lanes x)
{
    (void)site;
    return fl_finite(x * args->white);
}

#endif

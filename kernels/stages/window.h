/* From here on a pixel is a share of white. An automatic window goes by a sparse grid of pixels,
 * whose percentiles cost next to nothing. */
#ifndef FL_KERNELS_STAGES_WINDOW_H
#define FL_KERNELS_STAGES_WINDOW_H

#include "kernels/ops/field.h"
#include "kernels/ops/logarithm.h"
#include "kernels/ops/raw.h"
#include "kernels/ops/recall.h"

#define FL_OPS_window(POINT, NEAR, WIDE, EACH) \
    EACH(window_pick, window_pick)             \
    EACH(window_adapt, window_adapt)           \
    EACH(find_saturated, find_saturated)       \
    POINT(saturate, saturate)                  \
    POINT(stretch, stretch) POINT(gamma, gamma) POINT(look_up, look_up) POINT(to_white, to_white)

/* A defect's own value says nothing, so it counts as saturated if most of the good pixels that are
 * nearest to it are. */
struct fl_find_saturated_args {
    struct fl_raw raw;
    struct fl_shape shape;
    const uint8_t *marks;
    const struct fl_defect *defects;
    float *saturated; /* a plane, which gets 1 or 0 at each defect */
};

FL_INLINE void fl_find_saturated(const struct fl_find_saturated_args *args, int number, int row)
{
    (void)row;
    const struct fl_defect defect = args->defects[number];
    const int width = args->shape.width, pitch = FL_PITCH(width);
    int good = 0, saturated = 0;
    for (int reach = 1; !good && reach <= FL_MAX_REPAIR_RADIUS; reach++) {
        const int right = FL_MIN(defect.x + reach, width - 1);
        const int bottom = FL_MIN(defect.y + reach, args->shape.height - 1);
        for (int y = FL_MAX(defect.y - reach, 0); y <= bottom; y++) {
            for (int x = FL_MAX(defect.x - reach, 0); x <= right; x++) {
                const int32_t bits = fl_raw_bits(&args->raw, (size_t)y * width + x);
                const bool is_good =
                    !args->marks[y * pitch + x] & fl_raw_has_data(&args->raw, bits);
                good += is_good;
                saturated += is_good & fl_raw_is_saturated(&args->raw, bits);
            }
        }
    }
    args->saturated[defect.y * pitch + defect.x] = 2 * saturated > good ? 1 : 0;
}

/* Takes saturated pixels beyond any window, where they also stay in a picture that is held. */
struct fl_saturate_args {
    const float *of_defects; /* NULL if there are none */
    float white;             /* FLT_MAX, with a sign */
};

FL_INLINE fl_lanes fl_saturate(const struct fl_saturate_args *args, struct fl_site site, fl_lanes x)
{
    fl_lanes is = fl_select(fl_marked(site, FL_MARK_SATURATED), fl_splat(1), fl_splat(0));
    if (args->of_defects)
        is = fl_load_where(fl_marked(site, FL_MARK_DEFECT), args->of_defects, site, is);
    return fl_select(is > 0.0F, fl_splat(args->white), x);
}

struct fl_window_pick_args {
    const float *plane;
    const struct fl_recall_orders
        *held; /* of the picture that may be shown in its place; or NULL */
    struct fl_void_planes voids;
    const int32_t *places; /* in it, for each sample; -1 for one outside the region */
    float *samples;
    int32_t pitch; /* of those two */
};

FL_INLINE void fl_window_pick(const struct fl_window_pick_args *args, int x, int y)
{
    const int32_t place = args->places[y * args->pitch + x];
    float sample = FL_SAMPLE_BAD;
    if (place >= 0 && args->held && args->held->shown) {
        const float kept = args->held->image[place];
        sample = fabsf(kept) < FLT_MAX ? kept : sample;
    } else if (place >= 0 && !fl_void_at(args->voids, place)) {
        sample = args->plane[place];
    }
    args->samples[y * args->pitch + x] = sample + 0.0F;
}

struct fl_window_ends {
    float low, high;
};

struct fl_window_state {
    double low, high;
    double held_low, held_high; /* as they were for the picture that is kept */
    bool has_held;
    bool settled; /* on a lit frame, or on the picture that is held */
    bool ended;   /* its series, but that picture is still held */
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
    const struct fl_recall_orders *held;
    const struct fl_window_state *past; /* NULL if there is none */
    struct fl_window_state *next;
    struct fl_window_ramp *ramp;
    struct fl_window_ends *report;
    double low, high, weight, min_width;
    bool new_series;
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
    const struct fl_window_state blank = {0, 0, 0, 0, false, false, false};
    struct fl_window_state state = args->past ? *args->past : blank;
    const bool held = args->held && args->held->shown;
    const bool lit = !held && args->beam->state != FL_BEAM_OFF;
    const bool ended = state.ended || args->new_series;
    state.ended = ended && held;
    const bool afresh = !state.settled || (ended && !held) ||
                        (lit && (args->beam->onset || fl_window_has_lost(args, state)));
    const double weight = afresh ? 1 : lit ? args->weight : 0;
    state.low = fl_window_follow(args->of_low, args->low, state.low, weight);
    state.high = fl_window_follow(args->of_high, args->high, state.high, weight);
    state.settled = (state.settled && !afresh) || lit || held;
    if (args->held && (args->held->takes || !state.has_held)) {
        state.held_low = state.low;
        state.held_high = state.high;
        state.has_held = args->held->takes || held;
    }
    state.has_held &= args->held != NULL;
    *args->next = state;
    if (held) {
        state.low = args->of_low ? state.held_low : state.low;
        state.high = args->of_high ? state.held_high : state.high;
    }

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

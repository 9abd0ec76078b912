/* The detector is taken to answer a flash with 1 in its own frame, and with the sum over the terms
 * of share * exp(-rate * k) in that frame and each k frames later. This undoes that exactly. */
#include <errno.h>

#include "kernels/compiler/builder.h"

/* begin ops */
#include "kernels/ops/voids.h"

#define FL_OPS_lag(POINT, NEAR, WIDE, EACH) POINT(lag, lag)

enum {
    FL_LAG_MAX_TERMS = 4
};

/* The state has a plane for each term: its share of the ghost, as the last frame left it. */
struct fl_lag_args {
    const float *past[FL_LAG_MAX_TERMS];
    float *next;
    uint32_t plane_floats;
    int32_t terms;
    float share[FL_LAG_MAX_TERMS];
    float decay[FL_LAG_MAX_TERMS]; /* since the last frame; 0 at a start */
    int32_t voids;
    bool first;
    float undo;                    /* 1 / (1 + the sum of the shares) */
    double rate[FL_LAG_MAX_TERMS]; /* for the host */
};

FL_INLINE fl_lanes fl_lag(const struct fl_lag_args *args, struct fl_site site, fl_lanes x)
{
    /* With constant bounds a GPU keeps the terms in registers, and loads them all at once. */
    const int terms = fl_stream_count(site, args->terms);
    fl_lanes past[FL_LAG_MAX_TERMS], rest = x;
    FL_UNROLL
    for (int term = 0; term < FL_LAG_MAX_TERMS; term++)
        past[term] = term < terms ? fl_stream(args->past[term], site, term) : fl_splat(0);
    FL_UNROLL
    for (int term = 0; term < FL_LAG_MAX_TERMS; term++)
        if (term < terms)
            rest = fl_finite(rest - past[term] * args->decay[term]);

    const fl_lanes light = rest * args->undo;
    FL_UNROLL
    for (int term = 0; term < FL_LAG_MAX_TERMS; term++) {
        if (term >= terms)
            break;
        fl_lanes ghost =
            fl_settle(fl_finite(past[term] * args->decay[term] + light * args->share[term]));
        if (args->voids)
            ghost = fl_select(fl_voids(site, args->voids), args->first ? fl_splat(0) : past[term],
                              ghost);
        fl_store(args->next + (size_t)term * args->plane_floats, site, ghost);
    }
    return light;
}
/* end ops */

_Static_assert((int)FL_LAG_MAX_TERMS == FL_MAX_LAG_TERMS, "a calibration's terms fit");

struct params {
    struct fl_matrix a, b;
};

static int check(const void *opaque, struct fl_error *error)
{
    const struct params *params = opaque;
    if (params->a.columns != params->b.columns || params->a.columns > FL_LAG_MAX_TERMS)
        return fl_fail(error, -EINVAL,
                       "a has %d values and b %d, expected lists of the same length, up to %d",
                       params->a.columns, params->b.columns, FL_LAG_MAX_TERMS);
    return 0;
}

/* What frames that never came saw is unknown, so the ghost only fades over them. */
static void prepare(void *opaque_args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    struct fl_lag_args *args = opaque_args;
    for (int term = 0; term < args->terms; term++)
        args->past[term] = (const float *)moment->past + (size_t)term * args->plane_floats;
    args->next = moment->next;
    args->first = moment->age == 0;
    for (int term = 0; moment->age && term < args->terms; term++) {
        const double decay = exp(-args->rate[term] * (1.0 + moment->lost));
        args->decay[term] = decay > 1e-20 ? (float)decay : 0;
    }
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const struct fl_lag *measured = &builder->recipe->calibration.lag;
    const bool is_given = params->a.columns;
    const double *rates = is_given ? params->a.values : measured->rates;
    const double *shares = is_given ? params->b.values : measured->shares;
    if (!is_given && !measured->terms) {
        fl_builder_uncalibrated(builder);
        return;
    }

    struct fl_lag_args args = {
        .plane_floats = fl_builder_plane_bytes(builder) / sizeof(float),
        .terms = is_given ? params->a.columns : measured->terms,
        .voids = builder->voids,
    };
    double total = 1;
    for (int term = 0; term < args.terms; term++) {
        args.share[term] = (float)shares[term];
        args.rate[term] = rates[term];
        total += shares[term];
    }
    args.undo = (float)(1 / total);

    fl_builder_state(builder, args.terms * fl_builder_plane_bytes(builder));
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_lag, FL_ARGS(args), .marks = args.voids,
                                               .streams = args.terms, .hook = prepare});
}

static const struct fl_option options[] = {
    {.name = "a",
     .help = "each term's rate of decay per frame, such as 0.7,0.11; by default the calibration's",
     .type = FL_OPTION_LIST,
     .offset = offsetof(struct params, a),
     .min = FL_LEAST_LAG_RATE,
     .max = FL_MOST_LAG_RATE},
    {.name = "b",
     .help = "each term's share of the signal, such as 0.003,0.0004",
     .type = FL_OPTION_LIST,
     .offset = offsetof(struct params, b),
     .max = 1},
    {0},
};

/** reference: stages lag
 *
 * The detector is modelled as answering the light x with
 *
 *     y[n] = x[n] + the sum, over the terms and k >= 0, of b * exp(-a * k) * x[n - k]
 *
 * The stage returns x exactly, and keeps negative values. There can be up to four terms. `a` is
 * per frame, so the terms hold for one frame rate. Where `frame` numbers are skipped, the ghost
 * fades as if the lost frames were dark. The stage restarts with each series.
 *
 * [`calibrate lag`](calibration.md#lag) measures the terms, and the stage takes them from the
 * calibration unless `a` and `b` are given. Without either, frames pass as uncalibrated.
 *
 * A flat from a steady beam contains its own ghost, and is too bright by the factor 1 + the sum
 * of b / (1 - exp(-a)). That cancels in `gain` unless `scale` is given. For transmission, give
 * this factor as `scale` in place of 1.
 */
const struct fl_stage fl_stage_lag = {
    .name = "lag",
    .summary = "Remove the ghost of earlier frames, by the detector's measured decay",
    .example = "a=0.7055,0.1141,0.0212,0.0033 b=2.911e-3,4.454e-4,7.48e-5,4.2e-6",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_NEEDS_SENSOR | FL_STAGE_KEEPS_NOISE | FL_STAGE_KEEPS_MEANING,
    .check = check,
    .build = build,
};

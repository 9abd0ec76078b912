/* From here on a pixel is a share of white. An automatic window goes by a sparse grid of pixels,
 * whose percentiles cost next to nothing. */
#include <errno.h>

#include "kernels/chain/region.h"
#include "kernels/compiler/builder.h"
#include "kernels/ops/row_quantile.h"

/* begin ops */
#include "kernels/ops/field.h"
#include "kernels/ops/logarithm.h"
#include "kernels/ops/raw.h"
#include "kernels/ops/stored.h"

#define FL_OPS_window(POINT, NEAR, WIDE, EACH) \
    EACH(window_pick, window_pick)             \
    EACH(window_adapt, window_adapt)           \
    EACH(find_saturated, find_saturated)       \
    POINT(saturate, saturate)                  \
    POINT(stretch, stretch) POINT(gamma, gamma) POINT(look_up, look_up)

/* A defect's own value says nothing, so it counts as saturated if most of the good pixels that are
 * nearest to it are. */
struct fl_find_saturated_args {
    struct fl_raw raw;
    struct fl_shape shape;
    const uint8_t *marks;
    const struct fl_defect *defects;
    float *saturated; /* a plane, which gets 1 or 0 at each defect */
};

struct fl_saturated_count {
    int good, saturated;
};

/* Counts the pixels of the 3 x 3 around (x, y) that are in the frame, and within `reach` of the
 * defect. */
FL_INLINE void fl_count_saturated(const struct fl_find_saturated_args *args,
                                  struct fl_defect defect, int reach, int x, int y,
                                  struct fl_saturated_count *count)
{
    const struct fl_shape shape = args->shape;
    uint32_t pixels[9];
    bool counts[9];
    FL_UNROLL
    for (int i = 0; i < 9; i++) {
        const int u = x + i % 3 - 1, v = y + i / 3 - 1;
        const int column = FL_CLAMP(u, 0, FL_MIN(defect.x + reach, shape.width - 1));
        const int row = FL_CLAMP(v, 0, FL_MIN(defect.y + reach, shape.height - 1));
        pixels[i] = row * shape.width + column;
        counts[i] = !args->marks[row * FL_PITCH(shape.width) + column] & (column == u) & (row == v);
    }
    int32_t bits[9];
    fl_raw_gather(&args->raw, pixels, 9, bits);
    FL_UNROLL
    for (int i = 0; i < 9; i++) {
        const bool is_good = counts[i] & fl_raw_has_data(&args->raw, bits[i]);
        count->good += is_good;
        count->saturated += is_good & fl_raw_is_saturated(&args->raw, bits[i]);
    }
}

FL_INLINE void fl_find_saturated(const struct fl_find_saturated_args *args, int number, int row)
{
    (void)row;
    const struct fl_defect defect = args->defects[number];
    struct fl_saturated_count count = {0, 0};
    for (int reach = 1; !count.good && reach <= FL_MAX_REPAIR_RADIUS; reach++)
        for (int dy = -reach; dy <= reach; dy += 3)
            for (int dx = -reach; dx <= reach; dx += 3)
                fl_count_saturated(args, defect, reach, defect.x + dx + 1, defect.y + dy + 1,
                                   &count);
    args->saturated[defect.y * FL_PITCH(args->shape.width) + defect.x] =
        2 * count.saturated > count.good ? 1 : 0;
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
    const struct fl_stored_decision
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
    const float *of_low, *of_high; /* percentiles, or NaN for none; NULL for an end that is fixed */
    const struct fl_beam *beam;
    const struct fl_stored_decision *held;
    const struct fl_window_state *past; /* NULL if there is none */
    struct fl_window_state *next;
    struct fl_window_ramp *ramp;
    struct fl_window_ends *report;
    double low, high, weight, min_width;
    bool new_series;
};

FL_INLINE double fl_window_follow(const float *percentile, double fixed, double past, double weight)
{
    if (!percentile)
        return fixed;
    const double now = isnan(*percentile) ? 0 : *percentile;
    return past * (1 - weight) + now * weight;
}

/* As when the beam comes on. To follow slowly would leave the picture blank for many frames. */
FL_INLINE bool fl_window_has_lost(const struct fl_window_adapt_args *args,
                                  struct fl_window_state state)
{
    return args->of_low && args->of_high &&
           (*args->of_low > state.high + args->min_width ||
            *args->of_high < state.low - args->min_width);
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
/* end ops */

enum {
    GRID_SIDE = 128
};

struct params {
    double low, high;
    double low_percentile, high_percentile, weight, min_width;
    struct fl_region region; /* where the percentiles are taken */
    int invert, saturated;
    double gamma;
    struct fl_curve table;
};

static bool is_automatic(const struct params *params)
{
    return isnan(params->low) || isnan(params->high);
}

static float table_white(const struct fl_curve *table)
{
    float white = 0;
    for (int i = 0; i < table->count; i++)
        white = FL_MAX(white, table->values[i]);
    return white;
}

static int check(const void *opaque, struct fl_error *error)
{
    const struct params *params = opaque;
    if (params->low >= params->high)
        return fl_fail(error, -EINVAL, "low is %g, expected less than high, which is %g",
                       params->low, params->high);
    if (params->low_percentile >= params->high_percentile)
        return fl_fail(error, -EINVAL, "low_percentile is %g, expected less than %g, the high one",
                       params->low_percentile, params->high_percentile);
    if (params->table.count && table_white(&params->table) == 0)
        return fl_fail(error, -EINVAL, "table is all 0, expected a largest value for white");
    return 0;
}

/* The middles of `count` equal parts of a side. */
static int grid_line(int number, int count, int side)
{
    return (2 * number + 1) * side / (2 * count);
}

/* Returns the plane of samples. */
static const float *build_picking(struct fl_builder *builder, const float *plane,
                                  const struct fl_region *region, struct fl_rect bounds,
                                  struct fl_shape grid)
{
    const struct fl_shape shape = builder->shape;
    const size_t count = fl_shape_pixels(grid);
    int32_t *places = fl_builder_temporary(builder, count * sizeof *places);
    for (int row = 0; places && row < grid.height; row++) {
        const int y = bounds.y + grid_line(row, grid.height, bounds.height);
        const struct fl_chord chord = fl_region_chord(region, shape, y);
        for (int column = 0; column < grid.width; column++) {
            const int x = bounds.x + grid_line(column, grid.width, bounds.width);
            const bool counts = x >= chord.left && x < chord.right;
            places[row * grid.width + column] = counts ? y * FL_PITCH(shape.width) + x : -1;
        }
    }

    struct fl_window_pick_args args = {plane, builder->held, fl_builder_void_planes(builder),
                                       .pitch = grid.width};
    args.places = fl_builder_memory(builder, places, count * sizeof *places);
    args.samples = fl_builder_memory(builder, NULL, count * sizeof *args.samples);
    fl_builder_job(builder, (struct fl_job_spec){FL_KERNEL_each, FL_OP_window_pick, grid,
                                                 FL_ARGS(args), .ahead = true});
    return args.samples;
}

/* Each percentile is a row of its own, and all rows are the same samples. */
static void build_percentiles(const struct params *params, struct fl_builder *builder,
                              const float *samples, int count, struct fl_window_adapt_args *adapt)
{
    _Static_assert(GRID_SIDE * GRID_SIDE <= FL_MAX_SIDE, "the samples fit in a row");
    struct fl_row_quantile_args args = {
        samples,
        0,
        1,
        {{0, count}},
        .has_shares = true,
        .shares = {params->low_percentile / 100, params->high_percentile / 100}};
    args.results = fl_builder_memory(builder, NULL, FL_COUNT(args.shares) * sizeof *args.results);
    fl_builder_job(builder, (struct fl_job_spec){FL_KERNEL_row_quantile,
                                                 .extent = {1, FL_COUNT(args.shares)},
                                                 FL_ARGS(args), .ahead = true});
    adapt->of_low = isnan(params->low) ? args.results : NULL;
    adapt->of_high = isnan(params->high) && args.results ? args.results + 1 : NULL;
}

static void prepare(void *opaque, const void *params, const struct fl_moment *moment)
{
    (void)params;
    struct fl_window_adapt_args *args = opaque;
    args->past = moment->fresh ? NULL : moment->past;
    args->new_series = moment->age == 0;
    args->next = moment->next;
    args->report = moment->report;
}

static const struct fl_window_ramp *build_adapting(const struct params *params,
                                                   struct fl_builder *builder, const float *plane)
{
    /* An empty region gets one sample, which does not count. */
    const struct fl_rect bounds = fl_region_bounds(&params->region, builder->shape);
    const struct fl_shape grid = {FL_CLAMP(bounds.width, 1, GRID_SIDE),
                                  FL_CLAMP(bounds.height, 1, GRID_SIDE)};
    const float *samples = build_picking(builder, plane, &params->region, bounds, grid);
    struct fl_window_adapt_args args = {
        .beam = fl_builder_beam(builder),
        .held = builder->held,
        .ramp = fl_builder_memory(builder, NULL, sizeof *args.ramp),
        .low = params->low,
        .high = params->high,
        .weight = params->weight,
        .min_width = params->min_width,
    };
    build_percentiles(params, builder, samples, grid.width * grid.height, &args);
    fl_builder_run_fields(builder);

    fl_builder_state(builder, sizeof *args.next);
    fl_builder_report(builder, sizeof *args.report);
    fl_builder_job(builder, (struct fl_job_spec){FL_KERNEL_each, FL_OP_window_adapt, FL_ONE_PIXEL,
                                                 FL_ARGS(args), .ahead = true, .hook = prepare});
    return args.ramp;
}

static void build_table(const struct fl_curve *table, struct fl_builder *builder)
{
    const size_t bytes = (table->count + 1) * sizeof(float);
    const float white = table_white(table);
    float *shares = fl_builder_temporary(builder, bytes);
    for (int i = 0; shares && i <= table->count; i++)
        shares[i] = table->values[FL_MIN(i, table->count - 1)] / white;

    const struct fl_look_up_args args = {fl_builder_memory(builder, shares, bytes),
                                         (float)(table->count - 1)};
    fl_builder_op(builder,
                  (struct fl_op_spec){FL_OP_look_up, FL_ARGS(args), .symmetry = FL_SYMMETRY_ALL});
}

static void bind_search(void *args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    ((struct fl_find_saturated_args *)args)->raw = *moment->raw;
}

static void build_saturation(const struct params *params, struct fl_builder *builder)
{
    struct fl_saturate_args args = {.white = params->invert ? -FLT_MAX : FLT_MAX};
    size_t count;
    const struct fl_defect *defects = fl_builder_defects(builder, &count);
    if (count) {
        const struct fl_find_saturated_args search = {
            .shape = builder->shape,
            .marks = fl_builder_fixed_marks(builder),
            .defects = fl_builder_memory(builder, defects, count * sizeof *defects),
            .saturated = fl_builder_plane(builder, NULL),
        };
        fl_builder_job(builder, (struct fl_job_spec){FL_KERNEL_each,
                                                     FL_OP_find_saturated,
                                                     {(int32_t)count, 1},
                                                     FL_ARGS(search),
                                                     .ahead = true,
                                                     .beside = true,
                                                     .hook = bind_search});
        args.of_defects = search.saturated;
    }
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_saturate, FL_ARGS(args),
                                               .marks = FL_MARK_SATURATED | FL_MARK_DEFECT});
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    struct fl_stretch_args stretch = {.black = params->invert ? 1 : 0,
                                      .span = params->invert ? -1 : 1};
    const float *plane = is_automatic(params) ? fl_builder_settle(builder) : NULL;
    if (params->saturated)
        build_saturation(params, builder);
    builder->held = NULL;
    fl_builder_hold_first(builder);
    if (is_automatic(params)) {
        stretch.ramp = build_adapting(params, builder, plane);
    } else {
        const struct fl_window_ramp ramp = fl_window_ramp_of(params->low, params->high);
        stretch.ramp = fl_builder_memory(builder, &ramp, sizeof ramp);
    }
    fl_builder_op(
        builder, (struct fl_op_spec){FL_OP_stretch, FL_ARGS(stretch), .symmetry = FL_SYMMETRY_ALL});

    const struct fl_gamma_args gamma = {(float)(1 / params->gamma)};
    if (params->gamma != 1)
        fl_builder_op(
            builder, (struct fl_op_spec){FL_OP_gamma, FL_ARGS(gamma), .symmetry = FL_SYMMETRY_ALL});
    if (params->table.count)
        build_table(&params->table, builder);
}

static unsigned adjust_flags(const void *params, unsigned flags)
{
    return ((const struct params *)params)->saturated ? flags | FL_STAGE_NEEDS_SENSOR : flags;
}

static void report(const void *params, const void *report, struct fl_reporter *reporter)
{
    const struct fl_window_ends *ends = report;
    if (!is_automatic(params))
        return;
    reporter->number(reporter, "window_low", ends->low);
    reporter->number(reporter, "window_high", ends->high);
}

static const struct fl_option options[] = {
    FL_NUMBER_OPTION(struct params, low, "the value that is black; automatic if not given",
                     .min = -1e38, .max = 1e38),
    FL_NUMBER_OPTION(struct params, high, "the value that is white; automatic if not given",
                     .min = -1e38, .max = 1e38),
    FL_NUMBER_OPTION(struct params, low_percentile, "the percentile that an automatic low follows",
                     .initial = "0.5", .max = 100),
    FL_NUMBER_OPTION(struct params, high_percentile,
                     "the percentile that an automatic high follows", .initial = "99.5",
                     .max = 100),
    FL_NUMBER_OPTION(struct params, weight, "how fast automatic ends follow: the new frame's share",
                     .initial = "0.1", .min = 0.0001, .max = 1),
    FL_NUMBER_OPTION(struct params, min_width, "the least width of an automatic window",
                     .initial = "0.001", .min = 1e-30, .max = 1e38),
    FL_REGION_OPTIONS(struct params),
    {.name = "invert",
     .help = "swaps black and white",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, invert),
     .initial = "off",
     .choices = fl_switch_names},
    {.name = "saturated",
     .help = "white makes the pixels that were saturated in the raw frame evenly white",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, saturated),
     .initial = "keep",
     .choices = (const char *const[]){"keep", "white", NULL}},
    FL_NUMBER_OPTION(struct params, gamma, "above 1 brightens the middle tones", .initial = "1",
                     .min = 0.1, .max = 10),
    {.name = "table",
     .help = "a lookup table for evenly spaced tones from black to white; its largest is white",
     .type = FL_OPTION_TABLE,
     .offset = offsetof(struct params, table),
     .max = 1e10},
    {0},
};

/** reference: stages window
 *
 * These steps are applied in order:
 *
 *     t = (x - low) / (high - low), limited to between 0 and 1
 *     t = 1 - t                  with invert=on
 *     t = t ^ (1 / gamma)
 *     t = table(t)
 *
 * White is the largest value of an integer output type, or 1 in float32. `--pedestal` is not
 * added, and pixels without data are black.
 *
 * Each end that is not given follows a percentile of the image. That is taken among the pixels
 * with data in an even grid of up to 128 x 128 over a [region](#regions), which can leave out a
 * black surround. Automatic ends move apart until the window is `min_width` wide, and `stats`
 * has them as `window_low` and `window_high`.
 *
 * An automatic window starts afresh with each series, and stands still while the beam is off.
 * With both ends automatic, it also starts afresh when both percentiles lie more than
 * `min_width` to one side of it, as when the beam comes on.
 *
 * `saturated=white` also whitens a defect among saturated pixels. With it, the stage must come
 * before any that moves pixels.
 *
 * A `table` has 2 to 4096 values, and is interpolated linearly. `fluorod-ctl set
 * window.table=@monitor.txt` loads one from a text file, such as a monitor's calibration. The
 * file has one column of numbers, one row, or two columns of which the first rises evenly and
 * the second is the table. Titles before the numbers, and comments after `#`, are ignored.
 */
const struct fl_stage fl_stage_window = {
    .name = "window",
    .summary = "Spread a range of values from black to white, over the output type's range",
    .example = "gamma=2.2 invert=on table=0,10,200,255",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_NONLINEAR | FL_STAGE_TONES | FL_STAGE_FOLLOWS_BEAM,
    .adjust_flags = adjust_flags,
    .check = check,
    .build = build,
    .report = report,
};

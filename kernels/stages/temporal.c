/* A point op takes the past from each pixel, and a wide op weighs those differences together and
 * blends. Beside its result a pixel remembers two things, in one word to spare a trip through
 * memory: the share of a frame's variance that is left in it, and its drift. */
#include <errno.h>

#include "kernels/compiler/denoising.h"

/* begin ops */
#include "kernels/ops/beam.h"
#include "kernels/ops/noise.h"

#define FL_OPS_temporal(POINT, NEAR, WIDE, EACH)    \
    POINT(temporal_difference, temporal_difference) \
    WIDE(temporal, temporal, 2, 2, 3, 1, FL_WIDE_LEADS)

enum {
    FL_TEMPORAL_RADIUS = 2
};

/* Differences are divided by this, so that no sum of them overflows. */
#define FL_TEMPORAL_HEADROOM 256.0F
/* A change of dose beyond this factor, either way, makes the past useless. */
#define FL_TEMPORAL_MAX_RESCALE 4.0F

#define FL_TEMPORAL_SHARE_STEPS 65535.0F
#define FL_TEMPORAL_DRIFT_STEPS 8000.0F
#define FL_TEMPORAL_MAX_DRIFT 4.0F

/* The sums whose noise the stage needs. */
enum fl_temporal_probe {
    FL_TEMPORAL_PIXEL,
    FL_TEMPORAL_UPRIGHT,
    FL_TEMPORAL_LEVEL,
    FL_TEMPORAL_SQUARE,
    FL_TEMPORAL_PROBES,
};

/* What tells whether there is a past to go by. */
struct fl_temporal_state {
    const float *medians; /* of the noise grid */
    const struct fl_beam *beam;
    float least_change;
    uint8_t voids;
    bool first;
};

struct fl_temporal_difference_args {
    const float *past; /* NaN for a pixel that has had no data */
    struct fl_temporal_state state;
};

struct fl_temporal_args {
    const float *memory;
    float *next_memory;
    float *variances; /* for the next stage, or NULL */
    struct fl_temporal_state state;
    const struct fl_noise *noise; /* of each probe */
    uint32_t plane_floats;        /* by which the pixels lie before the memory, past or next */
    float weight, still, slope;
};

/* The factor that brings the past to this frame's dose; 0 to forget it. */
FL_INLINE float fl_temporal_rescale(const struct fl_temporal_state *state)
{
    const float change = state->medians[FL_GRID_CHANGE], factor = 1 + change;
    const struct fl_beam beam = *state->beam;
    if (factor > FL_TEMPORAL_MAX_RESCALE || factor < 1 / FL_TEMPORAL_MAX_RESCALE ||
        beam.state == FL_BEAM_OFF || beam.onset)
        return 0;
    return fabsf(change) > state->least_change ? factor : 1;
}

/* NaN where there is no past to go by. */
FL_INLINE fl_lanes fl_temporal_past(const struct fl_temporal_state *state, const float *past,
                                    struct fl_site site)
{
    const float rescale = fl_temporal_rescale(state);
    return fl_load(past, site) * (rescale != 0 ? rescale / FL_TEMPORAL_HEADROOM : NAN);
}

FL_INLINE fl_lanes fl_temporal_or_zero(fl_lanes x)
{
    return fl_select(fl_is_nan(x), fl_splat(0), x);
}

/* A void shows no change. */
FL_INLINE fl_lanes fl_temporal_difference(const struct fl_temporal_difference_args *args,
                                          struct fl_site site, fl_lanes x)
{
    const fl_lanes difference =
        x * (1 / FL_TEMPORAL_HEADROOM) -
        fl_temporal_or_zero(fl_temporal_past(&args->state, args->past, site));
    return fl_select(fl_voids(site, args->state.voids), fl_splat(0), difference);
}

/* Sums over the window. Those along a line weigh 1 2 1 across it, and so find a wire that is too
 * faint for a square. */
struct fl_temporal_sums {
    fl_lanes upright, level, square;
};

/* The noisier of the two stands for both, which spares a root and a division. */
FL_INLINE struct fl_noise fl_temporal_line_noise(const struct fl_noise *noise)
{
    const struct fl_noise a = noise[FL_TEMPORAL_UPRIGHT], b = noise[FL_TEMPORAL_LEVEL];
    const struct fl_noise both = {FL_MAX(a.gain, b.gain), FL_MAX(a.floor, b.floor)};
    return both;
}

/* What turns a sum of differences into standard deviations. The past has `share` of the noise. */
FL_INLINE fl_lanes fl_temporal_per_sigma(struct fl_noise noise, fl_lanes level, fl_lanes share)
{
    return FL_TEMPORAL_HEADROOM *
           fl_inverse(fl_root(fl_noise_variance(noise, level) * (share + 1.0F)));
}

/* Column by column, since a GPU thread's lanes share those sums. */
FL_INLINE struct fl_temporal_sums fl_temporal_sum(struct fl_window window)
{
    struct fl_temporal_sums sums = {fl_splat(0), fl_splat(0), fl_splat(0)};
    FL_UNROLL
    for (int dx = -FL_TEMPORAL_RADIUS; dx <= FL_TEMPORAL_RADIUS; dx++) {
        const fl_lanes one = fl_tap(window, dx, 0);
        const fl_lanes three = one + (fl_tap(window, dx, -1) + fl_tap(window, dx, 1));
        const fl_lanes five = three + (fl_tap(window, dx, -2) + fl_tap(window, dx, 2));
        if (dx >= -1 && dx <= 1)
            sums.upright = sums.upright + (dx == 0 ? five + five : five);
        sums.level = sums.level + (one + three);
        sums.square = sums.square + five;
    }
    return sums;
}

struct fl_temporal_memory {
    fl_lanes share, drift;
};

FL_INLINE struct fl_temporal_memory fl_temporal_unpack(fl_lanes word)
{
    const struct fl_temporal_memory memory = {
        fl_to_float(fl_bits(word) & 0xffff) * (1 / FL_TEMPORAL_SHARE_STEPS),
        fl_to_float(fl_bits(word) >> 16) * (1 / FL_TEMPORAL_DRIFT_STEPS)};
    return memory;
}

FL_INLINE fl_lanes fl_temporal_pack(fl_lanes share, fl_lanes drift)
{
    return fl_from_bits(fl_to_int(fl_round(share * FL_TEMPORAL_SHARE_STEPS)) +
                        fl_to_int(fl_round(drift * FL_TEMPORAL_DRIFT_STEPS)) * 0x10000);
}

/* An unlit frame passes, and leaves the memory as it was. */
FL_INLINE fl_lanes fl_temporal_pass(const struct fl_temporal_args *args, struct fl_site site,
                                    fl_lanes difference)
{
    const fl_lanes y = fl_finite(difference * FL_TEMPORAL_HEADROOM) + 0.0F;
    fl_store(args->next_memory - args->plane_floats, site,
             args->state.first ? fl_splat(NAN) : fl_load(args->memory - args->plane_floats, site));
    fl_store(args->next_memory, site, fl_load(args->memory, site));
    if (args->variances)
        fl_store(args->variances, site, fl_noise_variance(args->noise[FL_TEMPORAL_PIXEL], y));
    return y;
}

FL_INLINE fl_lanes fl_temporal(const struct fl_temporal_args *args, struct fl_site site,
                               struct fl_window window)
{
    const float rescale = fl_temporal_rescale(&args->state);
    const fl_lanes rescaled =
        fl_temporal_past(&args->state, args->memory - args->plane_floats, site);
    const fl_lanes old_word = fl_load(args->memory, site);
    if (args->state.beam->state == FL_BEAM_OFF)
        return fl_temporal_pass(args, site, fl_tap(window, 0, 0));

    const fl_mask is_new = fl_is_nan(rescaled);
    const fl_lanes past = fl_temporal_or_zero(rescaled);
    const struct fl_temporal_memory memory = fl_temporal_unpack(old_word);
    fl_lanes share = memory.share * rescale, drift = fl_splat(0), weight = fl_splat(1);

    if (rescale != 0) {
        const fl_lanes level = fl_finite(past * FL_TEMPORAL_HEADROOM);
        const struct fl_temporal_sums sums = fl_temporal_sum(window);
        const fl_lanes sudden =
            fl_max(fl_abs(sums.upright), fl_abs(sums.level)) *
            fl_temporal_per_sigma(fl_temporal_line_noise(args->noise), level, share);
        const fl_lanes broad =
            sums.square * fl_temporal_per_sigma(args->noise[FL_TEMPORAL_SQUARE], level, share);
        drift = memory.drift * 0.75F + broad * 0.25F;
        drift = fl_clamp(drift, -FL_TEMPORAL_MAX_DRIFT, FL_TEMPORAL_MAX_DRIFT);

        const fl_lanes evidence = fl_max(sudden, fl_abs(drift) * 3.0F);
        const fl_lanes motion = fl_clamp((evidence - args->still) * args->slope, 0, 1);
        weight = fl_max(share * fl_inverse(share + 1.0F), fl_splat(args->weight));
        weight = weight + (1.0F - weight) * motion;
        weight = fl_select(is_new, fl_splat(1), weight);
        drift = fl_select(is_new, fl_splat(0), drift);
    }
    share = (1.0F - weight) * (1.0F - weight) * share + weight * weight;

    const fl_lanes y =
        fl_finite((past + fl_tap(window, 0, 0) * weight) * FL_TEMPORAL_HEADROOM) + 0.0F;
    fl_lanes pixels = fl_settle(y), word = fl_temporal_pack(share, drift);
    if (args->state.voids) {
        const fl_mask is_void = fl_voids(site, args->state.voids);
        pixels = fl_select(is_void & is_new, fl_splat(NAN), pixels);
        word = fl_select(is_void, old_word, word);
    }
    fl_store(args->next_memory - args->plane_floats, site, pixels);
    fl_store(args->next_memory, site, word);
    /* More than the noise that is left: the blend also errs by what it lags. */
    if (args->variances)
        fl_store(args->variances, site,
                 fl_noise_variance(args->noise[FL_TEMPORAL_PIXEL], y) * (share * 0.875F + 0.125F));
    return y;
}
/* end ops */

struct params {
    struct fl_noise_spec noise;
    double weight, still, moving, step;
};

static int check(const void *opaque, struct fl_error *error)
{
    const struct params *params = opaque;
    if (params->moving <= params->still)
        return fl_fail(error, -EINVAL, "moving=%g is not above still=%g", params->moving,
                       params->still);
    return 0;
}

static void bind_grid(void *args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    ((struct fl_grid_estimate_args *)args)->past = moment->age ? moment->past : NULL;
}

static void bind_difference(void *args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    ((struct fl_temporal_difference_args *)args)->past = moment->past;
}

static void bind_blend(void *opaque, const void *params, const struct fl_moment *moment)
{
    (void)params;
    struct fl_temporal_args *args = opaque;
    args->memory = (const float *)moment->past + args->plane_floats;
    args->state.first = moment->age == 0;
    args->next_memory = (float *)moment->next + args->plane_floats;
}

/* Where neighbours share their noise, a sum that is large by chance means that the pixel is far off
 * too, so taking it for motion lets more noise in. Counting what they share this much more leaves
 * the same noise as on a panel without blur. */
#define SHARED_NOISE_WEIGHT 1.3

static struct fl_noise_probe probe_of(const float *along, int width, const float *down, int height)
{
    struct fl_noise_probe probe = {0};
    fl_noise_probe_separable(&probe, along, width, down, height);
    for (int dy = 0; dy < FL_NOISE_DISTANCES; dy++)
        for (int dx = !dy; dx < FL_NOISE_DISTANCES; dx++)
            probe.at[dy][dx] *= SHARED_NOISE_WEIGHT;
    return probe;
}

static const struct fl_noise *choose_noise(struct fl_builder *builder, struct fl_noise_spec spec,
                                           const float *medians)
{
    static const float across[] = {1, 2, 1}, along[] = {1, 1, 1, 1, 1};
    const struct fl_noise_probe probes[FL_TEMPORAL_PROBES] = {
        [FL_TEMPORAL_PIXEL] = FL_NOISE_OF_PIXEL,
        [FL_TEMPORAL_UPRIGHT] = probe_of(across, 3, along, 5),
        [FL_TEMPORAL_LEVEL] = probe_of(along, 5, across, 3),
        [FL_TEMPORAL_SQUARE] = probe_of(along, 5, along, 5),
    };
    return fl_noise_choose(builder, spec, medians, probes, FL_TEMPORAL_PROBES);
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const size_t plane_bytes = fl_builder_plane_bytes(builder);
    fl_builder_state(builder, 2 * plane_bytes);

    /* Here the beam is detected beside the pass that ends, and is there before the medians. */
    fl_builder_settle(builder);
    const struct fl_beam *beam = fl_builder_beam(builder);
    const float *medians = fl_noise_estimate(builder, params->noise, bind_grid);
    const struct fl_temporal_args args = {
        .state = {.medians = medians,
                  .beam = beam,
                  .least_change = (float)params->step,
                  .voids = builder->voids},
        .variances = fl_noise_offer_variances(builder),
        .plane_floats = (uint32_t)(plane_bytes / sizeof(float)),
        .noise = choose_noise(builder, params->noise, medians),
        .weight = (float)params->weight,
        .still = (float)params->still,
        .slope = (float)(1 / (params->moving - params->still)),
    };
    const struct fl_temporal_difference_args difference = {.state = args.state};
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_temporal_difference, FL_ARGS(difference),
                                               .marks = builder->voids, .streams = 1,
                                               .hook = bind_difference});
    fl_builder_op(builder,
                  (struct fl_op_spec){FL_OP_temporal, FL_ARGS(args), .rx = FL_TEMPORAL_RADIUS,
                                      .ry = FL_TEMPORAL_RADIUS, .border = FL_BORDER_ZERO,
                                      .marks = builder->voids, .hook = bind_blend});
}

static const struct fl_option options[] = {
    {.name = "weight",
     .help = "the new frame's share of the result where nothing moves",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, weight),
     .initial = "0.1",
     .min = 0.01,
     .max = 1},
    {.name = "still",
     .help = "a change up to this many standard deviations is noise",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, still),
     .initial = "2",
     .max = 100},
    {.name = "moving",
     .help = "a change from this many standard deviations on is followed at once",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, moving),
     .initial = "4",
     .min = 0.1,
     .max = 1000},
    {.name = "step",
     .help = "the share by which the whole frame's level must change to rescale the past",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, step),
     .initial = "0.01",
     .max = 3},
    FL_NOISE_OPTIONS,
    {0},
};

/** reference: stages temporal
 *
 * The stage keeps a running average, and drops the past wherever the image changes by more than
 * its [noise](#the-noise-model). Between `still` and `moving`, the new frame's share rises
 * evenly to 1.
 *
 * - The change is the larger of two measures. The first finds wires: it is this frame's
 *   difference from the average, summed along 5 pixels of a row or column with weights of 1, 2,
 *   1 across. The second finds slow drift, such as breathing: it is a running average of that
 *   difference over 5 x 5 pixels.
 * - Each sum is measured in its own standard deviations, by the noise's spectrum. What neighbours
 *   share counts 1.3 times in its variance, so that a scintillator's blur leaves as little noise
 *   as there is without one.
 * - The stage tracks how much noise is left in each pixel. After a start or a motion, the
 *   pixel's frames count alike (1, 1/2, 1/3, ...) until the new frame's share is down to
 *   `weight`.
 * - When the dose changes by more than `step`, the past is scaled to match, so the picture
 *   neither lags nor gets noisy. The factor is the median ratio of 1024 cells of 4 x 4 pixels.
 *   Beyond a factor of 4 either way, the average starts afresh.
 * - An [unlit frame](#the-beam) passes unchanged, and leaves the average alone.
 */
const struct fl_stage fl_stage_temporal = {
    .name = "temporal",
    .summary = "Reduce noise by averaging over time wherever nothing moves",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_CALIBRATED | FL_STAGE_DELAYS | FL_STAGE_KEEPS_MEANING | FL_STAGE_FOLLOWS_BEAM,
    .check = check,
    .build = build,
};

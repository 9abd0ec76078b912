#include <errno.h>

#include "kernels/compiler/builder.h"

/* begin ops */
#include "kernels/ops/beam.h"
#include "kernels/ops/jungfrau_sums.h"

#define FL_OPS_jungfrau(POINT, NEAR, WIDE, EACH) \
    POINT(jungfrau, jungfrau) EACH(jungfrau_follow, jungfrau_follow)

/* The pedestals and the gains each have a plane for G0, G1 and G2. */
struct fl_jungfrau_args {
    const float *pedestals, *gains;
    uint32_t plane_floats;
    float photon_kev; /* 0 for keV */
};

/* No detector's pedestals and gains come near these ends, within which fl_quotient() holds. */
#define FL_JUNGFRAU_LEAST 0x1p-16F
#define FL_JUNGFRAU_MOST 0x1p23F

/* Few pixels leave G0, so the other planes are read only where one has. */
FL_INLINE fl_lanes fl_jungfrau(const struct fl_jungfrau_args *args, struct fl_site site, fl_lanes x)
{
    fl_lanes pedestal = fl_stream(args->pedestals, site, 0), gain = fl_stream(args->gains, site, 1);
    const fl_mask switched = x > (float)FL_ADC_MASK;
    if (fl_any(switched)) {
        const fl_mask in_g2 = x >= (float)(3 << FL_ADC_BITS), in_g1 = switched & ~in_g2;
        const size_t next = args->plane_floats;
        pedestal = fl_load_where(in_g1, args->pedestals + next, site, pedestal);
        gain = fl_load_where(in_g1, args->gains + next, site, gain);
        pedestal = fl_load_where(in_g2, args->pedestals + 2 * next, site, pedestal);
        gain = fl_load_where(in_g2, args->gains + 2 * next, site, gain);
        x = fl_to_float(fl_to_int(x) & (int32_t)FL_ADC_MASK);
    }
    const fl_lanes kev = fl_quotient(x - pedestal, gain);
    if (args->photon_kev == 0)
        return kev;
    /* A quotient below the range of fl_quotient() is no photon, whatever its last bit. */
    return fl_round(fl_quotient(fl_max(kev, fl_splat(0)), fl_splat(args->photon_kev))) + 0.0F;
}

/* A sample of a frame that only looks unlit may hold a photon, or a part of one. */
#define FL_JUNGFRAU_QUIET_KEV 2.0F

/* The state's two sides are kept alike, so that a lit frame has nothing to copy. */
struct fl_jungfrau_follow_args {
    struct fl_raw raw;
    struct fl_shape shape;
    const struct fl_beam *beam;
    const float *loaded, *gains;
    float *sides[2];
    uint32_t plane_floats;
    int32_t rows; /* that one call takes */
    bool starts;  /* from the loaded pedestals */
};

FL_INLINE void fl_jungfrau_follow(const struct fl_jungfrau_follow_args *args, int x, int run)
{
    const int first = run * args->rows;
    const int last = FL_MIN(first + args->rows, args->shape.height);
    const size_t pitch = FL_PITCH(args->shape.width);
    for (int gain = 0; args->starts && gain < 3; gain++) {
        for (int y = first; y < last; y++) {
            const size_t at = (size_t)gain * args->plane_floats + y * pitch + x;
            args->sides[0][at] = args->sides[1][at] = args->loaded[at];
        }
    }

    const bool is_told = args->beam->hint == FL_BEAM_TOLD_OFF;
    if (!is_told && args->beam->state != FL_BEAM_OFF)
        return;
    const int gain = is_told ? fl_jungfrau_frame_gain(&args->raw, args->shape) : 0;
    for (int y = first; gain >= 0 && y < last; y++) {
        const int32_t bits = fl_raw_bits(&args->raw, (size_t)y * args->shape.width + x);
        const size_t at = (size_t)gain * args->plane_floats + y * pitch + x;
        const float pedestal = args->sides[0][at], above = (float)(bits & FL_ADC_MASK) - pedestal;
        const float moved = pedestal + above * (1.0F / 128);
        if (fl_jungfrau_gain_of(&args->raw, bits) == gain &&
            (is_told || fabsf(above) < FL_JUNGFRAU_QUIET_KEV * fabsf(args->gains[at])))
            args->sides[0][at] = args->sides[1][at] = fabsf(moved) < FL_JUNGFRAU_LEAST ? 0 : moved;
    }
}
/* end ops */

struct params {
    double kev;
    int drift;
};

static bool starts_afresh(const struct fl_moment *moment)
{
    return moment->fresh || moment->cued;
}

static void bind_pedestals(void *args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    if (!starts_afresh(moment))
        ((struct fl_jungfrau_args *)args)->pedestals = moment->past;
}

static void bind_follow(void *opaque, const void *params, const struct fl_moment *moment)
{
    (void)params;
    struct fl_jungfrau_follow_args *args = opaque;
    args->raw = *moment->raw;
    args->sides[0] = (float *)moment->past; /* which the frame's passes have done with */
    args->sides[1] = moment->next;
    args->starts = starts_afresh(moment);
}

/* `harmless` stands in for a value that is of no use, and whose pixel is void for that. */
static const float *upload(struct fl_builder *builder, const struct fl_reference *reference,
                           float harmless)
{
    const int width = builder->shape.width, pitch = FL_PITCH(width);
    const size_t bytes = FL_JUNGFRAU_GAINS * fl_builder_plane_bytes(builder);
    float *planes = fl_builder_temporary(builder, bytes);
    for (size_t y = 0; planes && y < (size_t)FL_JUNGFRAU_GAINS * builder->shape.height; y++) {
        for (int x = 0; x < pitch; x++) {
            const float value = x < width ? reference->values[y * width + x] : 0;
            const float size = FL_CLAMP(fabsf(value), FL_JUNGFRAU_LEAST, FL_JUNGFRAU_MOST);
            planes[y * pitch + x] = isnormal(value) ? copysignf(size, value) : harmless;
        }
    }
    return fl_builder_memory(builder, planes, bytes);
}

static void build_follow(struct fl_builder *builder, const struct fl_jungfrau_args *conversion)
{
    const struct fl_shape shape = builder->shape;
    const struct fl_jungfrau_follow_args args = {
        .shape = shape,
        .beam = fl_builder_beam_aside(builder),
        .loaded = conversion->pedestals,
        .gains = conversion->gains,
        .plane_floats = conversion->plane_floats,
        /* In a lit frame the calls only cost, and a GPU has room for few beside the next frame. */
        .rows = FL_MAX((int32_t)(fl_shape_pixels(shape) >> 16), FL_JUNGFRAU_RUN),
    };
    fl_builder_state(builder, FL_JUNGFRAU_GAINS * fl_builder_plane_bytes(builder));
    fl_builder_state_depends(builder,
                             builder->recipe->calibration.references[FL_JUNGFRAU_PEDESTAL]);
    const struct fl_shape runs = {shape.width, FL_DIVIDE_UP(shape.height, args.rows)};
    fl_builder_job(builder,
                   (struct fl_job_spec){FL_KERNEL_each, FL_OP_jungfrau_follow, runs, FL_ARGS(args),
                                        .aside = true, .hook = bind_follow});
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    struct fl_reference *const *references = builder->recipe->calibration.references;
    if (builder->program->input_type != FL_UINT16 && builder->status == 0)
        builder->status = fl_fail(builder->error, -EINVAL,
                                  "jungfrau: the frame is %s, expected the detector's raw uint16",
                                  fl_dtype_names[builder->program->input_type]);
    if (!references[FL_JUNGFRAU_PEDESTAL] || !references[FL_JUNGFRAU_GAIN]) {
        fl_builder_uncalibrated(builder);
        return;
    }

    const struct fl_jungfrau_args args = {
        .pedestals = upload(builder, references[FL_JUNGFRAU_PEDESTAL], 0),
        .gains = upload(builder, references[FL_JUNGFRAU_GAIN], 1),
        .plane_floats = fl_builder_plane_bytes(builder) / sizeof(float),
        .photon_kev = isnan(params->kev) ? 0 : (float)params->kev,
    };
    if (params->drift)
        build_follow(builder, &args);
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_jungfrau, FL_ARGS(args), .streams = 2,
                                               .hook = params->drift ? bind_pedestals : NULL});
}

static unsigned adjust_flags(const void *params, unsigned flags)
{
    return ((const struct params *)params)->drift ? flags : flags & ~FL_STAGE_FOLLOWS_BEAM;
}

static const struct fl_option options[] = {
    FL_NUMBER_OPTION(struct params, kev, "a photon's energy, to give whole photons and not keV",
                     .min = 0.01, .max = 10000),
    {.name = "drift",
     .help = "whether the pedestals follow unlit frames",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, drift),
     .initial = "on",
     .choices = fl_switch_names},
    {0},
};

/** reference: stages jungfrau
 *
 * A JUNGFRAU's pixel switches among three gains by itself. Its top two bits are 0 in G0, 1 in G1
 * and 3 in G2, and the other 14 are the code. The stage converts each pixel in its own gain g:
 *
 *     keV = (code - pedestal[g]) / gain[g]
 *     photons = max(floor(keV / kev + 0.5), 0)
 *
 * It comes first in a chain, and takes the place of `offset | gain`. Frames that
 * [say](dialects.md#slsreceiver) they are a JUNGFRAU's are rejected by a chain that has one of
 * those two without it. Give it [`jungfrau-pedestal` and `jungfrau-gain`](files.md#jungfrau), or
 * [take the pedestals from the stream](calibration.md#a-jungfraus-pedestals). Without both, the raw
 * words pass unchanged and the result has `calibrated: false`. For photons in 16 bits, add
 * `--output-type uint16`.
 *
 * | A pixel | Is |
 * |---|---|
 * | of 0xFFFF or 0x4000, or with the gain bits 2 | [invalid](#pixels-without-data) in this frame |
 * | in a gain for which no pixel has a pedestal | the same |
 * | of 0xC000 | saturated, whatever `--saturation` says. It is converted like any other |
 * | whose pedestal is NaN in another gain, or whose gain is 0 or NaN | masked |
 *
 * The pedestals drift with the temperature. After each [unlit](#the-beam) frame, they move towards
 * its codes:
 *
 *     pedestal = pedestal + (code - pedestal) / 128
 *
 * - A frame whose header has `"beam": false` moves the pedestal of the gain that most of its pixels
 *   are in, and only for those pixels. So frames that are forced into G1 or G2 count too.
 * - A frame that only looks unlit moves that of G0, for the pixels within 2 keV of it.
 * - Without `beam` in the headers, nothing moves until a series has had a lit frame.
 *
 * What has been followed lasts from one series to the next, until new pedestals are loaded or the
 * stage is cued. Sets and recordings hold the pedestals as they were loaded.
 */
const struct fl_stage fl_stage_jungfrau = {
    .name = "jungfrau",
    .summary = "Convert a JUNGFRAU's raw pixels to keV or photons, each in its own gain",
    .example = "kev=12.4",
    .cue = "goes back to the loaded pedestals",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_READS_GAIN_BITS | FL_STAGE_CALIBRATED | FL_STAGE_NEEDS_SENSOR |
             FL_STAGE_FOLLOWS_BEAM,
    .adjust_flags = adjust_flags,
    .build = build,
};

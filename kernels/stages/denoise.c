/* The jobs of kernels/ops/flow.h find the motion, and that of kernels/ops/spectral.h filters the
 * blocks. A point op adds them up, and leaves the average and the result in the state. */
#include <assert.h>

#include "kernels/compiler/denoising.h"
#include "kernels/compiler/flow.h"
#include "kernels/ops/spectral.h"

/* begin ops */
#include "kernels/ops/noise.h"
#include "kernels/ops/spectral_parts.h"

#define FL_OPS_denoise(POINT, NEAR, WIDE, EACH) \
    EACH(denoise_prepare, denoise_prepare) POINT(denoise, denoise)

struct fl_denoise_prepare_args {
    struct fl_flow_frame frame;
    const struct fl_noise *noise; /* of a pixel */
    struct fl_spectral_conditions *conditions;
};

/* Square roots even out the noise. The lift keeps that of the dark clear of their steep start. */
FL_INLINE void fl_denoise_prepare(const struct fl_denoise_prepare_args *args, int x, int y)
{
    (void)x, (void)y;
    const struct fl_noise pixel = *args->noise;
    const bool lit = fl_flow_is_lit(&args->frame);
    const struct fl_spectral_conditions conditions = {
        fl_limit_lane(4 * sqrtf(pixel.floor) + pixel.gain, FL_FLOW_MAX_LEVEL),
        lit ? fl_flow_rescale(&args->frame) : 1, lit};
    *args->conditions = conditions;
}

struct fl_denoise_args {
    struct fl_flow_frame frame;
    const float *parts;
    const struct fl_spectral_conditions *conditions;
    uint32_t plane_floats;
    float share; /* of the noise that is to be removed */
};

FL_INLINE fl_lanes fl_denoise_sum(const struct fl_denoise_args *args, struct fl_site site,
                                  int first)
{
    const fl_lanes root = fl_spectral_part(args->parts, args->plane_floats, site, first) +
                          fl_spectral_part(args->parts, args->plane_floats, site, first + 1);
    return fl_settle(root * fl_abs(root) - args->conditions->lift);
}

/* A void is NaN in x, and leaves the state as it was. So does all of an unlit frame. */
FL_INLINE fl_lanes fl_denoise(const struct fl_denoise_args *args, struct fl_site site, fl_lanes x)
{
    const float rescale = args->conditions->rescale;
    const fl_mask is_void = fl_is_nan(x),
                  keeps = is_void | (fl_splat_int(args->conditions->lit) == 0);
    fl_lanes y = x;
    FL_UNROLL
    for (int plane = 0; plane < 2; plane++) {
        const size_t place = FL_FLOW_HEADER + (size_t)plane * args->plane_floats;
        const fl_lanes old = fl_load_where(keeps, args->frame.past + place, site, fl_splat(0));
        y = fl_denoise_sum(args, site, 2 * plane);
        fl_store(args->frame.next + place, site,
                 fl_select(keeps, old * (rescale != 0 ? rescale : NAN), y));
    }
    y = args->share < 1 ? x + (y - x) * args->share : y;
    y = fl_select(keeps | (fl_abs(x) > FL_FLOW_MAX_LEVEL), x, y);
    return fl_select(is_void, fl_splat(0), y);
}
/* end ops */

struct params {
    struct fl_noise_spec noise;
    double strength;
    int adapt;
};

/* In cycles a block. */
struct frequency {
    double across, down;
};

static struct frequency frequency_of(int bin)
{
    const int row = bin / FL_SPECTRAL_BIN_PITCH, column = bin % FL_SPECTRAL_BIN_PITCH;
    return (struct frequency){column + 0.5, row < FL_LAPPED_BINS ? row + 0.5 : 7.5 - row};
}

/* How much of a thin line's spectrum lies in a bin: a ridge along the ray, which fades outwards as
 * the line's width makes it. */
static double weight_on_ray(int bin, int ray, double width, double reach, double at_first)
{
    const struct frequency f = frequency_of(bin);
    const double angle = M_PI * ray / FL_SPECTRAL_RAYS, radius = hypot(f.across, f.down);
    const double off = (f.across * sin(angle) - f.down * cos(angle)) / width;
    const double weight =
        exp(-off * off - 0.5 * pow(radius / reach, 2)) * (radius < 1 ? at_first : 1);
    return bin % FL_SPECTRAL_BIN_PITCH < FL_LAPPED_BINS && weight > 0.03 ? weight : 0;
}

static void list_rays(struct fl_spectral_tables *tables)
{
    for (int ray = 0; ray < FL_SPECTRAL_RAYS; ray++) {
        struct fl_spectral_term *terms = tables->of_rays[ray];
        int count = 0;
        float total = 0;
        for (int bin = 0; bin < FL_SPECTRAL_BINS; bin++) {
            const float weight = (float)weight_on_ray(bin, ray, 0.47, 3.4, 0.35);
            if (weight > 0)
                terms[count++] = (struct fl_spectral_term){bin, weight};
            total += weight;
        }
        assert(count <= FL_SPECTRAL_RAY_BINS);
        for (int i = 0; i < count; i++)
            terms[i].weight /= total;
    }
    struct fl_spectral_term *term = tables->of_bins;
    for (int bin = 0; bin < FL_SPECTRAL_BINS; bin++) {
        for (int ray = 0; ray < FL_SPECTRAL_RAYS; ray++) {
            const float weight = (float)weight_on_ray(bin, ray, 0.49, 2.8, 0.77);
            if (weight > 0)
                *term++ = (struct fl_spectral_term){ray, weight};
        }
        tables->first_terms[bin + 1] = term - tables->of_bins;
    }
}

/* The window is the cosine of the lowest frequency. */
static double phase_at(int pixel, double frequency)
{
    return 2 * M_PI * frequency * (pixel - 7.5) / FL_BLOCK_SIDE;
}

static const struct fl_spectral_tables *make_tables(struct fl_builder *builder)
{
    struct fl_spectral_tables *tables = fl_builder_temporary(builder, sizeof *tables);
    if (!tables)
        return NULL;
    list_rays(tables);
    for (int bin = 0; bin < FL_SPECTRAL_BINS; bin++)
        tables->frequencies[bin] = (float)hypot(frequency_of(bin).across, frequency_of(bin).down);
    for (int i = 0; i < FL_BLOCK_SIDE; i++)
        tables->weights[i] = (float)pow(cos(phase_at(i, 0.5)), 2);
    return fl_builder_memory(builder, tables, sizeof *tables);
}

static const struct fl_noise *choose_noise(struct fl_builder *builder, struct fl_noise_spec spec)
{
    struct fl_noise_probe *probes =
        fl_builder_temporary(builder, FL_SPECTRAL_NOISES * sizeof *probes);
    if (!probes)
        return NULL;
    /* The cosines and then the sines, under the window. */
    float waves[FL_BLOCK_SIDE][FL_BLOCK_SIDE];
    for (int k = 0; k < FL_BLOCK_SIDE; k++) {
        for (int i = 0; i < FL_BLOCK_SIDE; i++) {
            const double angle = phase_at(i, k % 8 + 0.5);
            waves[k][i] = (float)(cos(phase_at(i, 0.5)) * (k < 8 ? cos(angle) : sin(angle)));
        }
    }
    for (int down = 0; down < FL_BLOCK_SIDE; down++)
        for (int across = 0; across < FL_BLOCK_SIDE; across++)
            fl_noise_probe_separable(&probes[down % 8 * FL_LAPPED_BINS + across % 8], waves[across],
                                     FL_BLOCK_SIDE, waves[down], FL_BLOCK_SIDE);
    probes[FL_SPECTRAL_PIXEL_NOISE] = FL_NOISE_OF_PIXEL;
    return fl_noise_choose(builder, spec, NULL, probes, FL_SPECTRAL_NOISES);
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    if (params->strength == 0)
        return;
    const struct fl_shape shape = builder->shape;
    const size_t plane_bytes = fl_builder_plane_bytes(builder);
    const size_t plane_floats = plane_bytes / sizeof(float);
    const int rows = FL_SPECTRAL_BLOCKS(shape.height);

    fl_builder_set_voids(builder, NAN);
    struct fl_spectral_args spectral = {
        .plane = fl_builder_settle(builder),
        .shape = shape,
        .average = FL_FLOW_HEADER,
        .memory = FL_FLOW_HEADER + 2 * plane_floats,
        .strength = (float)FL_MAX(params->strength, 1),
        .adapts = params->adapt,
    };
    /* Here the beam is detected beside the pass that ends. */
    fl_builder_beam(builder);
    spectral.noise = choose_noise(builder, params->noise);
    spectral.tables = make_tables(builder);
    spectral.parts = fl_builder_memory(builder, NULL, plane_bytes * (FL_SPECTRAL_PARTS + 1));

    size_t state_floats =
        spectral.memory + (size_t)rows * FL_SPECTRAL_COLUMNS(shape.width) * FL_SPECTRAL_WORDS;
    const struct fl_flow_spec spec = {spectral.plane, FL_FLOW_HEADER + plane_floats, spectral.noise,
                                      .noise_weight = FL_BLOCK_STEP * FL_BLOCK_STEP};
    const struct fl_flow flow = fl_flow_find(builder, spec, &state_floats);
    fl_builder_state(builder, state_floats * sizeof(float));

    const struct fl_denoise_prepare_args prepare = {
        flow.frame, spectral.noise ? spectral.noise + FL_SPECTRAL_PIXEL_NOISE : NULL,
        fl_builder_memory(builder, NULL, sizeof *prepare.conditions)};
    fl_builder_job(builder,
                   (struct fl_job_spec){FL_KERNEL_each, FL_OP_denoise_prepare, FL_ONE_PIXEL,
                                        FL_ARGS(prepare), .hook = fl_flow_bind});
    spectral.frame = flow.frame;
    spectral.conditions = prepare.conditions;
    spectral.shifts = flow.shifts;
    fl_builder_job(builder,
                   (struct fl_job_spec){FL_KERNEL_spectral, .extent = {1, rows * FL_BLOCK_STEP},
                                        FL_ARGS(spectral), .hook = fl_flow_bind});
    const struct fl_denoise_args args = {flow.frame, spectral.parts, spectral.conditions,
                                         (uint32_t)plane_floats, (float)params->strength};
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_denoise, FL_ARGS(args), .hook = fl_flow_bind});
}

static const struct fl_option options[] = {
    {.name = "strength",
     .help = "below 1, the share of the noise to remove; above 1, a factor on its variance",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, strength),
     .initial = "1",
     .max = 4},
    {.name = "adapt",
     .help = "whether parts that are noisier than the model says are smoothed more",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, adapt),
     .initial = "off",
     .choices = fl_switch_names},
    FL_NOISE_OPTIONS,
    {0},
};

/** reference: stages denoise
 *
 * The stage keeps a running average that follows the motion of the picture. It then removes what
 * is left of the noise wherever the picture has no detail of that size and direction. It needs no
 * later frame, so it adds no delay. It goes by the [spectrum of the noise](#the-noise-model).
 *
 * 1. **Motion.** The frame is matched with the last result, from coarse to fine, by the method of
 *    Lucas and Kanade. That gives one shift for the frame, a correction for each 32 x 32 pixels,
 *    and another for each 8 x 8. A shift counts as far as it stands out from the noise, or as
 *    there have been others of late. Shifts are at most 256 pixels a frame.
 * 2. **Blocks.** The square roots of the frame and of the shifted average are cut into blocks of
 *    16 x 16 pixels that overlap by half, and each is given a sine window and a Fourier transform.
 *    Parts of a pixel are shifted by turning the phases, so a creeping picture stays sharp.
 * 3. **Time.** Each frequency of each block has a Kalman filter, which tracks how much noise is
 *    left in it. Where nothing changes, the frames count alike (1, 1/2, 1/3, ...) until the new
 *    one's share is 3 %. That share rises with any change beyond the noise, such as where one
 *    anatomy slides over another. Changes are also pooled along 16 directions, which finds a
 *    whipping wire that is too faint for any one frequency.
 * 4. **Space.** A Wiener filter shrinks each frequency by the noise that is left in it. The
 *    average itself is not shrunk, so faint detail emerges as the frames add up.
 *
 * | Case | What happens |
 * |---|---|
 * | The dose changes | The past is scaled by the median ratio of 1024 cells. Beyond a factor of 4 either way, the average starts afresh. |
 * | A frame is [unlit](#the-beam) | It passes unchanged, and leaves the memory alone. |
 * | A pixel has no data | The average stands in for it, or else its block's level. Its own average is kept. |
 * | `adapt=on` | A block whose frequencies keep changing by more than expected raises its own variance, by up to 16 times. That smooths the dark parts of a video that has no noise model. Small things that move lose up to an eighth more of their contrast. |
 * | A pan brings in a new part | That part starts afresh, and is smoothed more in space until it has a past. |
 * | `strength` is below 1 | The result is `x + strength * (denoised - x)`, which leaves an even grain. |
 * | `strength` is above 1 | The picture gets smoother, and faint things that move fade sooner. |
 *
 * The mean level is kept at any dose. Pixels beyond 1e15 pass unchanged. Like any such filter, the
 * stage weakens detail that is fainter than the noise, above all while it moves, and can leave a
 * faint ripple beside it. Do not measure noise or resolution after it.
 *
 * It takes about 23 bytes a pixel on the device, and 34 more for each source. `temporal |
 * bilateral` is the cheap choice.
 */
const struct fl_stage fl_stage_denoise = {
    .name = "denoise",
    .summary = "Reduce noise over time and space, following the motion of the picture",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_CALIBRATED | FL_STAGE_DELAYS | FL_STAGE_KEEPS_MEANING | FL_STAGE_FOLLOWS_BEAM,
    .build = build,
};

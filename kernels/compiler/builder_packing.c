/* Packs the dark, the gain and the fixed marks of the first pass: see kernels/ops/correction.h. */
#include <stdlib.h>

#include "kernels/compiler/builder_private.h"

enum {
    SAMPLES = 4093, /* a prime, so that they do not line up in a few columns */
    CODES = 1 << 24,
    /* A pixel that must be looked up holds up its warp, which takes this many of a row. Packing
     * pays while no more than one run in so many has such a pixel. */
    RUN = 128,
    RUNS_PER_LOOKUP = 16,
};

/* Whether a kernel can run all ops so far while it holds the gain. */
static bool only_maps_pixels(const struct fl_pass *pass)
{
    bool does = !fl_pass_has_window(pass);
    for (int i = 0; i < pass->op_count; i++)
        does &= pass->ops[i].kind != FL_OP_repaired && pass->ops[i].kind != FL_OP_gain;
    return does;
}

void fl_builder_note_plane(struct fl_builder *builder, struct fl_op_spec spec)
{
    const struct fl_pass *pass = &builder->open.job.pass;
    if (!builder->program->memory->specializes || pass->from)
        return;
    if (spec.kind == FL_OP_offset && !pass->op_count && !builder->unpacked.dark)
        builder->unpacked.dark = fl_builder_retain(builder, spec.pixels);
    if (spec.kind == FL_OP_gain && builder->unpacked.dark && only_maps_pixels(pass))
        builder->unpacked.gain = fl_builder_retain(builder, spec.pixels);
}

static uint32_t bits_of(float value)
{
    return (uint32_t)fl_pixel_bits(FL_FLOAT32, value);
}

static int ascending(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

/* What the bits of most values of a plane have in common. */
struct common_bits {
    uint32_t middle;
    int zeros; /* at their lower end, up to 8 */
};

static struct common_bits common_bits_of(const float *values, size_t count)
{
    uint32_t samples[SAMPLES], any = 1 << 8;
    for (size_t i = 0; i < SAMPLES; i++)
        any |= samples[i] = bits_of(values[i * count / SAMPLES]);
    qsort(samples, SAMPLES, sizeof *samples, ascending);

    /* Of the most values that the codes can span, were there no zeros. */
    size_t first = 0, most = 0;
    for (size_t from = 0, to = 0; to < SAMPLES; to++) {
        while (samples[to] - samples[from] >= CODES - FL_PACKED_FIRST_CODE)
            from++;
        if (to - from > most)
            first = from, most = to - from;
    }
    const int zeros = __builtin_ctz(any);
    const uint32_t middle = samples[first] + (samples[first + most] - samples[first]) / 2;
    return (struct common_bits){middle >> zeros << zeros, zeros};
}

struct packer {
    struct fl_packed_planes packed;
    int dark_zeros;
    const float *dark, *gain;
    const uint8_t *marks; /* NULL if the pass wants none */
    /* No op uses the value of a pixel with a fixed mark, after the gain or after the offset. */
    bool drops_gain, drops_dark;
};

/* Returns the word in the upper 32 of 48 bits, and the half in the lower 16. */
static uint64_t pack_pixel(const struct packer *packer, size_t pixel)
{
    const int marks = packer->marks ? packer->marks[pixel] : 0;
    if (marks && packer->drops_dark)
        return (uint64_t)marks << 24;

    const uint32_t distance = bits_of(packer->dark[pixel]) - packer->packed.dark_base;
    const int32_t dark_code = (int32_t)distance >> packer->dark_zeros;
    const uint32_t gain_code = bits_of(packer->gain[pixel]) - packer->packed.gain_base;
    const bool dark_fits = fabsf(packer->dark[pixel]) <= FL_PACKED_LARGEST &&
                           distance % packer->packed.dark_step == 0 && dark_code >= -CODES / 2 &&
                           dark_code < CODES / 2;
    const bool gain_fits = marks ? packer->drops_gain
                                 : gain_code >= FL_PACKED_FIRST_CODE && gain_code < CODES &&
                                       fabsf(packer->gain[pixel]) <= FL_PACKED_LARGEST;
    if (!dark_fits || !gain_fits)
        return 0;
    return (uint64_t)(marks ? (uint32_t)marks : gain_code) << 24 | (dark_code & 0xff) << 16 |
           (dark_code >> 8 & 0xffff);
}

/* Returns whether it pays. */
static bool pack_planes(const struct packer *packer, struct fl_shape shape, uint32_t *words,
                        uint16_t *halves)
{
    const size_t pitch = FL_PITCH(shape.width);
    size_t runs = 0, lookups = 0;
    for (int y = 0; y < shape.height; y++, words += pitch, halves += pitch) {
        for (int start = 0; start < shape.width; start += RUN, runs++) {
            bool looks_up = false;
            for (int x = start; x < FL_MIN(start + RUN, shape.width); x++) {
                const uint64_t code = pack_pixel(packer, (size_t)y * shape.width + x);
                words[x] = (uint32_t)(code >> 16);
                halves[x] = (uint16_t)code;
                looks_up |= code == 0;
            }
            lookups += looks_up;
        }
        for (size_t x = shape.width; x < pitch; x++)
            words[x] = (uint32_t)CODES / 2 << 8;
    }
    return lookups <= FL_DIVIDE_UP(runs, RUNS_PER_LOOKUP);
}

static void pack(struct fl_builder *builder, struct fl_pass *pass)
{
    const size_t pixels = fl_shape_pixels(pass->shape);
    const struct common_bits dark = common_bits_of(builder->unpacked.dark, pixels);
    const struct common_bits gain = common_bits_of(builder->unpacked.gain, pixels);
    int gain_op = 1;
    while (pass->ops[gain_op].kind != FL_OP_gain)
        gain_op++;
    const bool repairs =
        gain_op + 1 < pass->op_count && pass->ops[gain_op + 1].kind == FL_OP_repaired;
    struct packer packer = {
        .packed = {.dark_base = dark.middle,
                   .dark_step = 1U << dark.zeros,
                   .gain_base = FL_MAX(gain.middle, CODES / 2) - CODES / 2,
                   .gain_op = gain_op},
        .dark_zeros = dark.zeros,
        .dark = builder->unpacked.dark,
        .gain = builder->unpacked.gain,
        .marks = pass->fixed_marks ? builder->marks : NULL,
        .drops_gain = repairs,
        .drops_dark = repairs && gain_op == 1,
    };
    /* Or the values that stand in for the dropped ones could overflow. */
    const uint32_t largest = bits_of(FL_PACKED_LARGEST);
    if ((dark.middle & INT32_MAX) > largest || gain.middle > largest)
        return;

    const size_t cells = (size_t)FL_PITCH(pass->shape.width) * pass->shape.height;
    uint32_t *words = fl_builder_temporary(builder, cells * sizeof *words);
    uint16_t *halves = fl_builder_temporary(builder, cells * sizeof *halves);
    if (!halves || !pack_planes(&packer, pass->shape, words, halves))
        return;
    pass->packed = packer.packed;
    pass->packed.words = fl_builder_memory(builder, words, cells * sizeof *words);
    pass->packed.halves = fl_builder_memory(builder, halves, cells * sizeof *halves);
}

void fl_builder_pack(struct fl_builder *builder, struct fl_pass *pass)
{
    if (pass->from || pass->repeats || !builder->unpacked.gain)
        return;
    pack(builder, pass);
    free(builder->unpacked.dark);
    free(builder->unpacked.gain);
    builder->unpacked.dark = builder->unpacked.gain = NULL;
}

#include "kernels/compiler/blurring.h"

static void build(const void *params, struct fl_builder *builder)
{
    fl_blur_emit(builder, params);
}

static const char *const engine_names[] = {"auto", "tensor", "plain", NULL};

static const struct fl_option options[] = {
    FL_BLUR_SIGMA_OPTION("8"),
    FL_BORDER_OPTION(struct fl_blur_spec),
    {.name = "engine",
     .help = "whether a GPU uses its tensor cores; the result is the same",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct fl_blur_spec, engine),
     .initial = "auto",
     .choices = engine_names},
    {0},
};

/** reference: stages blur
 *
 * This is the Gaussian for a large `sigma`, as for harmonisation or glare. Its weights end at
 * int(4 * sigma + 0.5).
 *
 * It works in integers: 24 bits for a pixel, scaled to the frame's largest magnitude, and 16 for
 * a weight. Integer sums are exact in any order, so a GPU can use its tensor cores and still
 * give the same bits as the CPU. `engine=auto` uses them from a `sigma` of 2, on a GPU that has
 * them.
 *
 * On noise and edges, a result differs from the exact Gaussian by at most 5e-5 of the frame's
 * largest magnitude, which is 3 counts of 65535. A frame that is designed to add up the rounding
 * of all weights stays within 2e-4, and an even frame stays exactly as it is. Since the error
 * follows the largest pixel, use `gaussian` where the faint part of a very wide range matters.
 */
const struct fl_stage fl_stage_blur = {
    .name = "blur",
    .summary = "Smooth with a large Gaussian, in fixed point",
    .example = "sigma=12",
    .options = options,
    .params_size = sizeof(struct fl_blur_spec),
    .flags = FL_STAGE_KEEPS_MEANING,
    .build = build,
};

/* It has no op: the builder keeps the image after any link that an output names. */
#include "kernels/compiler/builder.h"

static void build(const void *params, struct fl_builder *builder)
{
    (void)params, (void)builder;
}

static const struct fl_option options[] = {{0}};

/** reference: stages tap
 *
 * The stage changes nothing. An output with `tap=NAME` gets the image after the stage of that
 * name, which may be any stage. `dtype=TYPE` gives an output a type of its own in place of
 * `--output-type`.
 *
 *     fluorod --chain fluoro --output tcp://127.0.0.1:5556,dtype=uint8 \
 *         --output tcp://127.0.0.1:5557,push,tap=linear
 *
 * Such a result has its own `dtype`, `shape` and `clipped`, and the name as `tap`. Its `seq`,
 * `stats` and other keys are those of the whole chain. A chain that lacks an output's tap is
 * refused.
 *
 * There can be seven such images, and outputs that ask for the same one share it. Each costs a
 * pass over the frame and its bytes in the download. The outputs of a group must ask for the
 * same image, and the ring carries only the chain's result.
 */
const struct fl_stage fl_stage_tap = {
    .name = "tap",
    .summary = "Mark this point with name=NAME, for an output with tap=NAME",
    .options = options,
    .flags = FL_STAGE_OBSERVES | FL_STAGE_KEEPS_VALUES | FL_STAGE_KEEPS_NOISE,
    .build = build,
};

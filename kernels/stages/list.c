#include "kernels/stages/list.h"

#include "kernels/stages/stage_list.h"

#define DECLARE(name) extern const struct fl_stage fl_stage_##name;
FL_STAGES(DECLARE)

#define ADDRESS(name) &fl_stage_##name,
const struct fl_stage *const fl_stages[] = {FL_STAGES(ADDRESS) NULL};

/** reference: stages fluoro
 *
 * The preset removes noise, enhances detail and applies an automatic window. It works with a
 * pulsed beam, holds the last picture while the beam is off, and shows saturated areas evenly
 * white. The tap `linear` is the corrected image. `fluorod-ctl set regulate.target=T` starts
 * [exposure regulation](#regulate).
 *
 * | To get | Set |
 * |---|---|
 * | a smoother picture | `denoise.strength` above 1 |
 * | some grain, and more of a faint object that moves | `denoise.strength` below 1 |
 * | more local contrast | higher `multiscale.gains`, or a lower `multiscale.range` |
 *
 * It also runs without references, as on 8-bit video from an image intensifier. The window is
 * measured in a central circle, so a black surround uses up no greys. If the picture is pale
 * because a collimator reaches into that circle, put a `shutter` first or lower
 * `window.central`.
 */

/** reference: stages dsa
 *
 * The mask is the mean of the first 8 fully lit frames of a series, and the exposure is locked.
 * The mask [follows the patient](#following-the-patient).
 * Like `fluoro`, the preset works with a pulsed beam, holds the last picture while the beam is
 * off, and shows saturated areas evenly white. The tap `linear` is the corrected image.
 */

/** reference: stages ct
 *
 * The result is -ln(transmission), and the tap `transmission` is the image before the logarithm.
 * The preset needs a flat. A gain map does not tell the level of the open beam, so with one the
 * chain is refused. Give that level yourself: `offset | gain | defect | log i0=LEVEL`.
 */

const struct fl_preset fl_presets[] = {
    {"fluoro", "Live fluoroscopy for a screen",
     "offset | gain | defect method=directional | regulate central=0.6 | tap name=linear | "
     "denoise | log | multiscale range=0.5 | window central=0.7 high_percentile=99.9 "
     "min_width=0.5 invert=on saturated=white | hold"},
    {"dsa", "Subtraction angiography for a screen; the first lit frames of a series are its mask",
     "offset | gain | defect method=directional | regulate central=0.6 lock=on | "
     "tap name=linear | log | subtract steady=0.1 shift=auto | "
     "window low=-0.6 high=0.6 invert=on saturated=white | hold"},
    {"ct", "Line integrals for reconstruction",
     "offset | gain scale=1 | defect | tap name=transmission | log i0=1"},
    {0},
};

const struct fl_catalog fl_catalog = {fl_stages, fl_presets};

/** reference: stages introduction
 *
 * A chain is a list of stages with `|` between them. A stage takes options as `NAME=VALUE`:
 *
 *     offset | gain | defect | median size=3 | recursive weight=0.25 | gaussian sigma=1 radius=2
 *
 * Give a chain with `--chain`, or replace it between two frames with `fluorod-ctl chain TEXT`.
 * `fluorod-ctl set STAGE.OPTION=VALUE` changes one option. `fluorod-ctl stages` lists all stages
 * and presets.
 *
 * Stages run in the order written. They work on float32 and never give NaN or infinity. The CPU
 * and the GPU give identical bits.
 *
 * The pictures show a simulated frame before and after each stage. Counts are drawn by their square
 * roots, much as a screen would show them.
 *
 * A preset is a name for several stages, and may stand anywhere in a chain, as in `fluoro | flip
 * axis=y`. It is replaced by its stages at once, so `set` reaches each of them.
 */

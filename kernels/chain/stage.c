#include "kernels/chain/stage.h"

const char *const fl_border_names[] = {"replicate", "zero", "renormalize", NULL};
const char *const fl_nonlinear_border_names[] = {"replicate", "zero", NULL};

/** reference: stages Borders
 *
 * A stage that looks at neighbours takes `border=`, which says what lies beyond the edge of that
 * stage's input.
 *
 * | Border | Beyond the edge |
 * |---|---|
 * | `replicate` (default) | the nearest pixel repeats |
 * | `zero` | all is 0 |
 * | `renormalize` | there is nothing: the result is that of `zero`, times the sum of all weights over the sum of those inside the frame. Only for weighted sums with a positive centre and no negative weight |
 */

/** reference: stages The type of a result
 *
 * By default (`--output-type auto`) nothing is rounded or clipped. The type depends on the chain
 * and on the frame's type, never on which references are loaded. A tap has the type of its own
 * point in the chain.
 *
 * | The chain | Result |
 * |---|---|
 * | is empty, or only moves or measures pixels: `crop`, `flip`, `rotate` by turns, `tap`, `regulate` | the frame's type, exactly |
 * | ends in `window`, whose result may then be moved, held or filtered | `uint16` |
 * | is anything else | `float32` |
 *
 * An output with `format=array-1.0` gets `int32` in place of `float32`, since areaDetector's
 * driver takes no floats. Add `dtype=float32` for a reader that does. With a `--pedestal`, the
 * result is `uint16` in place of `float32`.
 *
 * For an integer type, halves round up and the pedestal is added. A value that does not fit is
 * set to the nearest one that does, and counts as `clipped`. Results of 16 bits take half the
 * time to download and send.
 */

/** reference: stages Pixels without data
 *
 * | A pixel is | If | And then |
 * |---|---|---|
 * | a defect | it is in `--defects`, or its flat or gain shows no response | `defect` repairs it. Statistics leave it out |
 * | saturated | its raw value reaches `--saturation` | `regulate` counts it separately |
 * | masked | it is in `--mask`, outside a `shutter`, or a defect too far from any good pixel | it has no data. It comes out as 0, or as the `fill` of `defect` or `shutter` |
 * | invalid | its raw value is one of `--invalid`, or the marker of the [detector's stream](dialects.md) | it has no data in this frame, and comes out as a marker |
 * | not finite | it is NaN or infinite | `defect` repairs it. Until then it has no data, and it comes out as 0 |
 *
 * A pixel is good if it is none of these, or only saturated.
 *
 * A pixel without data never affects another pixel. Filters and statistics leave it out, and a
 * stage that remembers frames keeps what it knew of it.
 *
 * | Stage | Next to pixels without data |
 * |---|---|
 * | `gaussian`, `blur`, `unsharp`, `multiscale`, `bin`, and `convolve` with a positive centre and no negative weight | the remaining weights are scaled up to the whole. A block of `bin` has data if any of its pixels has |
 * | `convolve` with other weights | the centre's value is used in their place, so a gap makes no edge |
 * | `median`, `despeckle` | the median is of the remaining pixels; of an even number, it is the mean of the middle two |
 * | `formula` | `x` is used in their place |
 * | `bilateral` | a pair that includes one has no weight |
 * | `average`, `subtract` | each pixel's mean is over the frames in which it had data. Where a mask has none, the difference is 0 |
 *
 * An invalid pixel comes out as -1, or with all bits set in an unsigned type, and the header's
 * `invalid` gives that number. No other pixel has that value. One that would have it becomes
 * -0.99999994 in `float32`. In an integer type it becomes 0 (signed) or one less (unsigned), and
 * counts as `clipped`. With `defect fill=`, and after `log` or `window`, an invalid pixel
 * becomes the fill instead.
 */

/** reference: stages What stages remember
 *
 * A stage remembers each `source` separately, and within that each [mode](calibration.md#modes).
 * A chain that remembers frames has 32 such memories. When all are in use, a source's least recent
 * mode gives up its own. Frames of a 33rd source are rejected until one of the 32 has ended its
 * series or has been silent for 10 s.
 *
 * A stage starts afresh with each series: after an end, when `series` changes, and when `frame`
 * starts over. The exceptions are a road map, a mask with `take=command` and a held picture. A
 * new shape or `origin` of frame clears everything.
 *
 * Every stage keeps its memory when its own options or later stages change. Other changes act as
 * follows.
 *
 * | The memory of | Is kept or lost |
 * |---|---|
 * | `lag`, `recursive`, `temporal`, `average`, `window` | lost with any change to the pixels that reach the stage |
 * | `subtract`, `roadmap`, `peak` | kept with new defects, a new mask of pixels, and any change to the filters before the stage. Lost with a different dark, flat or gain, and when a stage changes that sets the pixels' scale or place, such as `gain`, `log` or `flip` |
 * | `hold` | also kept with new references, and with any option that moves no pixel |
 */

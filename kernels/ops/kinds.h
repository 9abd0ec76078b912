/* The kinds of op. A stage, or a header of this folder, lists its own as FL_OPS_NAME(POINT, NEAR,
 * WIDE, EACH), and both back ends expand the lists into their loops. `function` is fl_FUNCTION(),
 * and takes a `const struct fl_ARGS_args *` first.
 *
 *   POINT(function, args)               (args, site, x) gives the new x
 *   NEAR(id, function, args, rx, ry)    (args, site, window) gives it, from a window small enough
 *                                       for the GPU's registers; many fuse into one pass
 *   WIDE(function, args, ...)           the same for a radius that is large or known late, or for
 *                                       long arithmetic; it fuses with point ops only. The members
 *                                       of a struct fl_wide_traits may follow, to make it faster
 *   EACH(function, args)                (args, x, y) does as it likes, in a launch of its own */
#ifndef FL_KERNELS_OPS_KINDS_H
#define FL_KERNELS_OPS_KINDS_H

#include <string.h>

#include "kernels/ops/convert.h"
#include "kernels/ops/correction.h"
#include "kernels/ops/evaluate.h"
#include "kernels/ops/jungfrau_sums.h"
#include "kernels/ops/move.h"
#include "kernels/ops/noise.h"
#include "kernels/ops/planes.h"
#include "kernels/ops/raw_level.h"
#include "kernels/ops/reduce.h"
#include "kernels/ops/repair.h"
#include "kernels/ops/resample.h"
#include "kernels/ops/sample.h"
#include "kernels/ops/scale.h"
#include "kernels/ops/scan.h"
#include "kernels/ops/stored.h"
#include "kernels/ops/sums.h"
#include "kernels/ops/voids.h"
#include "kernels/stages/stage_list.h"

/* clang-format off */
#define FL_OPS(...) \
    FL_STAGE_OPS(__VA_ARGS__) \
    FL_OPS_convert(__VA_ARGS__) \
    FL_OPS_correction(__VA_ARGS__) \
    FL_OPS_evaluate(__VA_ARGS__) \
    FL_OPS_jungfrau_sums(__VA_ARGS__) \
    FL_OPS_move(__VA_ARGS__) \
    FL_OPS_noise(__VA_ARGS__) \
    FL_OPS_planes(__VA_ARGS__) \
    FL_OPS_raw_level(__VA_ARGS__) \
    FL_OPS_reduce(__VA_ARGS__) \
    FL_OPS_repair(__VA_ARGS__) \
    FL_OPS_resample(__VA_ARGS__) \
    FL_OPS_sample(__VA_ARGS__) \
    FL_OPS_scale(__VA_ARGS__) \
    FL_OPS_scan(__VA_ARGS__) \
    FL_OPS_stored(__VA_ARGS__) \
    FL_OPS_sums(__VA_ARGS__) \
    FL_OPS_voids(__VA_ARGS__)
/* clang-format on */

#define FL_SKIP(...)
#define FL_OP_NUMBER(id, ...) FL_OP_##id,
enum fl_op_kind {
    FL_OPS(FL_OP_NUMBER, FL_OP_NUMBER, FL_OP_NUMBER, FL_OP_NUMBER) FL_OP_COUNT
};

/* Whether a wide op may share its pass with a second one, which comes right after it. */
enum fl_wide_pairing {
    FL_WIDE_ALONE,
    /* With itself: along the rows with `rx`, and then down the columns with `ry`. */
    FL_WIDE_SEPARABLE,
    /* With one that has a small window and as many `blocks`. This one is held up by memory, which
     * the other's arithmetic then hides. */
    FL_WIDE_LEADS,
};

/* What a GPU may assume of a wide op. */
struct fl_wide_traits {
    /* The window, up to 8 each way, if the op's loops are unrolled over it; else 0 and 0. */
    int rx, ry;
    /* How many blocks of 256 threads its registers leave room for on a multiprocessor: up to 4. */
    int blocks;
    int rows; /* that a thread makes together, if their windows share work: 2 or 4 */
    enum fl_wide_pairing pairing;
};

/* One of the op's `streams`. */
FL_INLINE const float *fl_op_stream(const struct fl_op *op, int number)
{
    const float *plane;
    memcpy(&plane, op->args + number, sizeof plane);
    return plane;
}

#endif

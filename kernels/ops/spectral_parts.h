/* What the job of kernels/ops/spectral.h leaves for an op to add up.
 *
 * A pixel lies in four blocks. A strip adds up those of its own that are side by side, which leaves
 * two planes for an image, in square roots: those of the blocks' upper halves, and of the lower.
 * The last pixels of a strip, its seam, also lie in the first block of the next. Those shares are
 * in a further plane, one part's after the other from the seam to the left. */
#ifndef FL_KERNELS_OPS_SPECTRAL_PARTS_H
#define FL_KERNELS_OPS_SPECTRAL_PARTS_H

#include "kernels/ops/flow_frame.h"

#ifdef __CUDACC__
#define FL_STRIP_BLOCKS 8
#else
#define FL_STRIP_BLOCKS FL_LANES
#endif

enum {
    FL_BLOCK_SIDE = 16,
    FL_BLOCK_STEP = FL_BLOCK_SIDE / 2,
    FL_SPECTRAL_PARTS = 4, /* two of the next average, and then two of the result */
};

/* What holds for all of a frame. */
struct fl_spectral_conditions {
    float lift;    /* is added to a pixel before its square root is taken */
    float rescale; /* as of fl_flow_rescale() */
    bool lit;      /* if not, the memory is copied, and no parts are made */
};

FL_INLINE fl_lanes fl_spectral_part(const float *parts, size_t plane_floats, struct fl_site site,
                                    int part)
{
    const int width = FL_STRIP_BLOCKS * FL_BLOCK_STEP;
    const fl_mask is_seam = ((fl_lane_numbers() + site.x) & (width - 1)) >= width - FL_BLOCK_STEP;
    const float *seams = parts + FL_SPECTRAL_PARTS * plane_floats - part * FL_BLOCK_STEP;
    return fl_load(parts + part * plane_floats, site) +
           fl_load_where(is_seam, seams, site, fl_splat(0));
}

#endif

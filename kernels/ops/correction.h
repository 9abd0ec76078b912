/* The offset and the gain: what most chains begin with, and most of what they read from memory.
 *
 * So a specialised pass reads the two planes and the fixed marks in 6 bytes a pixel, not 9. Nothing
 * is lost: a plane's values mostly lie so near each other that their bits differ by less than 2^24,
 * and a pixel that does not fit is looked up in the planes. Point ops, such as that of the lag, may
 * stand between the two. */
#ifndef FL_KERNELS_OPS_CORRECTION_H
#define FL_KERNELS_OPS_CORRECTION_H

#include "kernels/ops/job.h"
#include "kernels/ops/lanes.h"

#define FL_OPS_correction(POINT, NEAR, WIDE, EACH) POINT(offset, offset) POINT(gain, gain)

struct fl_offset_args {
    const float *dark;
};

FL_INLINE fl_lanes fl_offset(const struct fl_offset_args *args, struct fl_site site, fl_lanes x)
{
    return fl_finite(x - fl_stream(args->dark, site, 0));
}

struct fl_gain_args {
    const float *factors;
};

FL_INLINE fl_lanes fl_gain(const struct fl_gain_args *args, struct fl_site site, fl_lanes x)
{
    return fl_finite(x * fl_stream(args->factors, site, 0));
}

/* Of a pixel in struct fl_packed_planes, the upper 24 bits of the word are the gain's code. The
 * word's lowest byte and the half are the lower and the upper bits of the dark's code, which has a
 * sign.
 *
 *     the gain's bits = gain_base + code        the dark's bits = dark_base + code * dark_step
 *
 * The first codes of the gain stand for no value. 0 is for a pixel that must be looked up, with its
 * marks. The others are the marks of a pixel whose value nothing will use after the gain. */
enum {
    FL_PACKED_FIRST_CODE = FL_MARKS_FIXED + 1,
};

/* No packed value is larger, so the correction of an integer cannot overflow. */
#define FL_PACKED_LARGEST 1e18F

#endif

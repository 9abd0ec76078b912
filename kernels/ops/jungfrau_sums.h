/* Per-pixel sums over a JUNGFRAU's unlit frames, from which its pedestals are taken.
 *
 * Such a frame is in G0, or the detector forces all its pixels into G1 or G2. A pixel in another
 * gain than its frame was hit, or failed to switch, so its code is no pedestal. */
#ifndef FL_KERNELS_OPS_JUNGFRAU_SUMS_H
#define FL_KERNELS_OPS_JUNGFRAU_SUMS_H

#include "kernels/ops/raw.h"

#define FL_OPS_jungfrau_sums(POINT, NEAR, WIDE, EACH) EACH(jungfrau_sum, jungfrau_sum)

enum {
    FL_JUNGFRAU_VOTES = 32, /* pixels that tell a frame's gain */
    FL_JUNGFRAU_RUN = 16,   /* rows that one call takes, which share that work */
};

/* Returns 0, 1 or 2; or -1 for a pixel that is saturated or has no data. */
FL_INLINE int fl_jungfrau_gain_of(const struct fl_raw *raw, int32_t bits)
{
    const bool measures = fl_raw_has_data(raw, bits) && !fl_raw_is_saturated(raw, bits);
    return measures ? FL_MIN(bits >> FL_ADC_BITS, 2) : -1;
}

/* Returns the gain that three in four pixels are in, or -1. A frame that is nearly all without data
 * counts as in G0. */
FL_INLINE int fl_jungfrau_frame_gain(const struct fl_raw *raw, struct fl_shape shape)
{
    int in_g0 = 0, in_g1 = 0, all = 0;
    FL_ROLLED
    for (uint32_t i = 1; i <= FL_JUNGFRAU_VOTES; i++) {
        /* Two irrational steps, so that no row, column or chip has many of the votes. */
        const uint64_t x = (uint64_t)(i * 0xc13fa9a9U) * shape.width >> 32;
        const uint64_t y = (uint64_t)(i * 0x91e10da5U) * shape.height >> 32;
        const int gain = fl_jungfrau_gain_of(raw, fl_raw_bits(raw, y * shape.width + x));
        in_g0 += gain == 0;
        in_g1 += gain == 1;
        all += gain >= 0;
    }
    const int most = all - all / 4;
    return in_g0 >= most ? 0 : in_g1 >= most ? 1 : all - in_g0 - in_g1 >= most ? 2 : -1;
}

/* For each gain. */
struct fl_jungfrau_sums {
    uint64_t codes[3];
    uint32_t counts[3];
};

struct fl_jungfrau_sum_args {
    struct fl_jungfrau_sums *sums; /* without padding */
    struct fl_shape shape;
    struct fl_raw raw;
};

FL_INLINE void fl_jungfrau_sum(const struct fl_jungfrau_sum_args *args, int x, int run)
{
    const int gain = fl_jungfrau_frame_gain(&args->raw, args->shape);
    const int last = FL_MIN((run + 1) * FL_JUNGFRAU_RUN, args->shape.height);
    for (int y = run * FL_JUNGFRAU_RUN; gain >= 0 && y < last; y++) {
        const size_t pixel = (size_t)y * args->shape.width + x;
        const int32_t bits = fl_raw_bits(&args->raw, pixel);
        if (fl_jungfrau_gain_of(&args->raw, bits) == gain) {
            args->sums[pixel].codes[gain] += bits & FL_ADC_MASK;
            args->sums[pixel].counts[gain]++;
        }
    }
}

#endif

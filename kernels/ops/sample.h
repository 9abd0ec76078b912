/* Copies a region's pixels into a plane of samples, for kernels/ops/field.h. */
#ifndef FL_KERNELS_OPS_SAMPLE_H
#define FL_KERNELS_OPS_SAMPLE_H

#include "kernels/ops/field.h"

#define FL_OPS_sample(POINT, NEAR, WIDE, EACH) \
    POINT(sample, sample) POINT(sample_chords, sample_chords)

struct fl_sample_args {
    float *samples;
    struct fl_rect region;
    float *open; /* NULL, or for the samples again, without those below `least` */
    float least;
};

FL_INLINE void fl_sample_store(const struct fl_sample_args *args, struct fl_site site, fl_lanes x,
                               fl_mask left_out)
{
    const struct fl_rect region = args->region;
    site.owned = site.owned && site.y >= region.y && site.y < region.y + region.height &&
                 site.x + FL_LANES > region.x && site.x < region.x + region.width;

    if (!site.owned)
        return;

    /* Adding 0 leaves one kind of zero, so that equal values have equal keys. */
    const fl_lanes usable =
        fl_select(fl_marked(site, FL_MARK_SATURATED), fl_splat(FL_SAMPLE_SATURATED), x + 0.0F);
    const fl_lanes sample = fl_select(left_out, fl_splat(FL_SAMPLE_BAD), usable);
    fl_store(args->samples, site, sample);
    if (args->open)
        fl_store(args->open, site,
                 fl_select(sample < args->least, fl_splat(FL_SAMPLE_BAD), sample));
}

FL_INLINE fl_lanes fl_sample(const struct fl_sample_args *args, struct fl_site site, fl_lanes x)
{
    fl_sample_store(args, site, x, fl_marked(site, FL_MARKS_BAD));
    return x;
}

struct fl_sample_chords_args {
    struct fl_sample_args sample;
    const int32_t *chords; /* for each row: the field's first column, and the one after its last */
};

FL_INLINE fl_lanes fl_sample_chords(const struct fl_sample_chords_args *args, struct fl_site site,
                                    fl_lanes x)
{
    const int32_t *chord = args->chords + 2 * site.y;
    const fl_mask outside =
        (fl_lane_numbers() < chord[0] - site.x) | (fl_lane_numbers() >= chord[1] - site.x);
    fl_sample_store(&args->sample, site, x, fl_marked(site, FL_MARKS_BAD) | outside);
    return x;
}

#endif

/* The pass only sets the field's pixels aside. They are measured once the picture is done. */
#ifndef FL_KERNELS_STAGES_REGULATE_H
#define FL_KERNELS_STAGES_REGULATE_H

#include "kernels/field.h"

#define FL_OPS_regulate(POINT, NEAR, WIDE, EACH) POINT(sample, sample)

struct fl_sample_args {
    float *samples;
    struct fl_rect region;
};

FL_INLINE fl_lanes fl_sample(const struct fl_sample_args *args, struct fl_site site, fl_lanes x)
{
    const struct fl_rect region = args->region;
    site.owned = site.owned && site.y >= region.y && site.y < region.y + region.height &&
                 site.x + FL_LANES > region.x && site.x < region.x + region.width;

    /* Adding 0 leaves one kind of zero, so that equal values have equal keys. */
    const fl_lanes usable =
        fl_select(fl_marked(site, FL_MARK_SATURATED), fl_splat(FL_SAMPLE_SATURATED), x + 0.0F);
    fl_store(args->samples, site,
             fl_select(fl_marked(site, FL_MARKS_BAD), fl_splat(FL_SAMPLE_BAD), usable));
    return x;
}

#endif

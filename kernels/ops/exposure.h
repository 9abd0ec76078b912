/* Whether a measuring field is lit, on the device and on the host alike. */
#ifndef FL_KERNELS_OPS_EXPOSURE_H
#define FL_KERNELS_OPS_EXPOSURE_H

#include "kernels/ops/field.h"

/* Less of the field may be hot pixels. */
#define FL_LEAST_OPEN_SHARE 0.01
#define FL_LEAST_OPEN_PIXELS 16.0

struct fl_field_pair {
    struct fl_field_result all;
    struct fl_field_result open; /* without the pixels below `beam_min` */
};

FL_INLINE double fl_field_mean(struct fl_field_totals totals)
{
    return totals.count ? totals.sum / totals.count : NAN;
}

FL_INLINE bool fl_field_is_open(const struct fl_field_pair *field)
{
    const struct fl_field_totals all = field->all.totals, open = field->open.totals;
    const double pixels = (double)open.count + open.saturated;
    const double good = (double)all.count + all.saturated;
    return pixels > 0 && pixels >= FL_LEAST_OPEN_SHARE * good &&
           pixels >= FL_MIN(FL_LEAST_OPEN_PIXELS, good / 2);
}

/* Whether most of the open part is saturated, so that the rest says nothing of the dose. */
FL_INLINE bool fl_field_is_saturated(const struct fl_field_pair *field)
{
    return fl_field_is_open(field) && field->open.totals.saturated > field->open.totals.count;
}

/* A small open part must stand clear of `beam_min`, or it may be the upper tail of a dark frame. A
 * field without pixels shows nothing to the contrary. */
FL_INLINE bool fl_field_is_lit(const struct fl_field_pair *field, double beam_min)
{
    return !field->all.totals.count || fl_field_is_saturated(field) ||
           fl_field_mean(field->all.totals) >= beam_min ||
           (fl_field_is_open(field) && fl_field_mean(field->open.totals) >= 2 * beam_min);
}

#endif

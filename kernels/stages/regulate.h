/* The pass only sets the field's pixels aside. They are measured once the picture is done, unless
 * the picture depends on them. kernels/regulation.h has the control law. */
#ifndef FL_KERNELS_STAGES_REGULATE_H
#define FL_KERNELS_STAGES_REGULATE_H

#include "kernels/beam.h"
#include "kernels/field.h"

#define FL_OPS_regulate(POINT, NEAR, WIDE, EACH) \
    POINT(sample, sample) POINT(sample_chords, sample_chords) EACH(expose, expose)

struct fl_sample_args {
    float *samples;
    struct fl_rect region;
};

FL_INLINE void fl_sample_store(const struct fl_sample_args *args, struct fl_site site, fl_lanes x,
                               fl_mask left_out)
{
    const struct fl_rect region = args->region;
    site.owned = site.owned && site.y >= region.y && site.y < region.y + region.height &&
                 site.x + FL_LANES > region.x && site.x < region.x + region.width;

    /* Adding 0 leaves one kind of zero, so that equal values have equal keys. */
    const fl_lanes usable =
        fl_select(fl_marked(site, FL_MARK_SATURATED), fl_splat(FL_SAMPLE_SATURATED), x + 0.0F);
    fl_store(args->samples, site, fl_select(left_out, fl_splat(FL_SAMPLE_BAD), usable));
}

FL_INLINE fl_lanes fl_sample(const struct fl_sample_args *args, struct fl_site site, fl_lanes x)
{
    fl_sample_store(args, site, x, fl_marked(site, FL_MARKS_BAD));
    return x;
}

struct fl_sample_chords_args {
    struct fl_sample_args sample;
    const int32_t *chords; /* for each row: the field's first column, and the one behind its last */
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

enum fl_statistic {
    FL_STATISTIC_MEAN,
    FL_STATISTIC_PERCENTILE,
    FL_STATISTIC_KTH,
};

struct fl_regulate_report {
    struct fl_field_result field, percentile;
    float digital_gain;
};

/* NaN if the field has too few pixels. */
FL_INLINE double fl_regulate_level(const struct fl_regulate_report *report,
                                   enum fl_statistic statistic, uint32_t k)
{
    const uint32_t count = report->field.totals.count;
    if (count < (statistic == FL_STATISTIC_KTH ? k : 1))
        return NAN;
    if (statistic == FL_STATISTIC_MEAN)
        return report->field.totals.sum / count;
    return statistic == FL_STATISTIC_KTH ? report->field.kth : report->percentile.kth;
}

/* Tells the stages behind it whether the beam is on, and works out the digital gain. */
struct fl_expose_args {
    struct fl_regulate_report *report;
    const float *past; /* the gain, or 0 before the first lit frame; NULL at a start */
    float *next, *factor;
    struct fl_beam *beam;
    enum fl_statistic statistic;
    uint32_t k;
    double target, beam_min, most_gain, weight;
};

FL_INLINE void fl_expose(const struct fl_expose_args *args, int x, int y)
{
    (void)x, (void)y;
    const struct fl_field_totals totals = args->report->field.totals;
    const double mean = totals.count ? totals.sum / totals.count : 0;
    const double good = (double)totals.count + totals.saturated;
    const bool flooded = totals.saturated > FL_MOSTLY_SATURATED * good;
    args->beam->mean = (float)mean;
    args->beam->lit = !totals.count || flooded || mean >= args->beam_min;

    float gain = args->past ? *args->past : 0;
    const double level = fl_regulate_level(args->report, args->statistic, args->k);
    if (args->most_gain > 1 && !flooded && mean >= args->beam_min && level >= args->beam_min) {
        const double wanted = FL_CLAMP(args->target / level, 1 / args->most_gain, args->most_gain);
        gain = (float)(gain > 0 ? gain + args->weight * (wanted - gain) : wanted);
    }
    *args->next = gain;
    *args->factor = args->report->digital_gain = gain > 0 ? gain : 1;
}

#endif

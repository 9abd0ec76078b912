/* The pass only sets the field's pixels aside. They are measured once the picture is done, unless
 * the picture depends on them. kernels/chain/regulation.h has the control law. */
#ifndef FL_KERNELS_STAGES_REGULATE_H
#define FL_KERNELS_STAGES_REGULATE_H

#include "kernels/ops/beam.h"
#include "kernels/ops/exposure.h"

#define FL_OPS_regulate(POINT, NEAR, WIDE, EACH) \
    POINT(sample, sample) POINT(sample_chords, sample_chords) EACH(expose, expose)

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

    /* Adding 0 leaves one kind of zero, so that equal values have equal keys. */
    const fl_lanes usable =
        fl_select(fl_marked(site, FL_MARK_SATURATED), fl_splat(FL_SAMPLE_SATURATED), x + 0.0F);
    const fl_lanes sample = fl_select(left_out, fl_splat(FL_SAMPLE_BAD), usable);
    fl_store(args->samples, site, sample);
    site.owned = site.owned && args->open;
    fl_store(args->open, site, fl_select(sample < args->least, fl_splat(FL_SAMPLE_BAD), sample));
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
    struct fl_field_pair field; /* the percentile is that of `open` */
    float digital_gain;
};

/* Of the open part; or of all, if that is too small to go by. NaN if there are too few pixels. */
FL_INLINE double fl_regulate_level(const struct fl_field_pair *field, enum fl_statistic statistic,
                                   uint32_t k)
{
    if (statistic == FL_STATISTIC_KTH)
        return field->all.totals.count < k ? NAN : field->all.kth;
    if (!field->open.totals.count || !fl_field_is_open(field))
        return fl_field_mean(field->all.totals);
    return statistic == FL_STATISTIC_MEAN ? fl_field_mean(field->open.totals) : field->open.kth;
}

/* Works out the digital gain. */
struct fl_expose_args {
    struct fl_regulate_report *report;
    const float *past; /* the gain, or 0 before the first lit frame; NULL at a start */
    float *next, *factor;
    const struct fl_beam *beam;
    enum fl_statistic statistic;
    uint32_t k;
    double target, beam_min, most_gain, weight;
};

FL_INLINE void fl_expose(const struct fl_expose_args *args, int x, int y)
{
    (void)x, (void)y;
    const struct fl_field_pair *field = &args->report->field;
    const double level = fl_regulate_level(field, args->statistic, args->k);
    float gain = args->past ? *args->past : 0;
    if (args->beam->state != FL_BEAM_OFF && fl_field_is_lit(field, args->beam_min) &&
        !fl_field_is_flooded(field) && level >= args->beam_min) {
        const double wanted = FL_CLAMP(args->target / level, 1 / args->most_gain, args->most_gain);
        gain = (float)(gain > 0 ? gain + args->weight * (wanted - gain) : wanted);
    }
    *args->next = gain;
    *args->factor = args->report->digital_gain = gain > 0 ? gain : 1;
}

#endif

#include <stdlib.h>

#include "kernels/measure.h"

struct params {
    int k;
    struct fl_rect roi;
};

static void aim_at_report(void *args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    ((struct fl_field_args *)args)->result = moment->report;
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    struct fl_field_args field;
    if (!fl_measure_sample(builder, params->roi, &field))
        return;
    field.k = params->k;
    fl_builder_report(builder, sizeof *field.result);
    fl_measure_field(builder, &field, true, aim_at_report);
}

static int descending(const void *a, const void *b)
{
    const float left = *(const float *)a, right = *(const float *)b;
    return (left < right) - (left > right);
}

static void report(const void *opaque, const void *report, struct fl_reporter *reporter)
{
    const struct params *params = opaque;
    struct fl_field_result result = {0};
    if (report)
        memcpy(&result, report, sizeof result);

    const struct fl_field_totals totals = result.totals;
    const double good = (double)totals.count + totals.saturated;
    const bool ranked = totals.count >= (uint32_t)params->k;

    reporter->number(reporter, "count", totals.count);
    reporter->number(reporter, "mean", totals.count ? totals.sum / totals.count : NAN);
    reporter->number(reporter, "min", totals.count ? totals.min : NAN);
    reporter->number(reporter, "max", totals.count ? totals.max : NAN);
    reporter->number(reporter, "kth_max", ranked ? result.kth : NAN);
    if (params->k <= FL_FIELD_MAX_LARGEST) {
        qsort(result.largest, ranked ? params->k : 0, sizeof *result.largest, descending);
        reporter->list(reporter, "largest", ranked ? result.largest : NULL, params->k);
    }
    reporter->number(reporter, "saturated", good > 0 ? totals.saturated / good : NAN);
}

static const struct fl_option options[] = {
    {.name = "k",
     .help = "the rank of kth_max, from the top",
     .type = FL_OPTION_INTEGER,
     .offset = offsetof(struct params, k),
     .initial = "1",
     .min = 1,
     .max = FL_MAX_SIDE * FL_MAX_SIDE},
    {.name = "roi",
     .help = "the field, cut to the frame; by default all of it",
     .type = FL_OPTION_RECT,
     .offset = offsetof(struct params, roi)},
    {0},
};

const struct fl_stage fl_stage_regulate = {
    .name = "regulate",
    .summary = "Measure the field for exposure regulation, leaving the pixels alone",
    .example = "k=5 roi=1,1,150,40",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_ONCE | FL_STAGE_OBSERVES,
    .build = build,
    .report = report,
};

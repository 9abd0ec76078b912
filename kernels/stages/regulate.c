#include <stdlib.h>

#include "kernels/builder.h"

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
    const struct fl_shape shape = builder->shape;
    struct fl_rect region = params->roi;
    region.width = FL_MIN(region.width ? region.width : shape.width, shape.width - region.x);
    region.height = FL_MIN(region.height ? region.height : shape.height, shape.height - region.y);
    if (region.width <= 0 || region.height <= 0)
        return;

    const struct fl_sample_args sample = {fl_builder_plane(builder, NULL), region};
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_sample, FL_ARGS(sample),
                                               .marks = FL_MARKS_BAD | FL_MARK_SATURATED});

    const struct fl_field_args field = {
        .samples = sample.samples,
        .pitch = FL_PITCH(shape.width),
        .region = region,
        .k = params->k,
        .rows = fl_builder_memory(builder, NULL, region.height * sizeof *field.rows),
        .peaks = fl_builder_memory(builder, NULL,
                                   region.height * sizeof *field.peaks * FL_FIELD_PARTIALS),
        .search = fl_builder_memory(builder, NULL, sizeof *field.search),
    };
    fl_builder_report(builder, sizeof *field.result);
    fl_builder_job(builder, (struct fl_job_spec){FL_KERNEL_field, FL_ARGS(field),
                                                 .extent = {region.width, region.height},
                                                 .aside = true, .hook = aim_at_report});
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

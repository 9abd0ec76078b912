#include "kernels/compiler/storing.h"

#include "kernels/compiler/shifting.h"

const char *const fl_shift_names[] = {"off", "auto", "warp", NULL};
const char *const fl_extreme_names[] = {"max", "min", NULL};

/* The header comes first, so that a hook finds the image without knowing the shape. */
_Static_assert(sizeof(struct fl_stored_header) <= FL_STORED_HEADER_FLOATS * sizeof(float),
               "it fits");

void fl_stored_prepare(struct fl_stored_decide_args *args, const struct fl_moment *moment,
                       bool each_series)
{
    args->past = moment->past;
    args->next = moment->next;
    args->report = moment->report;
    args->new_series = moment->age == 0;
    args->forgets =
        !moment->loaded && (moment->fresh || moment->cued || (each_series && moment->age == 0));
}

static void bind_shift(void *args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    ((struct fl_stored_shift_args *)args)->past =
        (const float *)moment->past + FL_STORED_HEADER_FLOATS;
}

static void bind_op(void *opaque, const void *params, const struct fl_moment *moment)
{
    (void)params;
    struct fl_stored_args *args = opaque;
    args->past = (const float *)moment->past + FL_STORED_HEADER_FLOATS;
    args->next = (float *)moment->next + FL_STORED_HEADER_FLOATS;
    if (!args->is_shifted)
        args->shown = args->past;
}

static bool is_set_by_hand(const struct fl_overlay *overlay)
{
    return overlay->dx != 0 || overlay->dy != 0;
}

void fl_overlay_report(const struct fl_overlay *overlay, const struct fl_stored_report *report,
                       struct fl_reporter *reporter)
{
    if (overlay->shift == FL_SHIFT_OFF)
        return;
    reporter->number(reporter, "shift_x", is_set_by_hand(overlay) ? overlay->dx : report->shift_x);
    reporter->number(reporter, "shift_y", is_set_by_hand(overlay) ? overlay->dy : report->shift_y);
}

static struct fl_whole_part split(double distance)
{
    return (struct fl_whole_part){(int32_t)floor(distance), (float)(distance - floor(distance))};
}

static const float *build_shift(struct fl_builder *builder, const struct fl_overlay *overlay,
                                const struct fl_stored_decision *decision)
{
    if (!overlay || (overlay->shift == FL_SHIFT_OFF && !is_set_by_hand(overlay)))
        return NULL;
    if (!is_set_by_hand(overlay))
        return fl_shift_build(builder, decision, overlay->shift == FL_SHIFT_WARP);
    const struct fl_stored_shift_args args = {
        .shifted = fl_builder_plane(builder, NULL),
        .shape = builder->shape,
        .dx = split(-overlay->dx),
        .dy = split(-overlay->dy),
    };
    fl_builder_job(builder, (struct fl_job_spec){FL_KERNEL_each, FL_OP_stored_shift, builder->shape,
                                                 FL_ARGS(args), .ahead = true, .hook = bind_shift});
    return args.shifted;
}

/* A loaded image is complete, and no level of the beam starts it afresh. */
static void offer_image(struct fl_builder *builder, struct fl_stored_spec spec)
{
    const bool is_mean = spec.method == FL_STORED_MEAN;
    const union {
        float room[FL_STORED_HEADER_FLOATS];
        struct fl_stored_header header;
    } loaded = {.header = {.frames = is_mean ? spec.wanted : 1,
                           .kept_level = is_mean ? INFINITY : 0,
                           .light = FL_BEAM_ON,
                           .closed = is_mean,
                           .stale_sides = 2}};
    if (builder->recipe->chain.links[builder->link].stage->image)
        fl_builder_image(builder, &loaded, sizeof loaded);
}

const struct fl_stored_decision *fl_stored_build(struct fl_builder *builder,
                                                 struct fl_stored_spec spec)
{
    const bool is_mean = spec.method >= FL_STORED_MEAN;
    struct fl_stored_decide_args decide = {
        .beam = fl_builder_beam_ahead(builder),
        .decision = fl_builder_memory(builder, NULL, sizeof *decide.decision),
        .weights = {.live = 0, .kept = 1},
        .method = spec.method,
        .wanted = spec.wanted,
        .full = (float)spec.full,
        .steady = (float)spec.steady,
        .counts_misses = is_mean && builder->voids & FL_MARKS_SCANNED,
    };
    if (spec.overlay)
        decide.weights = (struct fl_stored_weights){1, (float)(spec.overlay->landmark - 1)};

    /* State of another size is not inherited, so groups of a new length start afresh. */
    const size_t plane_bytes = fl_builder_plane_bytes(builder);
    fl_builder_state(builder, FL_STORED_HEADER_FLOATS * sizeof(float) +
                                  (1 + is_mean) * plane_bytes +
                                  (spec.method == FL_STORED_GROUPS ? spec.wanted : 0));
    offer_image(builder, spec);
    fl_builder_report(builder, sizeof *decide.report);
    fl_builder_job(builder,
                   (struct fl_job_spec){FL_KERNEL_each, FL_OP_stored_decide, FL_ONE_PIXEL,
                                        FL_ARGS(decide), .ahead = true, .hook = spec.hook});

    const float *shifted = build_shift(builder, spec.overlay, decide.decision);
    const struct fl_stored_args args = {
        .shown = shifted,
        .is_shifted = shifted != NULL,
        .decision = decide.decision,
        .method = spec.method,
        .voids = builder->voids,
        .misses_offset = plane_bytes / sizeof(float),
    };
    fl_builder_op(builder,
                  (struct fl_op_spec){FL_OP_stored, FL_ARGS(args), .marks = args.voids,
                                      .streams = spec.method != FL_STORED_LAST, .hook = bind_op});
    return decide.decision;
}

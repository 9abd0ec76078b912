#include "kernels/compiler/builder.h"

/* begin ops */
#include "kernels/ops/rank.h"

#define FL_OPS_median(POINT, NEAR, WIDE, EACH) \
    NEAR(median3, median3, median, 1, 1)       \
    WIDE(median5, median, 2, 2, 2, 4)          \
    WIDE(median7, median, 3, 3, 1) WIDE(median3_sparse, median, 1, 1, 2) WIDE(median_sparse, median)

struct fl_median_args {
    char unused;
};

FL_INLINE fl_lanes fl_median3(const struct fl_median_args *args, struct fl_site site,
                              struct fl_window window)
{
    (void)args, (void)site;
    return fl_window_median3(window);
}

FL_INLINE fl_lanes fl_median5(const struct fl_median_args *args, struct fl_site site,
                              struct fl_window window)
{
    (void)args, (void)site;
    return fl_window_median5(window);
}

FL_INLINE fl_lanes fl_median7(const struct fl_median_args *args, struct fl_site site,
                              struct fl_window window)
{
    (void)args, (void)site;
    return fl_window_median7(window);
}

FL_INLINE fl_lanes fl_median3_sparse(const struct fl_median_args *args, struct fl_site site,
                                     struct fl_window window)
{
    (void)args, (void)site;
    return fl_window_has_voids(window, 3) ? fl_window_sparse_median3(window)
                                          : fl_window_median3(window);
}

FL_INLINE fl_lanes fl_median_sparse(const struct fl_median_args *args, struct fl_site site,
                                    struct fl_window window)
{
    (void)args, (void)site;
    if (window.rx == 2 ? fl_window_has_voids(window, 5) : fl_window_has_voids(window, 7))
        return fl_window_sparse_median(window);
    return window.rx == 2 ? fl_window_median5(window) : fl_window_median7(window);
}
/* end ops */

struct params {
    int size; /* 0, 1 or 2, for 3, 5 or 7 */
    int border;
};

static void build(const void *opaque, struct fl_builder *builder)
{
    static const enum fl_op_kind kinds[] = {FL_OP_median3, FL_OP_median5, FL_OP_median7};
    const struct params *params = opaque;
    const struct fl_op_spec plain = {kinds[params->size], .rx = params->size + 1,
                                     .ry = params->size + 1, .border = params->border,
                                     .symmetry = FL_SYMMETRY_ALL};
    fl_builder_filter(builder, plain, params->size ? FL_OP_median_sparse : FL_OP_median3_sparse);
}

static const char *const sizes[] = {"3", "5", "7", NULL};

static const struct fl_option options[] = {
    {.name = "size",
     .help = "the side of the window",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, size),
     .initial = "3",
     .choices = sizes},
    FL_NONLINEAR_BORDER_OPTION(struct params),
    {0},
};

/** reference: stages median
 *
 * Each pixel becomes the median of the square around it. That removes specks and keeps edges,
 * but also removes lines narrower than half the square. `despeckle` changes only the outliers.
 */
const struct fl_stage fl_stage_median = {
    .name = "median",
    .summary = "Remove specks with the exact median of a square window",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_KEEPS_MEANING,
    .build = build,
};

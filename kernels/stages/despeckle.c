#include "kernels/compiler/builder.h"

/* begin ops */
#include "kernels/ops/rank.h"

#define FL_OPS_despeckle(POINT, NEAR, WIDE, EACH) \
    WIDE(despeckle3, despeckle, 1, 1, 3, 2)       \
    WIDE(despeckle5, despeckle, 2, 2, 1, 2) WIDE(despeckle_sparse, despeckle)

struct fl_despeckle_args {
    float k, least;
};

/* Distances are from the median, which keeps the variance from cancelling, and are held at 1e18,
 * which keeps their squares finite. */
FL_INLINE fl_lanes fl_despeckle_distance(fl_lanes x, fl_lanes median)
{
    return fl_limit(x - median, 1e18F);
}

FL_INLINE fl_lanes fl_despeckle(const struct fl_despeckle_args *args, struct fl_window window,
                                int side, fl_lanes median, bool sparse)
{
    fl_lanes sum = fl_splat(0), squares = fl_splat(0), count = fl_splat((float)(side * side));
    FL_UNROLL
    for (int i = 0; i < side * side; i++) {
        fl_lanes value = fl_tap(window, i % side - side / 2, i / side - side / 2);
        if (sparse) {
            count = fl_select(fl_is_nan(value), count - 1.0F, count);
            value = fl_select(fl_is_nan(value), median, value);
        }
        const fl_lanes distance = fl_despeckle_distance(value, median);
        sum = sum + distance;
        squares = squares + distance * distance;
    }
    fl_lanes share = fl_splat(1.0F / (float)(side * side));
    if (sparse)
        share = 1.0F / fl_max(count, fl_splat(1));
    const fl_lanes mean = sum * share;
    const fl_lanes variance = fl_max(squares * share - mean * mean, fl_splat(0));

    const fl_lanes own = fl_tap(window, 0, 0);
    const fl_lanes x = sparse ? fl_select(fl_is_nan(own), median, own) : own;
    const fl_lanes distance = fl_abs(fl_despeckle_distance(x, median));
    return fl_select((distance * distance > variance * (args->k * args->k)) &
                         (distance > args->least),
                     median, x);
}

FL_INLINE fl_lanes fl_despeckle3(const struct fl_despeckle_args *args, struct fl_site site,
                                 struct fl_window window)
{
    (void)site;
    return fl_despeckle(args, window, 3, fl_window_median3(window), false);
}

FL_INLINE fl_lanes fl_despeckle5(const struct fl_despeckle_args *args, struct fl_site site,
                                 struct fl_window window)
{
    (void)site;
    return fl_despeckle(args, window, 5, fl_window_median5(window), false);
}

FL_INLINE fl_lanes fl_despeckle_sparse(const struct fl_despeckle_args *args, struct fl_site site,
                                       struct fl_window window)
{
    if (window.rx == 1 && !fl_window_has_voids(window, 3))
        return fl_despeckle3(args, site, window);
    if (window.rx == 2 && !fl_window_has_voids(window, 5))
        return fl_despeckle5(args, site, window);
    return window.rx == 1 ? fl_despeckle(args, window, 3, fl_window_sparse_median3(window), true)
                          : fl_despeckle(args, window, 5, fl_window_sparse_median(window), true);
}
/* end ops */

struct params {
    int size; /* 0 or 1, for 3 or 5 */
    double k, least;
    int border;
};

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const struct fl_despeckle_args args = {(float)params->k, (float)params->least};
    const struct fl_op_spec plain = {params->size ? FL_OP_despeckle5 : FL_OP_despeckle3,
                                     FL_ARGS(args), .rx = params->size + 1, .ry = params->size + 1,
                                     .border = params->border};
    fl_builder_filter(builder, plain, FL_OP_despeckle_sparse);
}

static const char *const sizes[] = {"3", "5", NULL};

static const struct fl_option options[] = {
    {.name = "size",
     .help = "the side of the window",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, size),
     .initial = "3",
     .choices = sizes},
    {.name = "k",
     .help = "a speck is this many of the window's standard deviations from its median; a lone one "
             "reaches 3.18 in 3 x 3, and 5.1 in 5 x 5",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, k),
     .initial = "2.8",
     .max = 5},
    {.name = "least",
     .help = "a speck also differs from the median by more than this many counts",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, least),
     .initial = "0",
     .max = 1e15},
    FL_NONLINEAR_BORDER_OPTION(struct params),
    {0},
};

/** reference: stages despeckle
 *
 * A pixel is replaced by the median of its window if it differs from that by more than `k`
 * standard deviations of the window, the pixel included, and by more than `least` counts. A line
 * one pixel wide reaches 2.12 standard deviations in 3 x 3 and 2.5 in 5 x 5, so the default
 * keeps it. Set `least` above the noise to leave the noise alone.
 */
const struct fl_stage fl_stage_despeckle = {
    .name = "despeckle",
    .summary = "Replace only the outliers by the median, such as blinking pixels and direct hits",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_NEEDS_SENSOR | FL_STAGE_KEEPS_NOISE | FL_STAGE_KEEPS_MEANING,
    .build = build,
};

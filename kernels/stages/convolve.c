#include <errno.h>

#include "kernels/compiler/builder.h"

/* begin ops */
#include "kernels/ops/voids.h"

#define FL_OPS_convolve(POINT, NEAR, WIDE, EACH) \
    NEAR(convolve3, convolve3, convolve, 1, 1)   \
    NEAR(convolve5, convolve5, convolve, 2, 2)   \
    WIDE(convolve_wide, convolve, 0, 0, 4) WIDE(convolve_sparse, convolve)

/* The weights are in the window's order, and divided by `unit`: a power of two, which changes no
 * bit of the result, large enough that no sum overflows. One that did could end as NaN. */
struct fl_convolve_args {
    float near[5 * 5];
    float unit;
    const float *wide;
};

FL_INLINE fl_lanes fl_convolve3(const struct fl_convolve_args *args, struct fl_site site,
                                struct fl_window window)
{
    (void)site;
    fl_lanes sum = fl_splat(0);
    FL_UNROLL
    for (int i = 0; i < 3 * 3; i++)
        sum = sum + fl_tap(window, i % 3 - 1, i / 3 - 1) * args->near[i];
    return fl_finite(sum * args->unit);
}

/* Adds in the order of fl_convolve_wide(). */
FL_INLINE fl_lanes fl_convolve5(const struct fl_convolve_args *args, struct fl_site site,
                                struct fl_window window)
{
    (void)site;
    fl_lanes sum = fl_splat(0);
    FL_UNROLL
    for (int y = 0; y < 5; y++) {
        /* That starts a row at 0, which changes only -0. So does the sum. */
        fl_lanes row = fl_tap(window, -2, y - 2) * args->near[5 * y];
        FL_UNROLL
        for (int x = 1; x < 5; x++)
            row = row + fl_tap(window, x - 2, y - 2) * args->near[5 * y + x];
        sum = sum + row;
    }
    return fl_finite(sum * args->unit);
}

FL_INLINE fl_lanes fl_convolve_wide(const struct fl_convolve_args *args, struct fl_site site,
                                    struct fl_window window)
{
    (void)site;
    const float *weight = args->wide;
    fl_lanes sum = fl_splat(0);
    for (int dy = -window.ry; dy <= window.ry; dy++) {
        fl_lanes row = fl_splat(0);
        for (int dx = -window.rx; dx <= window.rx; dx++)
            row = row + fl_tap(window, dx, dy) * *weight++;
        sum = sum + row;
    }
    return fl_finite(sum * args->unit);
}

/* For weights that are no average, such as a derivative's, and so cannot be renormalised: the
 * centre stands in for a void, which thus makes no edge. Adds in the order of the plain ops. */
FL_INLINE fl_lanes fl_convolve_sparse(const struct fl_convolve_args *args, struct fl_site site,
                                      struct fl_window window)
{
    (void)site;
    const fl_lanes own = fl_tap(window, 0, 0), centre = fl_select(fl_is_nan(own), fl_splat(0), own);
    const bool near = window.rx == 1 && window.ry == 1;
    const float *weight = args->wide;
    fl_lanes sum = fl_splat(0);
    for (int dy = -window.ry; dy <= window.ry; dy++) {
        fl_lanes row = near ? sum : fl_splat(0);
        for (int dx = -window.rx; dx <= window.rx; dx++) {
            const fl_lanes value = fl_tap(window, dx, dy);
            row = row + fl_select(fl_is_nan(value), centre, value) * *weight++;
        }
        sum = near ? row : sum + row;
    }
    return fl_finite(sum * args->unit);
}
/* end ops */

struct params {
    struct fl_matrix kernel;
    int border;
};

static bool averages(const struct fl_matrix *kernel)
{
    const int count = kernel->rows * kernel->columns;
    bool does = kernel->values[count / 2] > 0;
    for (int i = 0; i < count; i++)
        does &= kernel->values[i] >= 0;
    return does;
}

static int check(const void *opaque, struct fl_error *error)
{
    const struct params *params = opaque;
    const struct fl_matrix *kernel = &params->kernel;
    const int count = kernel->rows * kernel->columns;
    if (count % 2 == 0)
        return fl_fail(error, -EINVAL, "the kernel has %d rows of %d, expected odd numbers of both",
                       kernel->rows, kernel->columns);
    if (params->border == FL_BORDER_RENORMALIZE && !averages(kernel))
        return fl_fail(error, -EINVAL,
                       "border=renormalize needs a kernel with a positive centre and no negative "
                       "weight");
    return 0;
}

/* The weight of the pixel dx, dy away. A convolution turns its kernel round. */
static double weight_at(const struct fl_matrix *kernel, int dx, int dy)
{
    const int row = kernel->rows / 2 - dy, column = kernel->columns / 2 - dx;
    const bool inside = row >= 0 && row < kernel->rows && column >= 0 && column < kernel->columns;
    return inside ? kernel->values[row * kernel->columns + column] : 0;
}

static double weight_inside(const struct fl_matrix *kernel, struct fl_shape shape, int x, int y)
{
    const int rx = kernel->columns / 2, ry = kernel->rows / 2;
    double sum = 0;
    for (int dy = FL_MAX(-ry, -y); dy <= FL_MIN(ry, shape.height - 1 - y); dy++)
        for (int dx = FL_MAX(-rx, -x); dx <= FL_MIN(rx, shape.width - 1 - x); dx++)
            sum += weight_at(kernel, dx, dy);
    return sum;
}

static void renormalize(struct fl_builder *builder, const struct fl_matrix *kernel, double total)
{
    const struct fl_shape shape = builder->shape;
    const int rx = kernel->columns / 2, ry = kernel->rows / 2;
    float *factors = fl_builder_temporary(builder, fl_shape_pixels(shape) * sizeof *factors);
    for (int y = 0; factors && y < shape.height; y++) {
        for (int x = 0; x < shape.width; x++) {
            const bool edge = x < rx || y < ry || x >= shape.width - rx || y >= shape.height - ry;
            const double factor = edge ? total / weight_inside(kernel, shape, x, y) : 1;
            factors[(size_t)y * shape.width + x] = (float)FL_MIN(factor, FLT_MAX);
        }
    }

    const struct fl_scale_args args = {fl_builder_plane(builder, factors)};
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_scale, FL_ARGS(args), .streams = 1});
}

static double magnitude_of(const struct fl_matrix *kernel)
{
    double magnitude = 0;
    for (int i = 0; i < kernel->rows * kernel->columns; i++)
        magnitude += fabs(kernel->values[i]);
    return magnitude;
}

/* Returns the op, whose args are at `args`. */
static struct fl_op_spec prepare_op(const struct params *params, struct fl_builder *builder,
                                    struct fl_convolve_args *args)
{
    const struct fl_matrix *kernel = &params->kernel;
    const bool near = kernel->rows <= 3 && kernel->columns <= 3;
    const int rx = near ? 1 : kernel->columns / 2, ry = near ? 1 : kernel->rows / 2;

    int exponent;
    frexp(FL_MAX(magnitude_of(kernel), 0.25), &exponent);
    args->unit = ldexpf(2, exponent);

    float weights[FL_COUNT(kernel->values)] = {0}, *weight = weights;
    for (int dy = -ry; dy <= ry; dy++)
        for (int dx = -rx; dx <= rx; dx++)
            *weight++ = (float)(weight_at(kernel, dx, dy) / args->unit);
    memcpy(args->near, weights, sizeof args->near);
    args->wide = fl_builder_memory(builder, weights, sizeof weights);
    const enum fl_op_kind kind = near                 ? FL_OP_convolve3
                                 : rx == 2 && ry == 2 ? FL_OP_convolve5
                                                      : FL_OP_convolve_wide;
    return (struct fl_op_spec){kind, FL_ARGS(*args), .rx = rx, .ry = ry, .border = params->border};
}

static void build_sum(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    struct fl_convolve_args args = {0};
    fl_builder_op(builder, prepare_op(params, builder, &args));
    if (params->border == FL_BORDER_RENORMALIZE)
        renormalize(builder, &params->kernel, magnitude_of(&params->kernel));
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    struct fl_convolve_args args = {0};
    if (averages(&params->kernel))
        fl_builder_weighted_sum(builder, build_sum, params, magnitude_of(&params->kernel));
    else
        fl_builder_filter(builder, prepare_op(params, builder, &args), FL_OP_convolve_sparse);
}

static const struct fl_option options[] = {
    {.name = "kernel",
     .help = "rows of weights, such as 1,2,1/2,4,2/1,2,1, used as given",
     .type = FL_OPTION_MATRIX,
     .offset = offsetof(struct params, kernel),
     .required = true,
     .min = -1e30,
     .max = 1e30},
    FL_BORDER_OPTION(struct params),
    {0},
};

/** reference: stages convolve
 *
 * This is true convolution, which turns the kernel by 180 degrees. Both sides of the kernel are
 * odd and at most 31. The weights are not normalised, so `kernel=1,2,1/2,4,2/1,2,1` multiplies
 * the level by 16.
 */
const struct fl_stage fl_stage_convolve = {
    .name = "convolve",
    .summary = "Convolve with your own weights",
    .example = "kernel=1,2,0/0.5,4,2/3,0,1",
    .options = options,
    .params_size = sizeof(struct params),
    .check = check,
    .build = build,
};

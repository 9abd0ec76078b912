#include "kernels/compiler/builder.h"

/* begin ops */
#include "kernels/ops/voids.h"

#define FL_OPS_bin(POINT, NEAR, WIDE, EACH) EACH(bin, bin)

struct fl_bin_args {
    const float *from;
    float *to;
    struct fl_void_planes voids;
    uint8_t *to_marks; /* NULL if frames have none of their own */
    int32_t from_pitch, to_pitch, size;
    double factor;
};

/* The pixels with data stand for the whole block. A block with none is void. */
FL_INLINE void fl_bin(const struct fl_bin_args *args, int x, int y)
{
    const int corner = (y * args->from_pitch + x) * args->size, all = args->size * args->size;
    double sum = 0;
    int count = 0, marks = 0;
    for (int dy = 0; dy < args->size; dy++) {
        for (int dx = 0; dx < args->size; dx++) {
            const int index = corner + dy * args->from_pitch + dx;
            const int is_void = fl_void_at(args->voids, index);
            sum += is_void ? 0 : args->from[index];
            count += !is_void;
            marks |= is_void;
        }
    }
    if (count && count < all)
        sum = sum * all / count;
    args->to[y * args->to_pitch + x] = (float)FL_CLAMP(sum * args->factor, -FLT_MAX, FLT_MAX);
    if (args->to_marks)
        args->to_marks[y * args->to_pitch + x] = count ? 0 : marks & FL_MARKS_SCANNED;
}
/* end ops */

enum method {
    METHOD_MEAN,
    METHOD_SUM
};

struct params {
    int size, method;
};

/* A block is masked if all of its pixels are. */
static const uint8_t *binned_marks(struct fl_builder *builder, struct fl_shape shape, int size)
{
    if (!(builder->possible_marks & FL_MARK_MASKED))
        return NULL;
    uint8_t *marks = fl_builder_temporary(builder, fl_shape_pixels(shape));
    if (!marks)
        return NULL;
    memset(marks, FL_MARK_MASKED, fl_shape_pixels(shape));
    for (int y = 0; y < shape.height * size; y++)
        for (int x = 0; x < shape.width * size; x++)
            marks[y / size * shape.width + x / size] &=
                builder->marks[y * builder->shape.width + x];
    return marks;
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const int size = params->size;
    const struct fl_shape shape = {builder->shape.width / size, builder->shape.height / size};
    if (!shape.width || !shape.height) {
        fl_builder_refuse(builder, "size exceeds");
        return;
    }

    fl_builder_map(builder, (struct fl_affine){{0, 0}, {size, 0}, {0, size}});
    const double factor = params->method == METHOD_MEAN ? 1.0 / (size * size) : 1;
    if (size == 2 && !builder->voids && !builder->recipe->unfused) {
        fl_builder_bin(builder, (float)factor);
        return;
    }

    struct fl_bin_args args = {
        .from = fl_builder_settle(builder),
        .voids = fl_builder_void_planes(builder),
        .from_pitch = FL_PITCH(builder->shape.width),
        .to_pitch = FL_PITCH(shape.width),
        .size = size,
        .factor = factor,
    };
    args.to = fl_builder_reshape(builder, shape, binned_marks(builder, shape, size));
    args.to_marks = builder->frame_marks;
    fl_builder_job(builder, (struct fl_job_spec){FL_KERNEL_each, FL_OP_bin, shape, FL_ARGS(args)});
}

static const struct fl_option options[] = {
    {.name = "size",
     .help = "the side of a block; rows and columns that are left over are dropped",
     .type = FL_OPTION_INTEGER,
     .offset = offsetof(struct params, size),
     .initial = "2",
     .min = 1,
     .max = 32},
    {.name = "method",
     .help = "how the pixels of a block are combined",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, method),
     .initial = "mean",
     .choices = (const char *const[]){"mean", "sum", NULL}},
    {0},
};

/** reference: stages bin
 *
 * A chain that would leave nothing of the present frames is refused. If a frame smaller than a
 * block comes later, it is rejected.
 */
const struct fl_stage fl_stage_bin = {
    .name = "bin",
    .summary = "Join square blocks of pixels into one",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_MOVES,
    .build = build,
};

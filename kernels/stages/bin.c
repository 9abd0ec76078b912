#include "kernels/compiler/builder.h"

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

    struct fl_bin_args args = {
        .from = fl_builder_settle(builder),
        .voids = fl_builder_void_planes(builder),
        .from_pitch = FL_PITCH(builder->shape.width),
        .to_pitch = FL_PITCH(shape.width),
        .size = size,
        .factor = params->method == METHOD_MEAN ? 1.0 / (size * size) : 1,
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
     .help = "what a block becomes",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, method),
     .initial = "mean",
     .choices = (const char *const[]){"mean", "sum", NULL}},
    {0},
};

const struct fl_stage fl_stage_bin = {
    .name = "bin",
    .summary = "Join square blocks of pixels into one",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_MOVES,
    .build = build,
};

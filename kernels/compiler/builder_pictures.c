/* What leaves a program: the result, the outlets' pictures, and the planes of a snapshot. */
#include "kernels/compiler/builder_private.h"

static enum fl_dtype chosen_type(const struct fl_builder *builder, enum fl_dtype wanted)
{
    if (wanted < FL_DTYPE_COUNT)
        return wanted;
    if (builder->sum.keeps_values && builder->sum.is_whole)
        return fl_dtype_min(builder->program->input_type) < 0 ? FL_INT32 : FL_UINT32;
    const enum fl_dtype whole = builder->keeps_values    ? builder->program->input_type
                                : builder->ends_in_tones ? FL_UINT16
                                                         : FL_FLOAT32;
    if (whole != FL_FLOAT32)
        return whole;
    /* A pedestal is there to fit negative values into unsigned counts, and so asks for those. */
    if (builder->recipe->pedestal)
        return FL_UINT16;
    return wanted == FL_DTYPE_AUTO ? FL_FLOAT32 : FL_INT32;
}

static struct fl_output output_form(const struct fl_builder *builder, enum fl_dtype dtype)
{
    const double max = fl_dtype_max(dtype), ones = fl_dtype_ones(dtype);
    const double beside_ones = dtype == FL_FLOAT32 ? nextafterf(-1, 0) : ones < 0 ? 0 : ones - 1;
    return (struct fl_output){
        .dtype = dtype,
        .pedestal = builder->for_display ? 0 : (float)builder->recipe->pedestal,
        .lowest = (float)fl_dtype_min(dtype),
        .highest = (float)max > max ? nextafterf((float)max, 0) : (float)max,
        .highest_bits = dtype == FL_UINT32 ? -1 : INT32_MAX,
        .has_marker = builder->voids & FL_MARK_INVALID && isnan(builder->fill.invalid),
        .marker = fl_pixel_bits(dtype, ones),
        .beside_marker = fl_pixel_bits(dtype, beside_ones),
    };
}

static struct fl_fill_args fill_of(const struct fl_builder *builder)
{
    return (struct fl_fill_args){builder->voids, builder->fill.masked, builder->fill.invalid};
}

static bool is_wide_integer(enum fl_dtype dtype)
{
    return dtype == FL_UINT32 || dtype == FL_INT32;
}

bool fl_builder_has_wide_integers(const struct fl_builder *builder)
{
    return builder->keeps_values && is_wide_integer(builder->program->input_type);
}

uint32_t *fl_builder_sums(struct fl_builder *builder, int frames)
{
    struct fl_program *program = builder->program;
    program->sum.frames = frames;
    program->sum.link = builder->link;
    program->sum.has_markers = builder->voids & FL_MARK_INVALID;
    builder->sum.keeps_values = !builder->for_display;
    builder->sum.is_whole = builder->keeps_values && program->input_type != FL_FLOAT32;
    builder->sum.place = (struct fl_walk){0, 1, FL_PITCH(builder->shape.width)};
    fl_builder_state(builder, fl_builder_plane_bytes(builder) / sizeof(float) * sizeof(double));
    return builder->found ? &builder->found->any : NULL;
}

void fl_builder_map(struct fl_builder *builder, struct fl_affine affine)
{
    builder->in_frame = fl_affine_join(builder->in_frame, affine);
    builder->is_mapped = true;
}

static bool converts_exactly(const struct fl_builder *builder, enum fl_dtype dtype)
{
    return (fl_builder_has_wide_integers(builder) || builder->sum.keeps_values) &&
           is_wide_integer(dtype);
}

static void aim_conversion(void *opaque, const void *params, const struct fl_moment *moment)
{
    (void)params;
    struct fl_convert_args *args = opaque;
    args->raw = *moment->raw;
    args->sums = moment->next;
    args->output.pixels = moment->picture;
    args->clipped = moment->clipped;
}

static struct fl_step conversion(struct fl_builder *builder, struct fl_output output)
{
    const struct fl_convert_args args = {
        .output = output,
        .marks = builder->voids & FL_MARK_MASKED ? fl_builder_fixed_marks(builder) : NULL,
        .lowest = (int64_t)fl_dtype_min(output.dtype),
        .highest = (int64_t)fl_dtype_max(output.dtype),
        .walk = builder->sum.keeps_values ? builder->sum.place : builder->place,
        .width = builder->shape.width,
        .masked = builder->fill.masked,
        .invalid = builder->fill.invalid,
    };
    const enum fl_op_kind kind = builder->sum.keeps_values ? FL_OP_convert_sum : FL_OP_convert;
    struct fl_step step =
        fl_builder_step_of(builder, (struct fl_job_spec){FL_KERNEL_each, kind, builder->shape,
                                                         FL_ARGS(args), .hook = aim_conversion});
    if (builder->sum.keeps_values)
        step.hooks[0].link = builder->program->sum.link;
    /* A stage that moves or sums pixels has waited for the whole frame already. */
    step.reach = 0;
    return step;
}

static struct fl_blob *masked_pixels(struct fl_builder *builder)
{
    if (!(builder->voids & FL_MARK_MASKED) || builder->status < 0)
        return NULL;
    struct fl_blob *masked =
        fl_builder_needs(builder, fl_blob_create(fl_shape_pixels(builder->shape)), "host");
    for (size_t i = 0; masked && i < masked->bytes; i++)
        masked->data[i] = builder->marks[i] & FL_MARK_MASKED;
    return masked;
}

/* Returns the step that makes the picture: the open pass, unless that would lose bits. */
static struct fl_step encode(struct fl_builder *builder, int picture, enum fl_dtype dtype)
{
    const struct fl_output output = output_form(builder, dtype);
    const float full_scale = dtype == FL_FLOAT32 ? 1 : output.highest;
    builder->program->pictures[picture] =
        (struct fl_picture){builder->shape,
                            dtype,
                            output.has_marker,
                            builder->ends_in_tones ? full_scale : 0,
                            .bytes = fl_shape_pixels(builder->shape) * fl_dtype_size(dtype),
                            builder->in_frame,
                            masked_pixels(builder)};

    struct fl_step step;
    if (converts_exactly(builder, dtype)) {
        if (!fl_pass_is_empty(&builder->open.job.pass))
            fl_builder_cut(builder);
        step = conversion(builder, output);
    } else {
        const struct fl_fill_args fill = fill_of(builder);
        const struct fl_to_white_args white = {output.highest};
        if (fill.voids)
            fl_builder_op(builder,
                          (struct fl_op_spec){FL_OP_fill, FL_ARGS(fill), .marks = fill.voids});
        if (builder->for_display && dtype != FL_FLOAT32)
            fl_builder_op(builder, (struct fl_op_spec){FL_OP_to_white, FL_ARGS(white),
                                                       .symmetry = FL_SYMMETRY_ALL});
        step = builder->open;
        step.job.pass.output = output;
    }
    step.picture = picture;
    return step;
}

static float *keep_pixels(struct fl_builder *builder, struct fl_fill_args fill)
{
    const struct fl_keep_args args = {fl_builder_plane(builder, NULL), fill};
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_keep, FL_ARGS(args), .marks = fill.voids});
    return args.plane;
}

void fl_builder_keep(struct fl_builder *builder, int index)
{
    struct fl_fill_args fill = index ? fill_of(builder) : (struct fl_fill_args){0};
    if (isnan(fill.invalid))
        fill.invalid = (float)fl_dtype_ones(FL_FLOAT32);
    if (builder->recipe->keeps_stages)
        builder->program->kept[index] =
            (struct fl_kept){keep_pixels(builder, fill), builder->shape};
}

void fl_builder_serve_outlets(struct fl_builder *builder, const char *name)
{
    const struct fl_recipe *recipe = builder->recipe;
    const float *plane = NULL;
    for (int i = 0; i < recipe->outlet_count; i++) {
        if (strcmp(recipe->outlets[i].name, name) != 0)
            continue;
        const enum fl_dtype dtype = chosen_type(builder, recipe->outlets[i].dtype);
        if (!plane && fl_pass_is_empty(&builder->open.job.pass) && builder->open.job.pass.from)
            plane = fl_builder_settle(builder);
        if (!plane && !converts_exactly(builder, dtype))
            plane = keep_pixels(builder, (struct fl_fill_args){0});

        const struct fl_step interrupted = builder->open;
        const bool reads_marks = builder->open_reads_marks;
        fl_builder_open(builder, plane);
        struct fl_step step = encode(builder, 1 + i, dtype);
        step.links = fl_builder_link_bit(builder);
        step.reach = FL_WHOLE_FRAME;
        step.aside = true;
        fl_builder_add_step(builder, &step);
        builder->open = interrupted;
        builder->open_reads_marks = reads_marks;
    }
}

void fl_builder_finish_pictures(struct fl_builder *builder)
{
    struct fl_program *program = builder->program;
    fl_builder_serve_outlets(builder, "");
    const struct fl_step last =
        encode(builder, 0, chosen_type(builder, builder->recipe->output_type));
    fl_builder_add_step(builder, &last);
    const struct fl_pass *open = &builder->open.job.pass;
    program->pointwise = !open->from && !open->turn && !fl_pass_has_window(open) && !builder->found;

    program->picture_count = 1 + builder->recipe->outlet_count;
    program->output_shape = program->pictures[0].shape;
    for (int i = 1; i < program->picture_count; i++) {
        const struct fl_picture *before = &program->pictures[i - 1];
        program->pictures[i].offset = FL_ROUND_UP(before->offset + before->bytes, 256);
    }
}

#include "streams/accumulator.h"

#include <errno.h>
#include <stdlib.h>

#include "kernels/ops/kinds.h"

size_t fl_accumulator_bytes(struct fl_shape shape)
{
    return fl_shape_pixels(shape) * sizeof(struct fl_pixel_sums) +
           FL_PATCH_FRAMES * FL_PATCHES_PIXELS(shape) * sizeof(float);
}

int fl_accumulator_create(struct fl_accumulator **out, struct fl_settings *settings,
                          struct fl_shape shape, struct fl_memory *memory, struct fl_error *error)
{
    struct fl_accumulator *accumulator = malloc(sizeof *accumulator);
    struct fl_pixel_sums *sums =
        accumulator ? memory->take(memory, NULL, fl_accumulator_bytes(shape)) : NULL;
    if (!sums) {
        free(accumulator);
        if (fl_memory_fault(memory, error))
            return -EIO;
        return fl_fail(error, -ENOMEM, "no memory to sum frames of " FL_SHAPE_FORMAT,
                       FL_SHAPE_ARGS(shape));
    }
    *accumulator = (struct fl_accumulator){fl_settings_hold(settings), shape, memory, sums};
    *out = accumulator;
    return 0;
}

void fl_accumulator_destroy(struct fl_accumulator *accumulator)
{
    if (!accumulator)
        return;
    accumulator->memory->give_back(accumulator->memory, accumulator->sums);
    fl_settings_release(accumulator->settings);
    free(accumulator);
}

int fl_accumulator_read(const struct fl_accumulator *accumulator, struct fl_pixel_sums *sums,
                        struct fl_error *error)
{
    return fl_memory_read(accumulator->memory, sums, accumulator->sums,
                          fl_accumulator_bytes(accumulator->shape), error);
}

/* A 32-bit pixel never counts up to its top, nor does one that saturates below it. */
static double overflow_code(const struct fl_recipe *recipe, enum fl_dtype dtype)
{
    const double top = fl_dtype_max(dtype);
    const bool is_code =
        fl_dtype_size(dtype) == 4 || (recipe->saturation > 0 && recipe->saturation < top);
    return is_code && recipe->saturation <= top ? top : INFINITY;
}

static void sum_by_gain(const struct fl_accumulator *accumulator, struct fl_raw raw,
                        struct fl_job *job)
{
    _Static_assert(sizeof(struct fl_jungfrau_sums) <= sizeof(struct fl_pixel_sums), "they fit");
    struct fl_jungfrau_sum_args args = {(void *)accumulator->sums, accumulator->shape, raw};
    fl_raw_read_gain_bits(&args.raw);
    *job = (struct fl_job){.kernel = FL_KERNEL_each,
                           .last = FL_DIVIDE_UP(args.shape.height, FL_JUNGFRAU_RUN),
                           .each = {FL_OP_jungfrau_sum, args.shape.width}};
    memcpy(job->each.args, &args, sizeof args);
}

void fl_accumulator_job(const struct fl_accumulator *accumulator, const struct fl_program *program,
                        const struct fl_frame_io *io, struct fl_job *job)
{
    struct fl_accumulate_args args = {accumulator->sums, accumulator->shape,
                                      .overflow =
                                          overflow_code(program->recipe, program->input_type)};
    fl_raw_fit(&args.raw, program->recipe, program->input_type, io->input);
    if (accumulator->by_gain) {
        sum_by_gain(accumulator, args.raw, job);
        return;
    }
    *job = (struct fl_job){.kernel = FL_KERNEL_each,
                           .last = args.shape.height,
                           .each = {FL_OP_accumulate, args.shape.width}};
    memcpy(job->each.args, &args, sizeof args);
}

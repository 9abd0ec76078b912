#include "streams/level_meter.h"

#include <errno.h>
#include <stdlib.h>

#include "kernels/ops/kinds.h"

/* As it lies on the device. */
struct meter_memory {
    struct fl_level_sum parts[FL_LEVEL_PARTS];
    float dark[FL_PATCHES_SIDE * FL_PATCHES_SIDE];
};

struct fl_level_meter {
    struct fl_shape shape;
    struct fl_memory *memory;
    struct meter_memory *block;
};

static void fill_dark(float *patches, const struct fl_calibration *calibration,
                      struct fl_shape shape, uint8_t *marks)
{
    const struct fl_reference *dark = calibration->references[FL_DARK];
    fl_calibration_mark(calibration, shape, marks);
    for (int row = 0; row < FL_PATCHES_LENGTH(shape.height); row++) {
        for (int column = 0; column < FL_PATCHES_LENGTH(shape.width); column++) {
            const size_t pixel = (size_t)FL_PATCHES_TO_FRAME(row, shape.height) * shape.width +
                                 FL_PATCHES_TO_FRAME(column, shape.width);
            *patches++ = marks[pixel] ? NAN : dark ? dark->values[pixel] : 0;
        }
    }
}

int fl_level_meter_create(struct fl_level_meter **out, const struct fl_program *program,
                          struct fl_memory *memory, struct fl_error *error)
{
    const struct fl_shape shape = program->input_shape;
    struct fl_level_meter *meter = malloc(sizeof *meter);
    struct meter_memory *contents = calloc(1, sizeof *contents + fl_shape_pixels(shape));
    struct meter_memory *block = NULL;
    if (meter && contents) {
        fill_dark(contents->dark, &program->recipe->calibration, shape, (uint8_t *)(contents + 1));
        block = memory->take(memory, contents, sizeof *contents);
    }
    free(contents);
    if (!block) {
        free(meter);
        return fl_memory_fault(memory, error)
                   ? -EIO
                   : fl_fail(error, -ENOMEM, "no memory to measure the frames' level");
    }
    *meter = (struct fl_level_meter){shape, memory, block};
    *out = meter;
    return 0;
}

void fl_level_meter_destroy(struct fl_level_meter *meter)
{
    if (meter)
        meter->memory->give_back(meter->memory, meter->block);
    free(meter);
}

void fl_level_meter_jobs(const struct fl_level_meter *meter, const struct fl_program *program,
                         const struct fl_frame_io *io, struct fl_job jobs[FL_LEVEL_METER_JOBS])
{
    struct fl_level_args args = {.shape = meter->shape,
                                 .dark = meter->block->dark,
                                 .parts = meter->block->parts,
                                 .tally = io->tally};
    fl_raw_fit(&args.raw, program->recipe, program->input_type, io->input);
    jobs[0] = (struct fl_job){.kernel = FL_KERNEL_each,
                              .last = FL_PATCHES_A_SIDE,
                              .each = {FL_OP_level_part, FL_PATCHES_LENGTH(meter->shape.width)}};
    jobs[1] = (struct fl_job){.kernel = FL_KERNEL_each, .last = 1, .each = {FL_OP_level_total, 1}};
    for (int i = 0; i < FL_LEVEL_METER_JOBS; i++)
        memcpy(jobs[i].each.args, &args, sizeof args);
}

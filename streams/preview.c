#include "streams/preview.h"

#include <errno.h>

#include "kernels/ops/kinds.h"

int fl_preview_init(struct fl_preview *preview, struct fl_device *device, struct fl_memory *memory,
                    struct fl_error *error)
{
    *preview = (struct fl_preview){.memory = memory,
                                   .on_device = memory->take(memory, NULL, FL_PREVIEW_BYTES)};
    if (!preview->on_device)
        return fl_fail(error, -ENOMEM, "no device memory for the preview");
    return fl_buffer_map(&preview->on_host, device, FL_PREVIEW_BYTES, FL_PRIVATE, error);
}

void fl_preview_destroy(struct fl_preview *preview)
{
    if (preview->on_device)
        preview->memory->give_back(preview->memory, preview->on_device);
    fl_buffer_unmap(&preview->on_host);
}

static struct fl_reduction reduction_of(struct fl_shape shape, enum fl_dtype dtype,
                                        struct fl_rect view)
{
    struct fl_rect rect = {shape.width * view.x / FL_VIEW_UNITS,
                           shape.height * view.y / FL_VIEW_UNITS};
    rect.width = FL_DIVIDE_UP(shape.width * (view.x + view.width), FL_VIEW_UNITS) - rect.x;
    rect.height = FL_DIVIDE_UP(shape.height * (view.y + view.height), FL_VIEW_UNITS) - rect.y;
    const int step = FL_DIVIDE_UP(FL_MAX(rect.width, rect.height), FL_PREVIEW_SIDE);
    const struct fl_shape size = {FL_DIVIDE_UP(rect.width, step), FL_DIVIDE_UP(rect.height, step)};
    return (struct fl_reduction){shape, dtype, rect, step, size};
}

int fl_preview_launch(struct fl_preview *preview, struct fl_device *device,
                      const struct fl_program *program, const struct fl_frame_io *io,
                      struct fl_error *error)
{
    const struct fl_picture *result = &program->pictures[0];
    const struct fl_view view = preview->view;
    preview->images[FL_PREVIEW_RAW] =
        reduction_of(program->input_shape, program->input_type, view.rect);
    preview->images[FL_PREVIEW_RESULT] = reduction_of(result->shape, result->dtype, view.rect);
    preview->images[FL_PREVIEW_RESULT].white = result->white;

    size_t offset = 0;
    for (int i = 0; i < FL_PREVIEW_IMAGES; i++) {
        struct fl_reduction *image = &preview->images[i];
        struct fl_reduce_args args = {
            .image = {io->output, image->dtype, .marker_count = result->has_marker,
                      .markers = {fl_pixel_bits(image->dtype, fl_dtype_ones(image->dtype))}},
            .image_width = image->shape.width,
            .rect = image->rect,
            .step = image->step,
            .spread = view.single ? 0 : image->step / 2,
            .samples = preview->on_device + offset,
            .samples_width = image->size.width,
        };
        if (i == FL_PREVIEW_RAW)
            fl_raw_fit(&args.image, program->recipe, image->dtype, io->input);
        image->samples = (const float *)preview->on_host.data + offset;
        offset += fl_shape_pixels(image->size);

        struct fl_job job = {.kernel = FL_KERNEL_each,
                             .last = image->size.height,
                             .each = {FL_OP_reduce, image->size.width}};
        memcpy(job.each.args, &args, sizeof args);
        FL_TRY(device->launch(device, FL_STREAM_COMPUTE, &job, error));
    }
    return 0;
}

int fl_preview_fetch(struct fl_preview *preview, struct fl_error *error)
{
    size_t count = 0;
    for (int i = 0; i < FL_PREVIEW_IMAGES; i++)
        count += fl_shape_pixels(preview->images[i].size);
    return fl_memory_read(preview->memory, preview->on_host.data, preview->on_device,
                          count * sizeof(float), error);
}

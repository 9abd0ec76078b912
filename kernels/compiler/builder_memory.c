#include "kernels/compiler/builder_private.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/fnv.h"

void *fl_builder_needs(struct fl_builder *builder, void *memory, const char *where)
{
    if (!memory && builder->status == 0)
        builder->status =
            fl_fail(builder->error, -ENOMEM, "no %s memory for the chain at " FL_SHAPE_FORMAT,
                    where, FL_SHAPE_ARGS(builder->shape));
    return memory;
}

void *fl_builder_grow(struct fl_builder *builder, void *array, size_t count, size_t element_size)
{
    return builder->status
               ? NULL
               : fl_builder_needs(builder, realloc(array, (count + 1) * element_size), "host");
}

void *fl_builder_temporary(struct fl_builder *builder, size_t bytes)
{
    void **list =
        fl_builder_grow(builder, builder->temporaries, builder->temporary_count, sizeof *list);
    if (!list)
        return NULL;
    builder->temporaries = list;
    return list[builder->temporary_count++] =
               fl_builder_needs(builder, calloc(1, bytes + 1), "host");
}

void *fl_builder_retain(struct fl_builder *builder, void *temporary)
{
    for (size_t i = 0; i < builder->temporary_count; i++)
        if (builder->temporaries[i] == temporary)
            builder->temporaries[i] = NULL;
    return temporary;
}

void fl_builder_free_temporaries(struct fl_builder *builder)
{
    while (builder->temporary_count)
        free(builder->temporaries[--builder->temporary_count]);
}

static void *take(struct fl_builder *builder, const void *contents, size_t bytes)
{
    struct fl_memory *memory = builder->program->memory;
    builder->program->device_bytes += bytes;
    return builder->status
               ? NULL
               : fl_builder_needs(builder, memory->take(memory, contents, bytes), "device");
}

void *fl_builder_memory(struct fl_builder *builder, const void *contents, size_t bytes)
{
    struct fl_program *program = builder->program;
    void **list = fl_builder_grow(builder, program->blocks, program->block_count, sizeof *list);
    if (!list)
        return NULL;
    program->blocks = list;

    void *block = take(builder, contents, bytes);
    if (block)
        list[program->block_count++] = block;
    return block;
}

void *fl_builder_pitched(struct fl_builder *builder, const void *pixels, size_t pixel_size)
{
    const size_t row = builder->shape.width * pixel_size;
    const size_t pitch = FL_PITCH(builder->shape.width) * pixel_size;
    const size_t bytes = pitch * builder->shape.height;
    if (!pixels || row == pitch)
        return fl_builder_memory(builder, pixels, bytes);

    char *padded = fl_builder_temporary(builder, bytes);
    for (int y = 0; padded && y < builder->shape.height; y++)
        memcpy(padded + y * pitch, (const char *)pixels + y * row, row);
    return fl_builder_memory(builder, padded, bytes);
}

float *fl_builder_plane(struct fl_builder *builder, const float *pixels)
{
    return fl_builder_pitched(builder, pixels, sizeof *pixels);
}

size_t fl_builder_plane_bytes(const struct fl_builder *builder)
{
    return sizeof(float) * FL_PITCH(builder->shape.width) * builder->shape.height;
}

void fl_builder_state(struct fl_builder *builder, size_t bytes)
{
    struct fl_link_plan *link = &builder->program->links[builder->link];
    link->state_bytes = bytes;
    for (int side = 0; side < 2; side++)
        link->spare[side] = take(builder, NULL, bytes);
}

void fl_builder_image(struct fl_builder *builder, const void *header, size_t header_bytes)
{
    const struct fl_link *link = &builder->recipe->chain.links[builder->link];
    struct fl_link_plan *plan = &builder->program->links[builder->link];
    const struct fl_shape shape = builder->shape;
    plan->image = (struct fl_state_image){shape, header_bytes};
    if (!link->image || !fl_shape_equal(link->image->shape, shape))
        return;

    char *state = fl_builder_temporary(builder, plan->state_bytes);
    if (!state)
        return;
    memcpy(state, header, header_bytes);
    for (size_t y = 0; y < (size_t)shape.height; y++)
        memcpy(state + header_bytes + y * FL_PITCH(shape.width) * sizeof(float),
               link->image->pixels + y * shape.width, shape.width * sizeof(float));
    plan->loaded = fl_builder_memory(builder, state, plan->state_bytes);
}

void fl_builder_state_depends(struct fl_builder *builder, const struct fl_reference *reference)
{
    uint64_t *key = &builder->program->links[builder->link].key;
    *key = fl_fnv(*key, &reference->digest, sizeof reference->digest);
}

void fl_builder_report(struct fl_builder *builder, size_t bytes)
{
    builder->program->links[builder->link].report_offset = builder->tally_used;
    builder->tally_used += FL_ROUND_UP(bytes, sizeof(uint64_t));
    if (builder->tally_used > FL_TALLY_BYTES && builder->status == 0)
        builder->status =
            fl_fail(builder->error, -EINVAL, "too many stages have figures to report");
}

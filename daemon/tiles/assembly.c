#include "daemon/tiles/assembly.h"

#include <stdlib.h>
#include <string.h>

struct fl_tile_form fl_tile_form_of(const struct fl_header *header)
{
    return (struct fl_tile_form){header->tiling.rows, header->tiling.columns, header->shape,
                                 header->dtype};
}

struct fl_assembly *fl_assembly_create(const struct fl_header *header, struct fl_origin origin)
{
    struct fl_assembly *assembly = calloc(1, sizeof *assembly);
    if (assembly && (assembly->frame = fl_message_create(header, origin)))
        return assembly;
    free(assembly);
    return NULL;
}

void fl_assembly_add_header(struct fl_assembly *assembly, const struct fl_header *header,
                            struct fl_origin origin)
{
    assembly->packets += FL_CLAMP(header->tracking.packets, 0, INT32_MAX);
    if (header->tracking.lack && assembly->lack != FL_LACKS_PACKETS) {
        assembly->lack = header->tracking.lack;
        assembly->lack_tile = header->tiling;
        assembly->lack_origin = origin;
    }

    /* So that the frame's header does not depend on which module was the fastest. */
    const bool precedes =
        fl_tiling_index(header->tiling) < fl_tiling_index(assembly->frame->header.tiling);
    struct fl_message *frame = precedes ? fl_message_create(header, origin) : NULL;
    if (frame) {
        fl_message_destroy(assembly->frame);
        assembly->frame = frame;
    }
}

struct fl_area fl_assembly_area(const struct fl_assembly *assembly, int tile)
{
    const struct fl_tile_form form = assembly->form;
    const size_t row_bytes = form.shape.width * fl_dtype_size(form.dtype);
    const size_t pitch = row_bytes * form.columns;
    const size_t offset =
        (size_t)(tile / form.columns) * form.shape.height * pitch + tile % form.columns * row_bytes;
    return (struct fl_area){assembly->buffer, offset, pitch, row_bytes, form.shape.height};
}

void fl_assembly_move_tile(struct fl_assembly *from, struct fl_assembly *to, int tile)
{
    const bool is_filled = fl_tile_set_has(&from->filled, tile);
    fl_tile_set_remove(&from->came, tile);
    fl_tile_set_remove(&from->filled, tile);
    if (!to)
        return;

    fl_tile_set_add(&to->came, tile);
    if (is_filled && from->buffer && to->buffer) {
        const struct fl_area source = fl_assembly_area(from, tile),
                             target = fl_assembly_area(to, tile);
        for (int y = 0; y < source.rows; y++)
            memcpy(fl_area_row(target, y), fl_area_row(source, y), source.row_bytes);
        fl_tile_set_add(&to->filled, tile);
    }
    if (from->lack && fl_tiling_index(from->lack_tile) == tile && to->lack != FL_LACKS_PACKETS) {
        to->lack = from->lack;
        to->lack_tile = from->lack_tile;
        to->lack_origin = from->lack_origin;
    }
    /* The next tile of that place replaces the header that `from` gets. */
    if (fl_tiling_index(from->frame->header.tiling) == tile &&
        tile < fl_tiling_index(to->frame->header.tiling)) {
        struct fl_message *own = from->frame;
        from->frame = to->frame;
        to->frame = own;
    }
}

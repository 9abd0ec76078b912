#include "daemon/tiles/whole.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proto/dialects/read.h"

enum {
    MOST_NAMED_TILES = 4 /* in a sentence */
};

static struct fl_shape whole_shape(struct fl_tile_form form)
{
    return (struct fl_shape){form.shape.width * form.columns, form.shape.height * form.rows};
}

int fl_whole_bytes(const struct fl_header *tile, const struct fl_config *config, size_t *bytes,
                   struct fl_error *why)
{
    const struct fl_shape shape = whole_shape(fl_tile_form_of(tile));
    *bytes = fl_shape_pixels(shape) * fl_dtype_size(tile->dtype);
    if (FL_MAX(shape.width, shape.height) > FL_MAX_SIDE)
        return fl_fail(why, -EFBIG,
                       "its tiles make " FL_SHAPE_FORMAT ", expected at most %d a side",
                       FL_SHAPE_ARGS(shape), FL_MAX_SIDE);
    if (*bytes > (size_t)config->max_frame_bytes)
        return fl_fail(why, -EFBIG,
                       "its tiles make %zu bytes, more than --max-frame-bytes %" PRId64, *bytes,
                       config->max_frame_bytes);
    return 0;
}

static void mark_absent(struct fl_area area, enum fl_dtype dtype)
{
    for (int y = 0; y < area.rows; y++) {
        void *row = fl_area_row(area, y);
        if (dtype != FL_FLOAT32)
            memset(row, 0xff, area.row_bytes);
        for (size_t x = 0; dtype == FL_FLOAT32 && x < area.row_bytes / sizeof(float); x++)
            ((float *)row)[x] = (float)fl_dtype_ones(dtype);
    }
}

static void report_absent(struct fl_ledger *ledger, const struct fl_release *release,
                          const struct fl_header *header)
{
    const struct fl_assembly *assembly = release->assembly;
    const int count = fl_tile_set_count(&header->absent_tiles), columns = header->absent_columns;
    char words[128];
    struct fl_text names = fl_text_over(words, sizeof words);
    for (int tile = 0, named = 0; named < FL_MIN(count, MOST_NAMED_TILES); tile++)
        if (fl_tile_set_has(&header->absent_tiles, tile))
            fl_text_add(&names, "%s[%d, %d]", named++ ? ", " : "", tile / columns, tile % columns);
    if (count > MOST_NAMED_TILES)
        fl_text_add(&names, " and %d more", count - MOST_NAMED_TILES);
    if (release->knows_absent_origin)
        fl_text_add(&names, " from %s", fl_origin_name(release->absent_origin));

    fl_ledger_count(ledger, FL_TILES_ABSENT, count);
    fl_ledger_incomplete(ledger, release->absent_origin.input, 1);
    fl_ledger_error(ledger, "frame %" PRId64 " lacks tile%s %s%s%s", assembly->number,
                    count > 1 ? "s" : "", words, *assembly->why.text ? ": " : "",
                    assembly->why.text);
}

static void account_for_tiles(const struct fl_release *release, struct fl_header *header,
                              struct fl_ledger *ledger)
{
    const struct fl_assembly *assembly = release->assembly;
    for (int tile = 0; tile < fl_tile_form_count(assembly->form); tile++) {
        if (fl_tile_set_has(&assembly->filled, tile))
            continue;
        mark_absent(fl_assembly_area(assembly, tile), header->dtype);
        fl_tile_set_add(&header->absent_tiles, tile);
        header->absent_columns = assembly->form.columns;
    }
    fl_ledger_count(ledger, FL_TILES_DISCARDED,
                    fl_tile_set_count(&assembly->came) - fl_tile_set_count(&assembly->filled));
    /* For the rest of the series, or the chain would be compiled anew each time. */
    header->levels.ones_are_invalid |= header->absent_columns || release->lacked_before;

    if (header->absent_columns) {
        report_absent(ledger, release, header);
        header->tracking.lack = FL_LACKS_COUNTED;
    } else if (assembly->lack == FL_LACKS_PACKETS) {
        fl_ledger_incomplete(ledger, assembly->lack_origin.input, 1);
        fl_ledger_error(
            ledger, "tile [%d, %d] of frame %" PRId64 " on %s lacks packets that its sender lost",
            assembly->lack_tile.row, assembly->lack_tile.column, assembly->number,
            fl_origin_name(assembly->lack_origin));
        header->tracking.lack = FL_LACKS_COUNTED;
    } else {
        header->tracking.packets = assembly->packets;
        header->tracking.lack = assembly->lack;
    }
}

/* The header is that tile's already. */
static void keep_only_tile(const struct fl_assembly *assembly, struct fl_header *header)
{
    fl_name_after_tile(&header->source, header->tiling.row, header->tiling.column);
    const struct fl_area area = fl_assembly_area(assembly, fl_tiling_index(header->tiling));
    for (int y = 0; area.buffer && y < area.rows; y++)
        memmove(area.buffer->data + y * area.row_bytes, fl_area_row(area, y), area.row_bytes);
}

static void make_whole(const struct fl_assembly *assembly, struct fl_header *header)
{
    if (assembly->loss != FL_REJECTED_SIZE)
        header->shape = whole_shape(assembly->form);
    header->tracking.packets = 0;
    header->tracking.lack = FL_LACKS_NOTHING;
}

static void pass_frame_on(const struct fl_release *release, const struct fl_source_context *context)
{
    struct fl_assembly *assembly = release->assembly;
    struct fl_message *frame = assembly->frame;
    struct fl_header *header = &frame->header;
    const bool is_lost = !assembly->buffer || !fl_tile_set_count(&assembly->filled);

    if (release->is_lone_port)
        keep_only_tile(assembly, header);
    else
        make_whole(assembly, header);
    header->frame.value = assembly->number;
    header->tiling = (struct fl_tile_place){0};
    header->swapped = false;
    header->tracking.starts &= release->is_first;
    frame->origin = release->origin;
    frame->received_ns = assembly->opened_ns;
    if (!is_lost && !release->is_lone_port)
        account_for_tiles(release, header, context->ledger);

    fl_intake_follow(context->intake, header, frame->origin);
    fl_ledger_open(context->ledger, is_lost ? NULL : header);
    if (is_lost) {
        fl_intake_lose(context->intake, frame, assembly->loss, assembly->why.text);
    } else {
        fl_message_set_pixels(frame, fl_buffer_hold(assembly->buffer));
        frame->transit.filling_ns = assembly->opened_ns;
        fl_intake_put(context->intake, frame);
    }
}

void fl_release_pass_on(const struct fl_release *release, const struct fl_source_context *context)
{
    if (release->end) {
        fl_intake_end(context->intake, &release->end->header, release->origin);
        fl_message_destroy(release->end);
        return;
    }
    if (release->is_discarded)
        fl_message_destroy(release->assembly->frame);
    else
        pass_frame_on(release, context);
    fl_buffer_release(release->assembly->buffer);
    free(release->assembly);
}

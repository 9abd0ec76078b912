#include "daemon/input/tile.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/input/unpack.h"
#include "daemon/tiles/assembler.h"

/* A codec writes its rows without gaps. */
static int decode_beside(struct fl_tile_taker *taker, struct fl_area area,
                         const struct fl_reading *reading, struct fl_blocks blocks,
                         struct fl_error *why)
{
    const size_t bytes = fl_header_pixel_bytes(&reading->header);
    if (taker->scratch_bytes < bytes) {
        free(taker->scratch);
        taker->scratch = malloc(bytes);
        taker->scratch_bytes = taker->scratch ? bytes : 0;
    }
    if (!taker->scratch)
        return fl_fail(why, -ENOMEM, "there is no memory");

    struct fl_buffer scratch = {.data = taker->scratch};
    const struct fl_area plain = {&scratch, 0, area.row_bytes, area.row_bytes, area.rows};
    FL_TRY(fl_unpack(plain, reading, blocks, NULL, taker->threads, why));
    fl_area_fill(area, taker->scratch);
    return 0;
}

static enum fl_loss fill(struct fl_tile_taker *taker, struct fl_area area,
                         const struct fl_reading *reading, struct fl_error *why)
{
    struct fl_blocks blocks;
    int rc = fl_blocks_open(&blocks, &reading->pixels, why);
    if (rc == 0 && reading->pixels.codec != FL_CODEC_NONE && area.pitch != area.row_bytes)
        rc = decode_beside(taker, area, reading, blocks, why);
    else if (rc == 0)
        rc = fl_unpack(area, reading, blocks, NULL, taker->threads, why);
    return rc == 0 ? FL_LOSS_KINDS : rc == -EINVAL ? FL_REJECTED_COMPRESSION : FL_DROPPED_MEMORY;
}

bool fl_tile_take(struct fl_tile_taker *taker, const struct fl_reading *reading,
                  struct fl_origin origin, int fault, struct fl_error *why)
{
    const struct fl_source_context *context = taker->context;
    if (fault != -EINVAL && !reading->header.frame.present)
        fault = fl_fail(why, -EINVAL, "a tile has no \"frame\" to be matched by");
    /* After any fault, a header may have been left unchecked. */
    if (fault == -EINVAL || !fl_tiling_is_valid(reading->header.tiling) ||
        !fl_shape_pixels(reading->header.shape)) {
        fl_intake_reject(context->intake, origin, fl_loss_of_fault(fault), why->text);
        return false;
    }

    struct fl_claim claim;
    struct fl_error refusal;
    int rc;
    for (int64_t until_ns = 0;
         (rc = fl_assembler_claim(context->assembler, &reading->header, origin, until_ns, &claim,
                                  &refusal)) == -EAGAIN;)
        until_ns = fl_backlog_next_look(taker->backlog);
    if (rc < 0) {
        *why = refusal;
        return false;
    }

    enum fl_loss loss = fl_loss_of_fault(fault);
    if (loss == FL_LOSS_KINDS && claim.area.buffer)
        loss = fill(taker, claim.area, reading, why);
    fl_assembler_finish(context->assembler, &claim, loss, why->text);
    if (loss == FL_LOSS_KINDS && !claim.area.buffer)
        return fl_fail(why, false, "its frame is dropped or rejected");
    return loss == FL_LOSS_KINDS;
}

void fl_tile_taker_destroy(struct fl_tile_taker *taker)
{
    free(taker->scratch);
}

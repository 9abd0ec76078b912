#include "daemon/input/unpack.h"

#include <stdatomic.h>
#include <string.h>

#include "base/common.h"

struct decoding {
    char *plain;
    size_t pixel_bytes;
    bool swapped;
    const struct fl_mask *mask;
    _Atomic int verdict;
    struct fl_error *error; /* written by whoever sets the verdict */
    struct fl_blocks *shares;
};

bool fl_pixels_are_ready(const struct fl_reading *reading, const struct fl_mask *mask)
{
    return reading->pixels.codec == FL_CODEC_NONE && !reading->header.swapped &&
           !reading->low_depth.bits && !reading->upside_down && !mask;
}

static void decode_share(void *context, int index, int member)
{
    (void)member;
    struct decoding *decoding = context;
    const struct fl_blocks share = decoding->shares[index];
    if (decoding->verdict < 0)
        return;

    struct fl_error error;
    const int rc = fl_blocks_decode(share, decoding->plain, &error);
    if (rc < 0 && atomic_exchange(&decoding->verdict, rc) == 0)
        *decoding->error = error;
    if (rc == 0 && decoding->mask)
        fl_mask_apply(decoding->mask, decoding->plain, decoding->pixel_bytes, decoding->swapped,
                      share.first / decoding->pixel_bytes, share.last / decoding->pixel_bytes);
}

/* A share is masked while it is in the cache, unless a sender's blocks can end within a pixel. */
static int decode(char *plain, const struct fl_header *header, struct fl_blocks blocks,
                  const struct fl_mask *mask, struct fl_thread_pool *threads,
                  struct fl_error *error)
{
    const size_t pixel_bytes = fl_dtype_size(header->dtype);
    const bool by_share = blocks.codec != FL_CODEC_LZ4 && blocks.element_bytes == pixel_bytes;
    const size_t share_bytes = fl_codec_threads_share_bytes(threads, blocks.last);

    struct fl_blocks shares[FL_MAX_SHARES];
    int count = 0;
    while (blocks.first < blocks.last)
        shares[count++] = fl_blocks_take(&blocks, share_bytes);

    struct decoding decoding = {plain, pixel_bytes, header->swapped, by_share ? mask : NULL,
                                0,     error,       shares};
    fl_thread_pool_run(threads, count, decode_share, &decoding);
    if (mask && !by_share)
        fl_mask_apply(mask, plain, pixel_bytes, header->swapped, 0, fl_shape_pixels(header->shape));
    return decoding.verdict;
}

static void copy_rows(struct fl_area area, const struct fl_reading *reading)
{
    const struct fl_shape shape = reading->header.shape;
    const uint8_t *from = reading->pixels.data;

    for (int y = 0; y < shape.height; y++) {
        char *row = fl_area_row(area, reading->upside_down ? shape.height - 1 - y : y);
        if (reading->low_depth.bits)
            fl_low_depth_widen(row, reading->low_depth, from, (size_t)y * shape.width, shape.width);
        else if (reading->header.swapped)
            fl_dtype_swap(reading->header.dtype, row, from + y * area.row_bytes, shape.width);
        else
            memcpy(row, from + y * area.row_bytes, area.row_bytes);
    }
}

int fl_unpack(struct fl_area area, const struct fl_reading *reading, struct fl_blocks blocks,
              const struct fl_mask *mask, struct fl_thread_pool *threads, struct fl_error *error)
{
    const struct fl_header *header = &reading->header;
    if (fl_pixels_are_ready(reading, mask)) {
        fl_area_fill(area, reading->pixels.data);
        return 0;
    }
    if (reading->low_depth.bits || reading->upside_down ||
        (reading->pixels.codec == FL_CODEC_NONE && !mask)) {
        copy_rows(area, reading);
        return 0;
    }
    char *plain = fl_area_row(area, 0);
    FL_TRY(decode(plain, header, blocks, mask, threads, error));
    if (header->swapped)
        fl_dtype_swap(header->dtype, plain, plain, fl_shape_pixels(header->shape));
    return 0;
}

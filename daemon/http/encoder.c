#include "daemon/http/encoder.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum {
    MAX_LINE_BYTES = FL_MAX_RESULT_HEADER_BYTES + 1024,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
};

void fl_preview_encoder_destroy(struct fl_preview_encoder *encoder)
{
    free(encoder->marks);
}

static bool find_marks(struct fl_preview_encoder *encoder, const struct fl_settings *settings,
                       struct fl_shape shape)
{
    if (encoder->marks && encoder->serial == settings->serial &&
        fl_shape_equal(encoder->shape, shape))
        return true;
    free(encoder->marks);
    *encoder = (struct fl_preview_encoder){malloc(fl_shape_pixels(shape)), shape, settings->serial};
    if (encoder->marks)
        fl_calibration_mark(&settings->recipe.calibration, shape, encoder->marks);
    return encoder->marks;
}

/* A sample has the marks of every pixel in its block, so that no defect is lost from sight. */
static void put_marks(uint8_t *out, const uint8_t *marks, const struct fl_reduction *image)
{
    const struct fl_rect rect = image->rect;
    for (int y = 0; y < rect.height; y++) {
        const uint8_t *row = marks + (size_t)(rect.y + y) * image->shape.width + rect.x;
        uint8_t *samples = out + (size_t)(y / image->step) * image->size.width;
        for (int x = 0; x < rect.width; x++)
            if (row[x])
                samples[x / image->step] |= row[x];
    }
}

/* Like bytes lie together, and those that hardly vary then take no room. */
static uint8_t *put_planes(uint8_t *out, const struct fl_reduction *image)
{
    const size_t count = fl_shape_pixels(image->size);
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &image->samples[i], sizeof bits);
        for (size_t plane = 0; plane < sizeof bits; plane++)
            out[plane * count + i] = (uint8_t)(bits >> 8 * plane);
    }
    return out + count * sizeof(float);
}

static void describe(struct fl_text *text, const char *name, const struct fl_reduction *image)
{
    const struct fl_rect rect = image->rect;
    fl_text_add(text,
                "\"%s\":{\"dtype\":\"%s\",\"shape\":[%d,%d],\"rect\":[%d,%d,%d,%d],\"step\":%d,"
                "\"size\":[%d,%d],\"white\":%.0f},",
                name, fl_dtype_names[image->dtype], image->shape.height, image->shape.width, rect.x,
                rect.y, rect.width, rect.height, image->step, image->size.height, image->size.width,
                image->white);
}

/* Noise has no repeats but runs, so only those are searched for. */
static struct fl_gzipped gzipped(uint8_t *bytes, size_t length)
{
    z_stream stream = {.next_in = bytes, .avail_in = (uInt)length};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, 8, Z_RLE) != Z_OK)
        return (struct fl_gzipped){0};
    stream.avail_out = (uInt)deflateBound(&stream, length);
    void *gzip = stream.next_out = malloc(stream.avail_out);
    if (gzip && deflate(&stream, Z_FINISH) != Z_STREAM_END) {
        free(gzip);
        gzip = NULL;
    }
    deflateEnd(&stream);
    return (struct fl_gzipped){gzip, stream.total_out};
}

struct fl_gzipped fl_preview_encode(struct fl_preview_encoder *encoder,
                                    const struct fl_sampler *sampler, int64_t number,
                                    double uptime_s)
{
    const struct fl_reduction *raw = &sampler->preview.images[FL_PREVIEW_RAW];
    const struct fl_reduction *result = &sampler->preview.images[FL_PREVIEW_RESULT];
    const size_t marks_bytes = fl_shape_pixels(raw->size);
    const size_t planes_bytes = (marks_bytes + fl_shape_pixels(result->size)) * sizeof(float);
    uint8_t *body = find_marks(encoder, sampler->settings, raw->shape)
                        ? calloc(1, MAX_LINE_BYTES + planes_bytes + marks_bytes)
                        : NULL;
    if (!body)
        return (struct fl_gzipped){0};

    struct fl_text text = fl_text_over((char *)body, MAX_LINE_BYTES);
    fl_text_add(&text, "{\"number\":%" PRId64 ",\"uptime_s\":%.3f,", number, uptime_s);
    fl_text_add(&text, "\"single\":%s,", sampler->preview.view.single ? "true" : "false");
    describe(&text, "raw", raw);
    describe(&text, "processed", result);
    fl_text_add(&text, "\"header\":%s}", sampler->header);

    uint8_t *marks = put_planes(put_planes(body + text.length + 1, raw), result);
    put_marks(marks, encoder->marks, raw);
    const struct fl_gzipped encoded = gzipped(body, marks + marks_bytes - body);
    free(body);
    return encoded;
}

/* Messages of each dialect, whose parts the input separates by a line of two dashes. What is
 * accepted must lie within the parts, and make a header that our own clients can read. */
#include "proto/dialects/mask.h"
#include "proto/dialects/read.h"
#include "proto/dialects/write.h"
#include "tests/fuzz/fuzz.h"

enum {
    MAX_FRAME_BYTES = 1 << 20
};

/* Each in memory of its own size, so that a step past its end shows. */
static struct fl_parts split(const uint8_t *data, size_t size)
{
    static const char separator[] = "\n--\n";
    struct fl_parts parts = {0};
    for (const uint8_t *end = data + size, *stop; parts.count < FL_MAX_PARTS;
         data = stop + strlen(separator)) {
        stop = memmem(data, end - data, separator, strlen(separator));
        const size_t bytes = (stop ? stop : end) - data;
        parts.each[parts.count++] = (struct fl_part){memcpy(malloc(bytes), data, bytes), bytes};
        if (!stop)
            break;
    }
    return parts;
}

static void check_header(const struct fl_header *header)
{
    static char own[FL_MAX_RESULT_HEADER_BYTES], written[FL_MAX_OUTPUT_HEADER_BYTES];
    struct fl_text text = fl_text_over(own, sizeof own);
    require(fl_header_open(&text, header) == 0);

    for (const struct fl_dialect *const *each = fl_dialects; *each; each++) {
        if (!(*each)->write_header)
            continue;
        struct fl_text out = fl_text_over(written, sizeof written);
        struct fl_header again;
        (*each)->write_header(&out, header, (struct fl_part){own, text.length});
        fl_text_add(&out, "}");
        require(fl_header_parse(&again, written, out.length, NULL) == 0);
        require(fl_shape_equal(again.shape, header->shape) && again.dtype == header->dtype);
        require(*each != &fl_dialect_array || out.length < 1024);
    }
}

static void check_pixels(const struct fl_packed *pixels)
{
    struct fl_error error = {""};
    require(pixels->plain_bytes - 1 < MAX_FRAME_BYTES);
    void *plain = malloc(pixels->plain_bytes);
    fuzz_check_verdict(fl_decode(pixels, plain, &error), &error);
    free(plain);
}

static void check_mask(const struct fl_reading *start)
{
    const size_t count = fl_shape_pixels(start->mask_shape);
    struct fl_mask mask = {0};
    if (count > MAX_FRAME_BYTES || fl_mask_read(&mask, start->mask_shape, start->mask, NULL) < 0)
        return;
    mask.enabled = true;
    uint8_t *pixels = calloc(count, 1);
    fl_mask_apply(&mask, pixels, 1, false, 0, count / 3);
    fl_mask_apply(&mask, pixels, 1, false, count / 3, count);
    size_t marked = 0;
    for (size_t i = 0; i < count; i++)
        marked += pixels[i] == 0xff;
    require(marked == mask.count);
    free(pixels);
    fl_mask_clear(&mask);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char room[FL_READER_ROOM_BYTES];
    static const char *const channels[] = {"t", "all", "", ""};
    const struct fl_dialect_reader reader = {READER, channels[size % 4], MAX_FRAME_BYTES, room};
    const struct fl_parts parts = split(data, size);
    struct fl_parts rest = parts;
    struct fl_reading reading;
    do {
        struct fl_error error = {""};
        const int rc = fl_dialect_read(&reader, &rest, &reading, &error);
        fuzz_check_verdict(rc, &error);
        if (rc == 0 && reading.header.kind == FL_MESSAGE_FRAME) {
            check_header(&reading.header);
            check_pixels(&reading.pixels);
        }
        if (rc == 0 && reading.mask_shape.width)
            check_mask(&reading);
    } while (fl_parts_advance(&rest, &reading));
    for (size_t i = 0; i < parts.count; i++)
        free((void *)parts.each[i].data);
    return 0;
}

/* Text in any encoding, through the reader of one list format, which the build names as READER. */
#include "proto/files/formats.h"
#include "tests/fuzz/fuzz.h"

#define read_plain(rects, text, error) fl_list_read(rects, text, &(struct fl_spec){0}, error)

static bool is_inside(int32_t start, int32_t length)
{
    return start >= 0 && length >= 0 && start < FL_MAX_SIDE && start + length <= FL_MAX_SIDE;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t image[48 * 32];
    struct fl_rects rects = {0};
    struct fl_error error = {""};
    char *text = NULL;

    int rc = fl_file_read_text(fuzz_file(data, size), &text, &error);
    if (rc == 0)
        rc = READER(&rects, text, &error);
    if (rc == 0)
        rc = fl_rects_draw(&rects, image, (struct fl_shape){48, 32}, &error);
    fuzz_check_verdict(rc, &error);
    for (size_t i = 0; i < rects.count; i++)
        require(is_inside(rects.items[i].x, rects.items[i].width) &&
                is_inside(rects.items[i].y, rects.items[i].height));

    free(rects.items);
    free(text);
    return 0;
}

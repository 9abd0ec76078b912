/* The reader of one image format, which the build names as READER. */
#include "proto/files/formats.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct fl_file *file = fuzz_file(data, size);
    struct fl_stack image = {.role = FL_ROLE_DARK}, map = {.role = FL_ROLE_MAP, .bits = 6};
    struct fl_error error = {""};

    const int rc = READER(&image, file, &error);
    fuzz_check_verdict(rc, &error);
    require(rc < 0 || (image.frames > 0 && image.sums));
    /* No file makes us allocate more pixels than it could hold when deflated. */
    require(fl_shape_pixels(image.shape) <= 1032 * (size + 1));
    if (rc == 0)
        fuzz_check_verdict(fl_stack_check(&image, &error), &error);
    fuzz_check_verdict(READER(&map, file, &error), &error);

    fl_stack_free(&image);
    fl_stack_free(&map);
    return 0;
}

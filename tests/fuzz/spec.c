/* The options after a file's name, and the raw reader that they steer. */
#include "proto/files/formats.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint8_t pixels[240] = {1, 2, 3, 255};
    struct fl_file file = *fuzz_file(pixels, sizeof pixels);
    char path[40];
    snprintf(path, sizeof path, "/proc/self/fd/%d:", file.fd);
    char *text = fuzz_string(path, data, size);

    struct fl_stack stack = {.role = FL_ROLE_DARK};
    struct fl_error error = {""};
    int rc = fl_spec_parse(&file.spec, text, &error);
    if (rc == 0 && file.spec.raw)
        rc = fl_raw_read(&stack, &file, &error);
    fuzz_check_verdict(rc, &error);
    require(fl_shape_pixels(stack.shape) * stack.frames <= sizeof pixels);

    fl_stack_free(&stack);
    free(text);
    return 0;
}

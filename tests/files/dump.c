/* Shows the tests what proto/files reads, and lets them drive the writers.
 *
 *   files-dump dark|flat|gain|map SPEC...   a line of JSON, then the pixels
 *   files-dump tiff PATH WIDTH HEIGHT TYPE  writes the pixels on standard input
 *   files-dump png PATH WIDTH HEIGHT CHANNELS */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "proto/files/reference.h"
#include "proto/files/write.h"

static int dump_image(enum fl_image_role role, const char *const *specs, size_t count,
                      struct fl_error *error)
{
    struct fl_image image;
    const int rc = fl_image_read(&image, specs, count, role, (struct fl_invalid){0}, false, error);
    if (rc < 0)
        return rc;
    printf("{\"shape\": [%d, %d], \"frames\": %" PRId64 ", \"is_uint16\": %s}\n",
           image.shape.height, image.shape.width, image.frames, image.is_uint16 ? "true" : "false");
    fwrite(image.pixels, sizeof *image.pixels, fl_shape_pixels(image.shape), stdout);
    fl_image_free(&image);
    return 0;
}

static int dump_set(const char *const *specs, size_t count, struct fl_error *error)
{
    struct fl_pixel_set set;
    const int rc = fl_pixel_set_read(&set, specs, count, error);
    if (rc < 0)
        return rc;
    printf("{\"shape\": [%d, %d], \"rects\": [", set.shape.height, set.shape.width);
    for (size_t i = 0; i < set.rect_count; i++)
        printf("%s[%d, %d, %d, %d]", i ? ", " : "", set.rects[i].x, set.rects[i].y,
               set.rects[i].width, set.rects[i].height);
    printf("]}\n");
    if (set.image)
        fwrite(set.image, 1, fl_shape_pixels(set.shape), stdout);
    fl_pixel_set_free(&set);
    return 0;
}

static int write_input(char **argv, struct fl_error *error)
{
    static uint8_t pixels[1 << 20];
    int64_t width, height, channels;
    if (!fread(pixels, 1, sizeof pixels, stdin) || !fl_parse_integer(argv[3], &width) ||
        !fl_parse_integer(argv[4], &height))
        return fl_fail(error, -EINVAL, "expected a size and pixels");

    const struct fl_shape shape = {(int32_t)width, (int32_t)height};
    if (strcmp(argv[1], "png") == 0 && fl_parse_integer(argv[5], &channels))
        return fl_png_write(argv[2], shape, (int)channels, pixels, error);
    const int dtype = fl_choice_find(fl_dtype_names, argv[5]);
    return dtype < 0 ? fl_fail(error, -EINVAL, "unknown type")
                     : fl_tiff_write(argv[2], shape, dtype, pixels, error);
}

int main(int argc, char **argv)
{
    static const char *const roles[] = {[FL_ROLE_DARK] = "dark",
                                        [FL_ROLE_FLAT] = "flat",
                                        [FL_ROLE_GAIN] = "gain",
                                        [FL_ROLE_MAP] = "map",
                                        NULL};
    const int role = argc > 2 ? fl_choice_find(roles, argv[1]) : -1;
    if (role < 0 && argc != 6)
        return 2;

    const char *const *specs = (const char *const *)argv + 2;
    struct fl_error error;
    const int rc = role < 0              ? write_input(argv, &error)
                   : role == FL_ROLE_MAP ? dump_set(specs, argc - 2, &error)
                                         : dump_image(role, specs, argc - 2, &error);
    if (rc < 0)
        fprintf(stderr, "%s\n", error.text);
    return rc < 0;
}

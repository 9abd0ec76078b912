#include "proto/files/jungfrau.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/common.h"
#include "proto/files/formats.h"
#include "proto/files/recognise.h"

/** reference: files JUNGFRAU
 *
 * ```sh
 * fluorod-ctl load jungfrau-gain gainMaps_M117.bin gainMaps_M118.bin
 * fluorod-ctl load jungfrau-pedestal pedestal.res.h5
 * fluorod-ctl load jungfrau-gain gains.h5,channel=hg0,size=2048x2048
 * ```
 *
 * A file of pedestals or gains holds the images G0, G1 and G2. HG0 may follow, and then HG1 and
 * HG2. For a detector that runs in high gain, `channel=hg0` takes those that there are in place of
 * the first.
 *
 * | File | Holds |
 * |---|---|
 * | bare, as PSI's `gainMaps_*.bin` | one module: 3, 4 or 6 images of 1024 x 512 in float64 or float32 |
 * | HDF5, as SwissFEL has them | the dataset `/gains`, for pedestals too. A pixel that is not 0 in `/pixel_mask` is masked |
 * | any other [format](#formats) | a stack of 3, 4 or 6 images of any size |
 *
 * Several files are modules, which go one below the other, as they do within PSI's HDF5 files. For
 * a detector with several columns of modules, add its `size` in raw pixels to any of the files. The
 * modules then fill one column after the other, which is how slsDetectorPackage numbers them.
 */

enum {
    GAINS = 3,
    MODULE_WIDTH = 1024,
    MODULE_HEIGHT = 512,
};

/* The files so far, one below the other. */
struct column {
    struct fl_shape shape;
    float *layers[GAINS];
    struct fl_shape wanted; /* 0 x 0 for as it is */
};

static bool are_gains(uint64_t images)
{
    return images == 3 || images == 4 || images == 6;
}

/* Six images of float32 are as long as three of float64. But two values of G0 in float32, read as
 * one float64, are far beyond any gain or pedestal. */
static bool looks_like_float32(const struct fl_file *file)
{
    int known = 0, huge = 0;
    for (uint64_t y = 0; y < MODULE_HEIGHT; y++) {
        double row[MODULE_WIDTH / 2];
        if (fl_file_read(file, y * sizeof row, row, sizeof row, NULL) < 0)
            return false;
        for (size_t x = 0; x < FL_COUNT(row); x++) {
            known += isnormal(row[x]);
            huge += isnormal(row[x]) && fabs(row[x]) > UINT16_MAX;
        }
    }
    return 2 * huge > known;
}

static int describe_bare(struct fl_file *file, struct fl_error *error)
{
    const size_t widest = looks_like_float32(file) ? sizeof(float) : sizeof(double);
    for (size_t bytes = widest; bytes >= sizeof(float); bytes /= 2) {
        const uint64_t image_bytes = (uint64_t)MODULE_WIDTH * MODULE_HEIGHT * bytes;
        if (file->bytes % image_bytes == 0 && are_gains(file->bytes / image_bytes)) {
            file->spec.raw = true;
            file->spec.size = (struct fl_shape){MODULE_WIDTH, MODULE_HEIGHT};
            file->spec.type = (struct fl_sample_type){'f', (int)bytes};
            return 0;
        }
    }
    return fl_fail(error, -EINVAL,
                   "its %" PRIu64 " bytes are not 3, 4 or 6 images of one module in %s, and "
                   "it is not TIFF, .npy, .npz or HDF5. Is it truncated?",
                   file->bytes, widest == sizeof(float) ? "float32" : "float64");
}

/* Returns the number of images, with their shape; and leaves `file` described. */
static int count_images(struct fl_file *file, struct fl_shape *shape, struct fl_error *error)
{
    struct fl_stack stack = {.role = FL_ROLE_PLAIN};
    int rc = fl_stack_read_file(&stack, file, error);
    if (rc == FL_NO_IMAGE && (rc = describe_bare(file, error)) == 0)
        rc = fl_stack_read_file(&stack, file, error);
    if (rc == 0 && !are_gains(stack.frames))
        rc = fl_fail(error, -EINVAL,
                     "it has %" PRId64
                     " image(s), expected G0, G1 and G2, and perhaps the high gains",
                     stack.frames);
    *shape = stack.shape;
    const int count = (int)stack.frames;
    fl_stack_free(&stack);
    return rc < 0 ? rc : count;
}

static int read_layer(float *values, struct fl_shape shape, struct fl_file file, int index,
                      struct fl_error *error)
{
    struct fl_stack stack = {.role = FL_ROLE_PLAIN};
    snprintf(file.spec.channel, sizeof file.spec.channel, "%d", index);
    int rc = fl_stack_read_file(&stack, &file, error);
    if (rc > 0 || (rc == 0 && (stack.frames != 1 || !fl_shape_equal(stack.shape, shape))))
        rc = fl_fail(error, -EINVAL, "expected the gains along one axis");
    for (size_t i = 0; rc == 0 && i < fl_shape_pixels(shape); i++)
        values[i] = stack.absences[i] ? NAN : (float)stack.sums[i];
    fl_stack_free(&stack);
    return rc;
}

/* Of the last file, which has this shape. */
static int apply_mask(struct column *column, struct fl_shape shape, struct fl_file file,
                      struct fl_error *error)
{
    struct fl_stack stack = {.role = FL_ROLE_MAP};
    snprintf(file.spec.dataset, sizeof file.spec.dataset, "/pixel_mask");
    file.spec.bits = UINT32_MAX;
    int rc = fl_stack_read_file(&stack, &file, error);
    if (rc == 0 && (!stack.marks || !fl_shape_equal(stack.shape, shape)))
        rc = fl_fail(error, -EINVAL, "/pixel_mask is " FL_SHAPE_FORMAT ", but /gains is %d x %d",
                     FL_SHAPE_ARGS(stack.shape), FL_SHAPE_ARGS(shape));
    const size_t start = fl_shape_pixels(column->shape) - fl_shape_pixels(shape);
    for (size_t i = 0; rc == 0 && i < fl_shape_pixels(shape); i++)
        for (int gain = 0; stack.marks[i] && gain < GAINS; gain++)
            column->layers[gain][start + i] = NAN;
    fl_stack_free(&stack);
    return rc;
}

static int extend(struct column *column, struct fl_shape shape, struct fl_error *error)
{
    if (column->shape.width && column->shape.width != shape.width)
        return fl_fail(error, -EINVAL, "it is %d pixels wide, but the files before it are %d",
                       shape.width, column->shape.width);
    column->shape = (struct fl_shape){shape.width, column->shape.height + shape.height};
    if (fl_shape_pixels(column->shape) > (size_t)FL_MAX_SIDE * FL_MAX_SIDE)
        return fl_fail(error, -EFBIG, "with the files before it, it is larger than any frame");
    for (int gain = 0; gain < GAINS; gain++) {
        float *layer =
            reallocarray(column->layers[gain], fl_shape_pixels(column->shape), sizeof *layer);
        if (!layer)
            return fl_fail(error, -ENOMEM, "no memory for the modules");
        column->layers[gain] = layer;
    }
    return 0;
}

static int add_file(struct column *column, struct fl_file *file, struct fl_error *error)
{
    struct fl_spec *spec = &file->spec;
    const bool high = strcasecmp(spec->channel, "hg0") == 0;
    if (*spec->channel && !high)
        return fl_fail(error, -EINVAL, "channel is '%s', expected hg0", spec->channel);
    *spec->channel = '\0';
    if (spec->size.width && !spec->raw) {
        column->wanted = spec->size;
        spec->size = (struct fl_shape){0};
    }
    if (!spec->raw && !*spec->dataset && fl_hdf5_holds(file, "/gains"))
        snprintf(spec->dataset, sizeof spec->dataset, "/gains");

    struct fl_shape shape;
    const int images = count_images(file, &shape, error);
    FL_TRY(images);
    if (high && images == GAINS)
        return fl_fail(error, -EINVAL, "it has three images, and so no HG0");

    const size_t start = fl_shape_pixels(column->shape);
    FL_TRY(extend(column, shape, error));
    for (int gain = 0; gain < GAINS; gain++)
        FL_TRY(read_layer(column->layers[gain] + start, shape, *file,
                          high && GAINS + gain < images ? GAINS + gain : gain, error));
    const bool has_mask = *spec->dataset && fl_hdf5_holds(file, "/pixel_mask");
    return has_mask ? apply_mask(column, shape, *file, error) : 0;
}

/* Cuts the column into those of the wanted shape. */
static int lay_out(struct fl_image *image, const struct column *column, struct fl_error *error)
{
    const struct fl_shape shape = column->wanted.width ? column->wanted : column->shape;
    const int width = column->shape.width;
    const size_t pixels = fl_shape_pixels(shape);
    FL_TRY(fl_check_sides(shape.width, shape.height, error));
    if (shape.width % width || pixels != fl_shape_pixels(column->shape))
        return fl_fail(error, -EINVAL,
                       "size is " FL_SHAPE_FORMAT ", which modules of %d x %d in all cannot fill",
                       FL_SHAPE_ARGS(shape), FL_SHAPE_ARGS(column->shape));

    if (!(image->pixels = malloc(GAINS * pixels * sizeof *image->pixels)))
        return fl_fail(error, -ENOMEM, "no memory for the modules");
    for (int gain = 0; gain < GAINS; gain++)
        for (size_t row = 0; row < (size_t)column->shape.height; row++)
            memcpy(image->pixels + gain * pixels + row % shape.height * shape.width +
                       row / shape.height * width,
                   column->layers[gain] + row * width, width * sizeof *image->pixels);
    image->shape = shape;
    image->frames = 1;
    return 0;
}

int fl_jungfrau_read(struct fl_image *image, const char *const *specs, size_t spec_count,
                     struct fl_error *error)
{
    struct column column = {0};
    int rc = spec_count ? 0 : fl_fail(error, -EINVAL, "no file is named");
    for (size_t i = 0; rc == 0 && i < spec_count; i++) {
        struct fl_error cause;
        struct fl_file file;
        if ((rc = fl_file_open(&file, specs[i], &cause)) == 0)
            rc = add_file(&column, &file, &cause);
        if (rc == 0 && i + 1 == spec_count)
            rc = lay_out(image, &column, &cause);
        if (rc < 0)
            fl_error_name_file(error, specs[i], &cause);
        image->forced |= file.spec.force;
        fl_file_close(&file);
    }
    for (int gain = 0; gain < GAINS; gain++)
        free(column.layers[gain]);
    return rc;
}

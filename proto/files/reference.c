/* Tells the formats apart, and turns what they read into references. */
#include "proto/files/reference.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "proto/files/formats.h"

struct format {
    const char *magic;
    size_t magic_bytes;
    int (*read)(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error);
    bool has_datasets;
    const char *name; /* of a format that is recognised only to say so */
};

#define MAGIC(text) text, sizeof(text) - 1

static const struct format raw = {.read = fl_raw_read};
static const struct format hdf5 = {MAGIC("\x89HDF\r\n\x1a\n"), fl_hdf5_read, true};
static const struct format formats[] = {
    {MAGIC("II*\0"), fl_tiff_read},
    {MAGIC("MM\0*"), fl_tiff_read},
    {MAGIC("II+\0"), fl_tiff_read},
    {MAGIC("MM\0+"), fl_tiff_read},
    {MAGIC("\x93NUMPY"), fl_npy_read},
    {MAGIC("PK\3\4"), fl_npz_read, true},
    {MAGIC("PK\5\6"), fl_npz_read, true},
    {MAGIC("\x00\x70\x44\x00"), fl_his_read},
    {MAGIC("\x89PNG"), .name = "a PNG image; save it as TIFF"},
    {MAGIC("\xff\xd8\xff"), .name = "a JPEG image; save it as TIFF"},
    {MAGIC("\x1f\x8b\x08"), .name = "compressed by gzip; unpack it first"},
    {MAGIC("\xd0\xcf\x11\xe0"), .name = "an Office document; save it as CSV"},
};

static bool has_magic(const struct fl_file *file, uint64_t offset, const struct format *format)
{
    char bytes[8];
    return fl_file_read(file, offset, bytes, format->magic_bytes, NULL) == 0 &&
           memcmp(bytes, format->magic, format->magic_bytes) == 0;
}

/* Returns NULL for anything that is no image. */
static const struct format *recognise(const struct fl_file *file)
{
    if (file->spec.raw)
        return &raw;
    for (size_t i = 0; i < FL_COUNT(formats); i++)
        if (has_magic(file, 0, &formats[i]))
            return &formats[i];
    /* HDF5 may start behind a user block, as in MATLAB's files. */
    for (uint64_t offset = 0; offset < file->bytes; offset = offset ? 2 * offset : 512)
        if (has_magic(file, offset, &hdf5))
            return &hdf5;
    return NULL;
}

static int unrecognised(const char *expected, struct fl_error *error)
{
    return fl_fail(error, -EINVAL,
                   "this is not %s. If it is raw pixels, add their form, as in "
                   "FILE,size=2048x2048,type=uint16",
                   expected);
}

/* Refuses options that would be ignored, since the user expects something of them. */
static int check_options(const struct fl_spec *spec, const struct format *format,
                         enum fl_image_role role, struct fl_error *error)
{
    if (format && !format->read)
        return fl_fail(error, -ENOTSUP, "this is %s", format->name);
    if (spec->dataset[0] && !(format && format->has_datasets))
        return fl_fail(error, -EINVAL, "only HDF5 and .npz files hold named arrays");
    if (role != FL_ROLE_MAP && (spec->invert || spec->force || spec->bits))
        return fl_fail(error, -EINVAL, "invert, force and bits are for defects and masks");
    if (format && (spec->first_index || spec->order))
        return fl_fail(error, -EINVAL, "base and order are for lists, and this is an image");
    if (!format && spec->bits)
        return fl_fail(error, -EINVAL, "bits is for images, and this is none");
    return 0;
}

static int check_size(const struct fl_spec *spec, struct fl_shape shape, struct fl_error *error)
{
    if (!spec->size.width || fl_shape_equal(shape, spec->size))
        return 0;
    return fl_fail(error, -EINVAL, "the file is " FL_SHAPE_FORMAT ", but size says %d x %d",
                   FL_SHAPE_ARGS(shape), FL_SHAPE_ARGS(spec->size));
}

static int read_image(struct fl_stack *stack, const struct fl_file *file,
                      const struct format *format, struct fl_error *error)
{
    stack->invert = file->spec.invert;
    stack->bits = file->spec.bits;
    const int rc = format->read(stack, file, error);
    return rc < 0 ? rc : check_size(&file->spec, stack->shape, error);
}

/* Names the file, by its end if it is so long that it would crowd out the cause. */
static void name_file(const char *spec, const struct fl_error *cause, struct fl_error *error)
{
    const size_t length = strlen(spec), cut = length - FL_MIN(length, 200);
    fl_error_set(error, "%s%s: %s", cut ? "..." : "", spec + cut, cause->text);
}

static int add_image(struct fl_stack *stack, const char *spec, struct fl_error *error)
{
    struct fl_file file;
    int rc = fl_file_open(&file, spec, error);
    if (rc == 0) {
        const struct format *format = recognise(&file);
        rc = format ? check_options(&file.spec, format, stack->role, error)
                    : unrecognised("TIFF, .npy, .npz, .his or HDF5", error);
        if (rc == 0)
            rc = read_image(stack, &file, format, error);
    }
    /* A mean would blur the zeros that mark defects. */
    if (rc == 0 && stack->role == FL_ROLE_GAIN && stack->is_uint16 && stack->frames > 1)
        rc = fl_fail(error, -EINVAL,
                     "a uint16 gain is a compressed one, and has one frame; are these flats?");
    fl_file_close(&file);
    return rc;
}

static int take_mean(struct fl_image *image, const struct fl_stack *stack, struct fl_error *error)
{
    if (!stack->sums)
        return fl_fail(error, -EINVAL, "no image is named");

    const size_t count = fl_shape_pixels(stack->shape);
    float *pixels = malloc(count * sizeof *pixels);
    if (!pixels)
        return fl_fail(error, -ENOMEM, "no memory for the mean image");
    for (size_t i = 0; i < count; i++)
        pixels[i] = (float)(stack->sums[i] / (double)stack->frames);
    *image = (struct fl_image){stack->shape, pixels, stack->frames, stack->is_uint16};
    return 0;
}

int fl_image_read(struct fl_image *image, const char *const *specs, size_t spec_count,
                  enum fl_image_role role, struct fl_error *error)
{
    *image = (struct fl_image){0};
    struct fl_stack stack = {.role = role};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < spec_count; i++) {
        struct fl_error cause;
        rc = add_image(&stack, specs[i], &cause);
        if (rc < 0)
            name_file(specs[i], &cause, error);
    }
    if (rc == 0)
        rc = take_mean(image, &stack, error);
    fl_stack_free(&stack);
    return rc;
}

void fl_image_free(struct fl_image *image)
{
    free(image->pixels);
    *image = (struct fl_image){0};
}

static int read_map(struct fl_pixel_set *set, const struct fl_file *file,
                    const struct format *format, struct fl_error *error)
{
    struct fl_stack stack = {.role = FL_ROLE_MAP};
    const int rc = read_image(&stack, file, format, error);
    *set = (struct fl_pixel_set){.shape = stack.shape, .image = stack.marks};
    return rc;
}

static int parse_list(struct fl_rects *rects, char *text, enum fl_axis_order order,
                      struct fl_error *error)
{
    char *start = text + strspn(text, " \t\r\n");
    if (*start != '<' && *start != '{' && !strstr(start, "\"Bad pixels\":"))
        return fl_list_read(rects, text, order, error);
    if (order)
        return fl_fail(error, -EINVAL, "order is for plain lists; JSON and XML have their own");
    return *start == '<' ? fl_bpm_read(rects, start, error)
                         : fl_areadetector_read(rects, text, error);
}

static int draw_list(struct fl_pixel_set *set, const struct fl_rects *rects,
                     const struct fl_spec *spec, struct fl_error *error)
{
    set->shape = rects->shape.width ? rects->shape : spec->size;
    int rc = check_size(spec, set->shape, error);
    if (rc < 0)
        return rc;

    const size_t count = fl_shape_pixels(set->shape);
    set->image = calloc(count, 1);
    if (!set->image)
        return fl_fail(error, -ENOMEM, "no memory for the map");
    rc = fl_rects_draw(rects, set->image, set->shape, error);
    for (size_t i = 0; spec->invert && i < count; i++)
        set->image[i] ^= 1;
    return rc;
}

static int read_list(struct fl_pixel_set *set, const struct fl_file *file, struct fl_error *error)
{
    const struct fl_spec *spec = &file->spec;
    char *text;
    int rc = fl_file_read_text(file, &text, error);
    if (rc == -EILSEQ)
        return fl_fail(error, rc,
                       "%s. For other text add its encoding, as in FILE,encoding=windows-1252, and "
                       "for raw pixels their form, as in FILE,size=2048x2048,type=uint8",
                       error->text);
    if (rc < 0)
        return rc;

    struct fl_rects rects = {.first_index = spec->first_index};
    rc = parse_list(&rects, text, spec->order, error);
    free(text);
    if (rc == 0 && (rects.shape.width || spec->size.width)) {
        rc = draw_list(set, &rects, spec, error);
        free(rects.items);
        return rc;
    }
    *set = (struct fl_pixel_set){.rects = rects.items, .rect_count = rects.count};
    if (rc == 0 && spec->invert)
        return fl_fail(error, -EINVAL, "to invert a list, give size=WIDTHxHEIGHT too");
    return rc;
}

static int check_polarity(const struct fl_pixel_set *set, const struct fl_spec *spec,
                          struct fl_error *error)
{
    const size_t count = fl_shape_pixels(set->shape);
    size_t marked = 0;
    for (size_t i = 0; i < count; i++)
        marked += set->image[i];
    if (2 * marked <= count)
        return 0;

    if (set->shape.width == 2 && set->shape.height > 2 && !spec->invert)
        return fl_fail(
            error, -EINVAL,
            "as a map, this array of two columns marks most pixels as bad. If it holds "
            "coordinates, save them as text; if its polarity is inverted, add ',invert'");
    return fl_fail(error, -EINVAL,
                   "the map marks %.1f %% of the pixels as bad, so its polarity may be inverted: "
                   "%s ',invert' behind the file's name, or add ',force' if that is meant",
                   100.0 * (double)marked / (double)count, spec->invert ? "remove" : "add");
}

static int read_set(struct fl_pixel_set *set, const char *spec, struct fl_error *error)
{
    struct fl_file file;
    int rc = fl_file_open(&file, spec, error);
    if (rc == 0) {
        const struct format *format = recognise(&file);
        rc = check_options(&file.spec, format, FL_ROLE_MAP, error);
        if (rc == 0)
            rc = format ? read_map(set, &file, format, error) : read_list(set, &file, error);
        if (rc == 0 && set->image && !file.spec.force)
            rc = check_polarity(set, &file.spec, error);
    }
    fl_file_close(&file);
    return rc;
}

/* Adds `part` to the union so far, which is an image and `rects`. May take the part's image. */
static int unite(struct fl_pixel_set *set, struct fl_rects *rects, struct fl_pixel_set *part,
                 struct fl_error *error)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < part->rect_count; i++)
        rc = fl_rects_append(rects, part->rects[i], error);

    if (part->image && !set->image) {
        *set = (struct fl_pixel_set){.shape = part->shape, .image = part->image};
        part->image = NULL;
    } else if (part->image) {
        if (!fl_shape_equal(part->shape, set->shape))
            return fl_fail(error, -EINVAL,
                           "the map is " FL_SHAPE_FORMAT ", but those before it are %d x %d",
                           FL_SHAPE_ARGS(part->shape), FL_SHAPE_ARGS(set->shape));
        for (size_t i = 0; i < fl_shape_pixels(set->shape); i++)
            set->image[i] |= part->image[i];
    }
    if (rc == 0 && set->image) {
        rc = fl_rects_draw(rects, set->image, set->shape, error);
        rects->count = 0;
    }
    return rc;
}

int fl_pixel_set_read_all(struct fl_pixel_set *set, const char *const *specs, size_t spec_count,
                          struct fl_error *error)
{
    *set = (struct fl_pixel_set){0};
    struct fl_rects rects = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < spec_count; i++) {
        struct fl_pixel_set part = {0};
        struct fl_error cause;
        rc = read_set(&part, specs[i], &cause);
        if (rc == 0)
            rc = unite(set, &rects, &part, &cause);
        if (rc < 0)
            name_file(specs[i], &cause, error);
        fl_pixel_set_free(&part);
    }
    if (set->image) {
        free(rects.items);
    } else {
        set->rects = rects.items;
        set->rect_count = rects.count;
    }
    if (rc < 0)
        fl_pixel_set_free(set);
    return rc;
}

int fl_pixel_set_read(struct fl_pixel_set *set, const char *spec, struct fl_error *error)
{
    return fl_pixel_set_read_all(set, &spec, 1, error);
}

void fl_pixel_set_free(struct fl_pixel_set *set)
{
    free(set->image);
    free(set->rects);
    *set = (struct fl_pixel_set){0};
}

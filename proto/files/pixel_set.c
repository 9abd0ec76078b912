/* Defects and masks: from maps, arrays of coordinates and lists. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/files/formats.h"
#include "proto/files/recognise.h"
#include "proto/files/words.h"

/** reference: files Defects and masks
 *
 * Defects and masks can be images or lists, and several files are combined. In an image, a pixel is
 * bad if it is NaN or not 0 in any frame. A map that marks more than half of the pixels is refused,
 * because it is probably inverted.
 *
 * | List | How it is read |
 * |---|---|
 * | An array of two columns | Each row is x and y. For the result of `numpy.argwhere`, give `order=yx`. An array of two rows, as from `numpy.nonzero`, always needs `order`. |
 * | A matrix as text | Each line is a row of pixels, with at least five cells of 0 or 1. It is read as an image. |
 * | areaDetector JSON | Each `"Pixel": [x, y]` in `"Bad pixels"` is a defect. `Set`, `Replace` and `Median` are ignored, because the `defect` stage repairs all defects in the same way. |
 * | `.bpm.xml` | `SizeX` and `SizeY` give the size. The entries of `BadPixels` and `UserDefinedBadPixels` have `X` and `Y`. Those of `BadRows` and `BadColumns` have a `Y` or an `X`, or a number as their text. |
 * | Text and CSV | See [below](#text-and-csv). |
 *
 * A list that states no size fits every frame that is large enough to hold its pixels. `load` warns
 * if the most recent frame would not fit the new list or image, because such frames are rejected
 * from then on.
 */

static int parse_text(struct fl_rects *rects, char *text, const struct fl_spec *spec,
                      struct fl_error *error)
{
    char *start = text + strspn(text, " \t\n");
    const bool is_plain = *start != '<' && *start != '{' && !strstr(start, "\"Bad pixels\":");
    if (is_plain)
        fl_words_simplify(text);
    const char *matrix = is_plain ? fl_matrix_find(text) : NULL;
    if (is_plain && !matrix)
        return fl_list_read(rects, text, spec, error);
    if (spec->order)
        return fl_fail(error, -EINVAL,
                       "order is for plain lists; JSON, XML and a matrix have their own");
    if (matrix)
        return fl_matrix_read(rects, matrix, error);
    return *start == '<' ? fl_bpm_read(rects, start, error)
                         : fl_areadetector_read(rects, text, error);
}

static int read_text(struct fl_rects *rects, const struct fl_file *file, struct fl_error *error)
{
    char *text;
    int rc = fl_file_read_text(file, &text, error);
    if (rc == -EILSEQ)
        return fl_fail(error, rc,
                       "%s. For other text add its encoding, as in FILE,encoding=windows-1252, and "
                       "for raw pixels their form, as in FILE,size=2048x2048,type=uint8. "
                       "fluorod-client load reads more formats of images",
                       error->text);
    if (rc < 0)
        return rc;
    rc = parse_text(rects, text, &file->spec, error);
    free(text);
    return rc;
}

/* An array of two columns, or of two rows as numpy.nonzero gives them. */
static int read_pairs(struct fl_rects *rects, const struct fl_stack *stack,
                      const struct fl_spec *spec, struct fl_error *error)
{
    const bool in_rows = stack->shape.width == 2;
    const size_t count = fl_shape_pixels(stack->shape) / 2;
    if (!in_rows && !spec->order)
        return fl_fail(error, -EINVAL,
                       "which of its two rows is x? Add ',order=xy' or ',order=yx' after the "
                       "file's name");

    for (size_t i = 0; i < count; i++) {
        struct fl_index_range pair[2];
        for (size_t axis = 0; axis < 2; axis++) {
            const size_t at = in_rows ? 2 * i + axis : axis * count + i;
            const double value = stack->sums[at];
            if (stack->absences[at] || value != floor(value) || fabs(value) > 1e15)
                return fl_fail(error, -EINVAL, "entry %zu: expected whole numbers as coordinates",
                               i + 1);
            pair[axis] = fl_span_at((int64_t)value);
        }
        const bool y_first = spec->order == FL_ORDER_YX;
        const int rc = fl_rects_add(rects, pair[y_first], pair[!y_first], error);
        if (rc < 0)
            return fl_fail(error, rc, "entry %zu: %s", i + 1, error->text);
    }
    return 0;
}

static int draw_list(struct fl_pixel_set *set, const struct fl_rects *rects,
                     const struct fl_spec *spec, struct fl_error *error)
{
    set->shape = rects->shape.width ? rects->shape : spec->size;
    int rc = fl_spec_check_size(spec, set->shape, error);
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

/* Takes over the entries, unless it draws them. */
static int take_list(struct fl_pixel_set *set, struct fl_rects *rects, const struct fl_spec *spec,
                     struct fl_error *error)
{
    if (rects->shape.width || spec->size.width)
        return draw_list(set, rects, spec, error);
    if (spec->invert)
        return fl_fail(error, -EINVAL, "to invert a list, give size=WIDTHxHEIGHT too");
    *set = (struct fl_pixel_set){.rects = rects->items, .rect_count = rects->count};
    rects->items = NULL;
    return 0;
}

static int read_file(struct fl_pixel_set *set, const struct fl_file *file, struct fl_error *error)
{
    struct fl_stack stack = {.role = FL_ROLE_MAP};
    struct fl_rects rects = {.first_index = file->spec.first_index};
    int rc = fl_stack_read_file(&stack, file, error);
    if (rc == 0 && stack.marks) {
        *set = (struct fl_pixel_set){.shape = stack.shape, .image = stack.marks};
        stack.marks = NULL;
    } else if (rc >= 0) {
        rc = rc == FL_NO_IMAGE ? read_text(&rects, file, error)
                               : read_pairs(&rects, &stack, &file->spec, error);
        if (rc == 0)
            rc = take_list(set, &rects, &file->spec, error);
    }
    free(rects.items);
    fl_stack_free(&stack);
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

    if (set->shape.width <= 4 && set->shape.height > 4 && !spec->invert)
        return fl_fail(error, -EINVAL,
                       "as a map, this array of %d column(s) marks most pixels as bad. If it holds "
                       "coordinates, keep only x and y, or save it as text with a header",
                       set->shape.width);
    return fl_fail(error, -EINVAL,
                   "the map marks %.1f %% of the pixels as bad, so its polarity may be inverted: "
                   "%s ',invert' after the file's name, or add ',force' if that is meant",
                   100.0 * (double)marked / (double)count, spec->invert ? "remove" : "add");
}

static int read_set(struct fl_pixel_set *set, const char *spec, struct fl_error *error)
{
    struct fl_file file;
    int rc = fl_file_open(&file, spec, error);
    if (rc == 0)
        rc = read_file(set, &file, error);
    if (rc == 0 && set->image && !file.spec.force)
        rc = check_polarity(set, &file.spec, error);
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

int fl_pixel_set_read(struct fl_pixel_set *set, const char *const *specs, size_t spec_count,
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
            fl_error_name_file(error, specs[i], &cause);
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

void fl_pixel_set_free(struct fl_pixel_set *set)
{
    free(set->image);
    free(set->rects);
    *set = (struct fl_pixel_set){0};
}

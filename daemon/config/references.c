#include "daemon/config/references.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "daemon/log.h"
#include "kernels/calibration/loaded.h"
#include "kernels/chain/expression.h"
#include "proto/files/reference.h"

/* A mean no longer tells the type of its frames, so all ones are those of any but a byte. Those
 * of 32 bits are never a count, and a stream may mark its gaps with them unasked. */
static bool is_marker(float value, const struct fl_markers *markers)
{
    for (int i = 0; i < markers->count; i++)
        if (value == (float)markers->values[i])
            return true;
    return value == (float)UINT32_MAX ||
           (markers->all_ones && (value == -1 || value == UINT16_MAX));
}

void fl_reference_drop_markers(struct fl_reference *reference, struct fl_markers markers)
{
    if (reference->kind != FL_DARK && reference->kind != FL_FLAT)
        return;
    for (size_t i = 0; i < fl_shape_pixels(reference->shape); i++)
        if (is_marker(reference->values[i], &markers))
            reference->values[i] = NAN;
    fl_reference_sum_up(reference);
}

int fl_reference_check_name(const char *name, struct fl_error *error)
{
    const int kind = fl_reference_kind_of(name, error);
    if (kind == FL_PLANE)
        FL_TRY(fl_expression_check_name(name + strlen(FL_PLANE_PREFIX), error));
    return kind;
}

bool fl_references_match(const struct fl_reference *a, const struct fl_reference *b)
{
    if (!a || !b)
        return a == b;
    if (!fl_shape_equal(a->shape, b->shape) || a->count != b->count)
        return false;
    const size_t pixels = fl_reference_pixels(a);
    /* Bit by bit, since a NaN is to match a NaN. */
    const void *ours = a->values, *theirs = b->values;
    if (ours)
        return memcmp(ours, theirs, pixels * sizeof *a->values) == 0;
    if (a->set)
        return memcmp(a->set, b->set, pixels) == 0;
    return !a->count || memcmp(a->rects, b->rects, a->count * sizeof *a->rects) == 0;
}

/* `image` is to be freed in any case. */
static int read_image(struct fl_reference **out, enum fl_reference_kind kind,
                      const struct fl_words *files, const struct fl_markers *markers,
                      struct fl_image *image, struct fl_error *error)
{
    static const enum fl_image_role roles[] = {[FL_DARK] = FL_ROLE_DARK,
                                               [FL_FLAT] = FL_ROLE_FLAT,
                                               [FL_GAIN] = FL_ROLE_GAIN,
                                               [FL_JUNGFRAU_PEDESTAL] = FL_ROLE_JUNGFRAU,
                                               [FL_JUNGFRAU_GAIN] = FL_ROLE_JUNGFRAU,
                                               [FL_PLANE] = FL_ROLE_PLAIN};
    const struct fl_invalid invalid = {markers->all_ones, markers->values, (size_t)markers->count};
    FL_TRY(fl_image_read(image, (const char *const *)files->each, files->count, roles[kind],
                         invalid, false, error));
    FL_TRY(fl_reference_from_pixels(out, kind, image->shape, FL_FLOAT32, image->pixels,
                                    kind == FL_GAIN && image->is_uint16, error));
    (*out)->frames = image->frames;
    return 0;
}

static int read_set(struct fl_reference **out, enum fl_reference_kind kind,
                    const struct fl_words *files, struct fl_error *error)
{
    struct fl_pixel_set set;
    int rc = fl_pixel_set_read(&set, (const char *const *)files->each, files->count, error);
    if (rc == 0 && set.image)
        rc = fl_reference_from_pixels(out, kind, set.shape, FL_UINT8, set.image, false, error);
    else if (rc == 0)
        rc = fl_reference_from_rects(out, kind, set.rects, set.rect_count, error);
    fl_pixel_set_free(&set);
    return rc;
}

/* `word` is NAME=FILE. */
static int read_plane(struct fl_calibration *calibration, char *word, struct fl_error *error)
{
    char name[80], *file = strchr(word, '=') + 1;
    snprintf(name, sizeof name, FL_PLANE_PREFIX "%.*s", (int)(file - 1 - word), word);
    FL_TRY(fl_reference_check_name(name, error));
    if (fl_calibration_find(calibration, name))
        return fl_fail(error, -EINVAL, "%s is given twice", name + strlen(FL_PLANE_PREFIX));

    struct fl_reference *plane = NULL;
    struct fl_image image;
    int rc = read_image(&plane, FL_PLANE, &(struct fl_words){1, &file}, &(struct fl_markers){0},
                        &image, error);
    if (rc == 0) {
        memcpy(plane->name, name, strlen(name) + 1);
        if ((rc = fl_calibration_put(calibration, plane, error)) < 0)
            fl_error_prefix(error, file);
    }
    fl_image_free(&image);
    fl_reference_release(plane);
    return rc;
}

static int read_all(struct fl_calibration *calibration, const struct fl_config *config,
                    struct fl_image images[FL_REFERENCE_KINDS], struct fl_error *error)
{
    for (size_t i = 0; i < config->references[FL_PLANE].count; i++) {
        const int rc = read_plane(calibration, config->references[FL_PLANE].each[i], error);
        if (rc < 0)
            return fl_fail_in(error, rc, "--plane");
    }
    for (int kind = 0; kind < FL_PLANE; kind++) {
        const struct fl_words *files = &config->references[kind];
        if (files->count == 0)
            continue;

        struct fl_reference *reference = NULL;
        int rc = fl_reference_is_set(kind)
                     ? read_set(&reference, kind, files, error)
                     : read_image(&reference, kind, files, &config->invalid, &images[kind], error);
        if (rc == 0 && (rc = fl_calibration_put(calibration, reference, error)) < 0)
            rc = fl_fail_in(error, rc, files->each[0]);
        fl_reference_release(reference);
        if (rc < 0)
            return fl_fail(error, rc, "--%s: %s", fl_reference_names[kind], error->text);
    }
    /* Last, since the defects and the mask say which pixels count. */
    for (int kind = FL_DARK; kind <= FL_FLAT; kind++)
        FL_TRY(
            fl_loaded_measure(calibration->references[kind],
                              (struct fl_patches){images[kind].patches, images[kind].patch_frames},
                              calibration, error));
    for (int kind = FL_FLAT; kind < FL_PLANE; kind++) {
        const struct fl_reference *reference = calibration->references[kind];
        const int rc = reference && !images[kind].forced
                           ? fl_loaded_check(reference, images[kind].highest, calibration,
                                             config->saturation, error)
                           : 0;
        if (rc < 0)
            return fl_fail(error, rc, "--%s: %s: %s", fl_reference_names[kind],
                           config->references[kind].each[0], error->text);
    }
    struct fl_error doubt;
    if (fl_calibration_responds(calibration, &doubt) < 0)
        fl_log(FL_LOG_WARNING, "%s", doubt.text);
    return 0;
}

int fl_references_read(struct fl_calibration *calibration, const struct fl_config *config,
                       struct fl_error *error)
{
    struct fl_image images[FL_REFERENCE_KINDS] = {0};
    const int rc = read_all(calibration, config, images, error);
    for (int kind = 0; kind < FL_REFERENCE_KINDS; kind++)
        fl_image_free(&images[kind]);
    return rc;
}

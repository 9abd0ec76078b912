/* The calibration of a part of the sensor. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "kernels/calibration/calibration.h"

static void crop_plane(void *to, const void *from, size_t pixel_bytes,
                       const struct fl_reference *whole, struct fl_rect part)
{
    char *out = to;
    for (int layer = 0; from && layer < fl_reference_layers(whole->kind); layer++) {
        for (int y = 0; y < part.height; y++, out += part.width * pixel_bytes) {
            const size_t row = (size_t)layer * whole->shape.height + part.y + y;
            memcpy(out, (const char *)from + (row * whole->shape.width + part.x) * pixel_bytes,
                   part.width * pixel_bytes);
        }
    }
}

/* Its figures stay those of the whole, so that a part is corrected as it is in a whole frame. */
static int crop_image(struct fl_reference **out, const struct fl_reference *whole,
                      struct fl_rect part, struct fl_error *error)
{
    FL_TRY(fl_reference_create(out, whole->kind, (struct fl_shape){part.width, part.height},
                               whole->variances || whole->found, error));
    struct fl_reference *reference = *out;
    crop_plane(reference->values, whole->values, sizeof(float), whole, part);
    crop_plane(reference->variances, whole->variances, sizeof(float), whole, part);
    crop_plane(reference->set, whole->set, 1, whole, part);
    crop_plane(reference->found, whole->found, 1, whole, part);
    fl_reference_sum_up(reference);

    memcpy(reference->name, whole->name, sizeof reference->name);
    reference->time_s = whole->time_s;
    reference->frames = whole->frames;
    reference->mean = whole->mean;
    reference->noise = whole->noise;
    reference->correlation = whole->correlation;
    return 0;
}

/* Narrows a span, whose length of 0 reaches to the edge. Returns false if nothing is left. */
static bool crop_span(int32_t *start, int32_t *length, int32_t from, int32_t size)
{
    const int32_t end = *length ? FL_MIN(*start + *length - from, size) : size;
    *start = FL_MAX(*start - from, 0);
    *length = end - *start;
    return *length > 0;
}

static int crop_list(struct fl_reference **out, const struct fl_reference *whole,
                     struct fl_rect part, struct fl_error *error)
{
    struct fl_rect *rects = malloc((whole->count + 1) * sizeof *rects);
    if (!rects)
        return fl_fail(error, -ENOMEM, "no memory for the %s", whole->name);
    size_t count = 0;
    for (size_t i = 0; i < whole->count; i++) {
        struct fl_rect *r = &rects[count];
        *r = whole->rects[i];
        count += crop_span(&r->x, &r->width, part.x, part.width) &&
                 crop_span(&r->y, &r->height, part.y, part.height);
    }
    const int rc = fl_reference_from_rects(out, whole->kind, rects, count, error);
    free(rects);
    return rc;
}

int fl_calibration_covers(const struct fl_calibration *calibration, struct fl_rect part,
                          struct fl_error *error)
{
    const struct fl_shape shape = fl_calibration_shape(calibration);
    if (!shape.width ||
        (part.x + part.width <= shape.width && part.y + part.height <= shape.height))
        return 0;
    return fl_fail(error, -EINVAL,
                   "the frame is " FL_SHAPE_FORMAT " from x %d, y %d, which reaches beyond the "
                   "calibration of %d x %d",
                   part.width, part.height, part.x, part.y, FL_SHAPE_ARGS(shape));
}

int fl_calibration_crop(struct fl_calibration *out, const struct fl_calibration *whole,
                        struct fl_rect part, struct fl_error *error)
{
    FL_TRY(fl_calibration_covers(whole, part, error));
    *out = *whole;
    memset(out->references, 0, sizeof out->references);
    int rc = 0;
    for (int slot = 0; rc == 0 && slot < FL_REFERENCE_SLOTS; slot++) {
        const struct fl_reference *reference = whole->references[slot];
        if (reference)
            rc = (reference->rects ? crop_list : crop_image)(&out->references[slot], reference,
                                                             part, error);
    }
    if (rc < 0)
        fl_calibration_release(out);
    return rc;
}

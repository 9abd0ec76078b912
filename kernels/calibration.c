#include "kernels/calibration.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/lanes.h"

const char *const fl_reference_names[] = {"dark", "flat", "gain", "defects", "mask", NULL};

static double pixel_at(enum fl_dtype dtype, const void *pixels, size_t index)
{
    union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        int16_t i16;
        int32_t i32;
        float f32;
    } pixel;

#define READ(member)                                                                          \
    (memcpy(&pixel, (const char *)pixels + index * sizeof pixel.member, sizeof pixel.member), \
     (double)pixel.member)
    switch (dtype) {
    case FL_UINT8:
        return READ(u8);
    case FL_UINT16:
        return READ(u16);
    case FL_UINT32:
        return READ(u32);
    case FL_INT16:
        return READ(i16);
    case FL_INT32:
        return READ(i32);
    default:
        return READ(f32);
    }
#undef READ
}

/* One allocation holds a reference and its data. */
static struct fl_reference *new_reference(enum fl_reference_kind kind, size_t data_bytes)
{
    struct fl_reference *reference = malloc(sizeof *reference + data_bytes);
    if (reference)
        *reference = (struct fl_reference){.holders = 1, .kind = kind, .frames = 1};
    return reference;
}

static void fill_values(struct fl_reference *reference, enum fl_dtype dtype, const void *pixels,
                        double scale)
{
    double sum = 0;
    size_t finite = 0;
    reference->values = (float *)(reference + 1);
    for (size_t i = 0; i < fl_shape_pixels(reference->shape); i++) {
        const double value = pixel_at(dtype, pixels, i) * scale;
        reference->values[i] = (float)value;
        if (isfinite(value)) {
            sum += value;
            finite++;
        }
    }
    reference->mean = finite ? sum / (double)finite : 0;
}

static void fill_set(struct fl_reference *reference, enum fl_dtype dtype, const void *pixels)
{
    reference->set = (uint8_t *)(reference + 1);
    for (size_t i = 0; i < fl_shape_pixels(reference->shape); i++) {
        reference->set[i] = pixel_at(dtype, pixels, i) != 0;
        reference->count += reference->set[i];
    }
}

int fl_reference_from_pixels(struct fl_reference **out, enum fl_reference_kind kind,
                             struct fl_shape shape, enum fl_dtype dtype, const void *pixels,
                             bool compressed, struct fl_error *error)
{
    const bool is_set = fl_reference_is_set(kind);
    *out = new_reference(kind, fl_shape_pixels(shape) * (is_set ? 1 : sizeof(float)));
    if (!*out)
        return fl_fail(error, -ENOMEM, "no memory for the %s", fl_reference_names[kind]);

    (*out)->shape = shape;
    if (is_set)
        fill_set(*out, dtype, pixels);
    else
        fill_values(*out, dtype, pixels, compressed ? 0x1p-14 : 1);
    return 0;
}

static bool span_is_valid(int32_t start, int32_t length)
{
    return start >= 0 && start < FL_MAX_SIDE && length >= 0 && length <= FL_MAX_SIDE - start;
}

int fl_reference_from_rects(struct fl_reference **out, enum fl_reference_kind kind,
                            const void *rects, size_t count, struct fl_error *error)
{
    struct fl_reference *reference = new_reference(kind, count * sizeof(struct fl_rect));
    if (!reference)
        return fl_fail(error, -ENOMEM, "no memory for the %s", fl_reference_names[kind]);
    reference->rects = (struct fl_rect *)(reference + 1);
    reference->count = count;
    if (count)
        memcpy(reference->rects, rects, count * sizeof(struct fl_rect));

    /* Overlapping rectangles could otherwise keep a thread drawing for hours. */
    int64_t area_left = INT64_C(4) * FL_MAX_SIDE * FL_MAX_SIDE;
    for (size_t i = 0; i < count; i++) {
        const struct fl_rect r = reference->rects[i];
        const bool valid = span_is_valid(r.x, r.width) && span_is_valid(r.y, r.height);
        area_left -= (int64_t)(r.width ? r.width : FL_MAX_SIDE) *
                     (r.height ? r.height : FL_MAX_SIDE) * valid;
        if (valid && area_left >= 0)
            continue;
        free(reference);
        return fl_fail(error, -EINVAL, "entry %zu of the list (x %d, y %d, %d x %d) %s", i + 1, r.x,
                       r.y, r.width, r.height,
                       valid ? "takes it past four times the largest frame" : "fits no frame");
    }
    *out = reference;
    return 0;
}

void fl_reference_release(struct fl_reference *reference)
{
    if (reference && atomic_fetch_sub(&reference->holders, 1) == 1)
        free(reference);
}

struct fl_calibration fl_calibration_share(const struct fl_calibration *calibration)
{
    for (int kind = 0; kind < FL_REFERENCE_KINDS; kind++)
        if (calibration->references[kind])
            calibration->references[kind]->holders++;
    return *calibration;
}

void fl_calibration_remove(struct fl_calibration *calibration, enum fl_reference_kind kind)
{
    fl_reference_release(calibration->references[kind]);
    calibration->references[kind] = NULL;
}

void fl_calibration_release(struct fl_calibration *calibration)
{
    for (int kind = 0; kind < FL_REFERENCE_KINDS; kind++)
        fl_calibration_remove(calibration, kind);
}

bool fl_calibration_equal(const struct fl_calibration *a, const struct fl_calibration *b)
{
    for (int kind = 0; kind < FL_REFERENCE_KINDS; kind++)
        if (a->references[kind] != b->references[kind])
            return false;
    return true;
}

struct fl_shape fl_calibration_shape(const struct fl_calibration *calibration)
{
    for (int kind = 0; kind < FL_REFERENCE_KINDS; kind++)
        if (calibration->references[kind] && !calibration->references[kind]->rects)
            return calibration->references[kind]->shape;
    return (struct fl_shape){0};
}

/* `subject` says what has the shape. */
static int reference_fits(const struct fl_reference *reference, struct fl_shape shape,
                          const char *subject, struct fl_error *error)
{
    const char *name = fl_reference_names[reference->kind];
    if (!reference->rects && !fl_shape_equal(reference->shape, shape))
        return fl_fail(error, -EINVAL,
                       "the %s is " FL_SHAPE_FORMAT ", but the %s is " FL_SHAPE_FORMAT, subject,
                       FL_SHAPE_ARGS(shape), name, FL_SHAPE_ARGS(reference->shape));

    for (size_t i = 0; reference->rects && i < reference->count; i++) {
        const struct fl_rect r = reference->rects[i];
        const int x = r.x + (r.width ? r.width - 1 : 0), y = r.y + (r.height ? r.height - 1 : 0);
        if (x >= shape.width || y >= shape.height)
            return fl_fail(error, -EINVAL,
                           "the %s is " FL_SHAPE_FORMAT ", but the %s list has x %d, y %d", subject,
                           FL_SHAPE_ARGS(shape), name, x, y);
    }
    return 0;
}

static int all_fit(const struct fl_calibration *calibration, struct fl_shape shape,
                   const char *subject, struct fl_error *error)
{
    int rc = 0;
    for (int kind = 0; rc == 0 && kind < FL_REFERENCE_KINDS; kind++)
        if (calibration->references[kind])
            rc = reference_fits(calibration->references[kind], shape, subject, error);
    return rc;
}

int fl_calibration_fits(const struct fl_calibration *calibration, struct fl_shape frame,
                        struct fl_error *error)
{
    return all_fit(calibration, frame, "frame", error);
}

int fl_calibration_put(struct fl_calibration *calibration, struct fl_reference *reference,
                       struct fl_error *error)
{
    const bool is_response = reference->kind == FL_FLAT || reference->kind == FL_GAIN;
    struct fl_calibration next = fl_calibration_share(calibration);
    fl_calibration_remove(&next, is_response ? FL_FLAT : reference->kind);
    fl_calibration_remove(&next, is_response ? FL_GAIN : reference->kind);

    int rc = 0;
    const struct fl_shape shape = fl_calibration_shape(&next);
    if (!reference->rects)
        rc = all_fit(&next, reference->shape, fl_reference_names[reference->kind], error);
    else if (shape.width)
        rc = reference_fits(reference, shape, "calibration", error);
    if (rc < 0) {
        fl_calibration_release(&next);
        return rc;
    }

    reference->holders++;
    next.references[reference->kind] = reference;
    fl_calibration_release(calibration);
    *calibration = next;
    return 0;
}

double fl_calibration_response(const struct fl_calibration *calibration, size_t pixel)
{
    struct fl_reference *const *references = calibration->references;
    if (references[FL_GAIN])
        return references[FL_GAIN]->values[pixel];
    if (!references[FL_FLAT])
        return 1;
    const double dark = references[FL_DARK] ? references[FL_DARK]->values[pixel] : 0;
    return references[FL_FLAT]->values[pixel] - dark;
}

static void draw(const struct fl_reference *reference, struct fl_shape frame, uint8_t *marks,
                 uint8_t mark)
{
    if (!reference)
        return;
    for (size_t i = 0; reference->set && i < fl_shape_pixels(frame); i++)
        marks[i] = reference->set[i] ? mark : marks[i];
    for (size_t i = 0; reference->rects && i < reference->count; i++) {
        const struct fl_rect r = reference->rects[i];
        for (int y = r.y; y < (r.height ? r.y + r.height : frame.height); y++)
            memset(marks + (size_t)y * frame.width + r.x, mark,
                   r.width ? r.width : frame.width - r.x);
    }
}

int fl_calibration_mark(const struct fl_calibration *calibration, struct fl_shape frame,
                        uint8_t *marks)
{
    const struct fl_reference *dark = calibration->references[FL_DARK];
    const size_t pixels = fl_shape_pixels(frame);
    for (size_t i = 0; i < pixels; i++) {
        const double response = fl_calibration_response(calibration, i);
        const bool sound =
            response > 0 && isfinite(response) && (!dark || isfinite(dark->values[i]));
        marks[i] = sound ? 0 : FL_MARK_DEFECT;
    }
    draw(calibration->references[FL_DEFECTS], frame, marks, FL_MARK_DEFECT);
    /* Last, because where there is no pixel there is nothing to repair. */
    draw(calibration->references[FL_MASK], frame, marks, FL_MARK_MASKED);

    int found = 0;
    for (size_t i = 0; i < pixels; i++)
        found |= marks[i];
    return found;
}

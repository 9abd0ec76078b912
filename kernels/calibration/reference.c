#include "kernels/calibration/reference.h"

#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "base/fnv.h"
#include "base/text.h"

const char *const fl_reference_names[] = {
    "dark", "flat", "gain", "defects", "mask", "jungfrau-pedestal", "jungfrau-gain", "plane", NULL};

int fl_reference_kind_of(const char *name, struct fl_error *error)
{
    if (strncmp(name, FL_PLANE_PREFIX, strlen(FL_PLANE_PREFIX)) == 0) {
        const char *own = name + strlen(FL_PLANE_PREFIX);
        if (*own && !own[fl_identifier_length(own)] && strlen(own) <= FL_MAX_PLANE_NAME)
            return FL_PLANE;
        return fl_fail(error, -EINVAL,
                       "the plane's name is '%.40s', expected up to %d letters, digits or '_', "
                       "and no digit first",
                       own, FL_MAX_PLANE_NAME);
    }
    const int kind = fl_choice_find(fl_reference_names, name);
    if (kind >= 0 && kind != FL_PLANE)
        return kind;
    return fl_fail(error, -EINVAL,
                   "the reference is '%.40s', expected dark, flat, gain, defects, mask, "
                   "jungfrau-pedestal, jungfrau-gain or plane:NAME",
                   name);
}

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
    if (!reference)
        return NULL;
    *reference =
        (struct fl_reference){.holders = 1, .kind = kind, .time_s = time(NULL), .frames = 1};
    snprintf(reference->name, sizeof reference->name, "%s", fl_reference_names[kind]);
    return reference;
}

int fl_reference_create(struct fl_reference **out, enum fl_reference_kind kind,
                        struct fl_shape shape, bool two_planes, struct fl_error *error)
{
    const bool is_set = fl_reference_is_set(kind);
    const size_t pixels = fl_shape_pixels(shape) * fl_reference_layers(kind);
    const size_t bytes = pixels * (is_set ? 1 : sizeof(float)) * (1 + two_planes);
    struct fl_reference *reference = *out = new_reference(kind, bytes);
    if (!reference)
        return fl_fail(error, -ENOMEM, "no memory for the %s", fl_reference_names[kind]);

    reference->shape = shape;
    if (is_set) {
        reference->set = memset(reference + 1, 0, bytes);
        reference->found = two_planes ? reference->set + pixels : NULL;
    } else {
        reference->values = (float *)(reference + 1);
        reference->variances = two_planes ? reference->values + pixels : NULL;
    }
    return 0;
}

/* FNV-1a by words, with the high bits folded down, since a float's low ones are often 0. */
static void digest(struct fl_reference *reference, const void *data, size_t bytes)
{
    uint64_t hash = FL_FNV_START + reference->kind;
    for (size_t done = 0; done < bytes; done += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)data + done, FL_MIN(sizeof word, bytes - done));
        hash = fl_fnv_step(hash, word);
        hash ^= hash >> 32;
    }
    reference->digest = hash;
}

void fl_reference_sum_up(struct fl_reference *reference)
{
    const size_t pixels = fl_reference_pixels(reference);
    digest(reference, reference + 1, pixels * (reference->set ? 1 : sizeof(float)));

    double sum = 0;
    size_t finite = 0;
    for (size_t i = 0; i < pixels; i++) {
        if (reference->set) {
            reference->count += reference->set[i];
        } else if (isfinite(reference->values[i])) {
            sum += reference->values[i];
            finite++;
        }
    }
    reference->mean = finite ? sum / (double)finite : 0;
}

int fl_reference_from_pixels(struct fl_reference **out, enum fl_reference_kind kind,
                             struct fl_shape shape, enum fl_dtype dtype, const void *pixels,
                             bool compressed, struct fl_error *error)
{
    const int rc = fl_reference_create(out, kind, shape, false, error);
    if (rc < 0)
        return rc;

    struct fl_reference *reference = *out;
    for (size_t i = 0; i < fl_reference_pixels(reference); i++) {
        const double value = pixel_at(dtype, pixels, i);
        if (reference->set)
            reference->set[i] = value != 0;
        else
            reference->values[i] = (float)(compressed ? value * 0x1p-14 : value);
    }
    fl_reference_sum_up(reference);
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
    digest(reference, rects, count * sizeof(struct fl_rect));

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

void fl_reference_draw(const struct fl_reference *reference, struct fl_shape frame, uint8_t *marks,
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

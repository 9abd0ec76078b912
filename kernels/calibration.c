#include "kernels/calibration.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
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
        *reference =
            (struct fl_reference){.holders = 1, .kind = kind, .time_s = time(NULL), .frames = 1};
    return reference;
}

int fl_reference_create(struct fl_reference **out, enum fl_reference_kind kind,
                        struct fl_shape shape, bool with_variances, struct fl_error *error)
{
    const bool is_set = fl_reference_is_set(kind);
    const size_t pixels = fl_shape_pixels(shape);
    struct fl_reference *reference = *out =
        new_reference(kind, is_set ? pixels : pixels * sizeof(float) * (1 + with_variances));
    if (!reference)
        return fl_fail(error, -ENOMEM, "no memory for the %s", fl_reference_names[kind]);

    reference->shape = shape;
    if (is_set)
        reference->set = (uint8_t *)(reference + 1);
    else
        reference->values = (float *)(reference + 1);
    if (!is_set && with_variances)
        reference->variances = reference->values + pixels;
    return 0;
}

void fl_reference_sum_up(struct fl_reference *reference)
{
    double sum = 0;
    size_t finite = 0;
    for (size_t i = 0; i < fl_shape_pixels(reference->shape); i++) {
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
    for (size_t i = 0; i < fl_shape_pixels(shape); i++) {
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
    for (int slot = 0; slot < FL_REFERENCE_SLOTS; slot++)
        if (calibration->references[slot])
            calibration->references[slot]->holders++;
    return *calibration;
}

void fl_calibration_remove(struct fl_calibration *calibration, enum fl_reference_kind kind)
{
    for (int slot = 0; slot < FL_REFERENCE_SLOTS; slot++) {
        if (slot == (int)kind || (kind == FL_FLAT && slot >= FL_REFERENCE_KINDS)) {
            fl_reference_release(calibration->references[slot]);
            calibration->references[slot] = NULL;
        }
    }
}

void fl_calibration_release(struct fl_calibration *calibration)
{
    for (int kind = 0; kind < FL_REFERENCE_KINDS; kind++)
        fl_calibration_remove(calibration, kind);
}

bool fl_calibration_equal(const struct fl_calibration *a, const struct fl_calibration *b)
{
    for (int slot = 0; slot < FL_REFERENCE_SLOTS; slot++)
        if (a->references[slot] != b->references[slot])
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

static const char *noun_of(const struct fl_reference *reference)
{
    if (reference->kind == FL_DEFECTS)
        return reference->rects ? "list of defects" : "map of defects";
    return reference->rects ? "mask list" : fl_reference_names[reference->kind];
}

/* `subject` says what has the shape. */
static int reference_fits(const struct fl_reference *reference, struct fl_shape shape,
                          const char *subject, struct fl_error *error)
{
    const char *name = noun_of(reference);
    if (!reference->rects && !fl_shape_equal(reference->shape, shape))
        return fl_fail(error, -EINVAL,
                       "the %s is " FL_SHAPE_FORMAT ", but the %s is " FL_SHAPE_FORMAT, subject,
                       FL_SHAPE_ARGS(shape), name, FL_SHAPE_ARGS(reference->shape));

    for (size_t i = 0; reference->rects && i < reference->count; i++) {
        const struct fl_rect r = reference->rects[i];
        const int x = r.x + (r.width ? r.width - 1 : 0), y = r.y + (r.height ? r.height - 1 : 0);
        if (x >= shape.width || y >= shape.height)
            return fl_fail(error, -EINVAL,
                           "the %s is " FL_SHAPE_FORMAT ", but the %s has x %d, y %d", subject,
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
        rc = all_fit(&next, reference->shape, noun_of(reference), error);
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

int fl_calibration_flat_count(const struct fl_calibration *calibration)
{
    int count = 0;
    while (fl_calibration_flat(calibration, count))
        count++;
    return count;
}

/* Between two levels so close, noise would make many a pixel seem to fall with the dose. */
static bool are_one_level(const struct fl_calibration *calibration, const struct fl_reference *a,
                          const struct fl_reference *b)
{
    const struct fl_reference *dark = calibration->references[FL_DARK];
    return fabs(a->mean - b->mean) <= 0.1 * fabs(a->mean - (dark ? dark->mean : 0));
}

static int add_flat(struct fl_calibration *calibration, struct fl_reference *flat,
                    struct fl_error *error)
{
    const int rc = all_fit(calibration, flat->shape, "new flat", error);
    if (rc < 0)
        return rc;

    struct fl_reference *flats[FL_MAX_FLATS + 1], *other;
    int count = 0;
    for (int rank = 0; (other = fl_calibration_flat(calibration, rank)); rank++)
        if (!are_one_level(calibration, flat, other))
            flats[count++] = other;
    if (count == FL_MAX_FLATS)
        return fl_fail(error, -ERANGE, "there are %d flats already, which is the most", count);

    int at = count++;
    for (; at > 0 && flats[at - 1]->mean < flat->mean; at--)
        flats[at] = flats[at - 1];
    flats[at] = flat;
    for (int rank = 0; rank < count; rank++)
        flats[rank]->holders++;
    fl_calibration_remove(calibration, FL_FLAT);
    for (int rank = 0; rank < count; rank++)
        calibration->references[fl_flat_slot(rank)] = flats[rank];
    return 0;
}

/* A variance is known to a share of itself, so each level's slope counts alike. */
bool fl_calibration_noise(const struct fl_calibration *calibration, struct fl_noise_model *model)
{
    const struct fl_reference *dark = calibration->references[FL_DARK], *flat;
    if (!dark || !dark->variances)
        return false;

    double slopes = 0;
    int count = 0;
    for (int rank = 0; (flat = fl_calibration_flat(calibration, rank)); rank++) {
        const double signal = flat->noise.level - dark->noise.level;
        if (flat->variances && signal > 0) {
            slopes += (flat->noise.variance - dark->noise.variance) / signal;
            count++;
        }
    }
    if (!(slopes > 0 && isfinite(slopes)))
        return false;
    *model = (struct fl_noise_model){slopes / count, sqrt(dark->noise.variance)};
    return true;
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

/* Half the pixels of an unlit flat lie below the dark. Those outside a round field are fewer. */
int fl_calibration_responds(const struct fl_calibration *calibration, struct fl_error *error)
{
    const size_t pixels = fl_shape_pixels(fl_calibration_shape(calibration));
    size_t numb = 0;
    for (size_t i = 0; i < pixels; i++)
        numb += fl_calibration_response(calibration, i) <= 0;
    if (5 * numb <= 2 * pixels)
        return 0;
    return fl_fail(error, -EDOM, "%.0f %% of the pixels count as defects, since their %s",
                   100.0 * (double)numb / (double)pixels,
                   calibration->references[FL_GAIN]
                       ? "gain is not positive"
                       : "flat is not above their dark; is the flat unlit, or are they swapped?");
}

bool fl_calibration_curve(const struct fl_calibration *calibration, size_t pixel,
                          float knots[FL_MAX_FLATS])
{
    const struct fl_reference *dark = calibration->references[FL_DARK];
    const int count = fl_calibration_flat_count(calibration);
    for (int knot = 0; knot < count; knot++) {
        knots[knot] = fl_calibration_flat(calibration, count - 1 - knot)->values[pixel] -
                      (dark ? dark->values[pixel] : 0);
        if (!(knots[knot] > (knot ? knots[knot - 1] : 0) && isfinite(knots[knot])))
            return false;
    }
    return true;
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

static int join_lists(struct fl_reference **out, const struct fl_reference *a,
                      const struct fl_reference *b, struct fl_error *error)
{
    struct fl_rect *rects = malloc((a->count + b->count + 1) * sizeof *rects);
    if (!rects)
        return fl_fail(error, -ENOMEM, "no memory for the %s", noun_of(a));
    memcpy(rects, a->rects, a->count * sizeof *rects);
    memcpy(rects + a->count, b->rects, b->count * sizeof *rects);
    const int rc = fl_reference_from_rects(out, a->kind, rects, a->count + b->count, error);
    free(rects);
    return rc;
}

static int unite(struct fl_reference **out, const struct fl_reference *old,
                 const struct fl_reference *fresh, struct fl_error *error)
{
    if (old->rects && fresh->rects)
        return join_lists(out, old, fresh, error);

    const struct fl_shape shape = (fresh->rects ? old : fresh)->shape;
    int rc = fresh->rects ? reference_fits(fresh, shape, "calibration", error)
                          : reference_fits(old, shape, "addition", error);
    if (rc == 0)
        rc = fl_reference_create(out, fresh->kind, shape, false, error);
    if (rc < 0)
        return rc;
    memset((*out)->set, 0, fl_shape_pixels(shape));
    draw(old, shape, (*out)->set, 1);
    draw(fresh, shape, (*out)->set, 1);
    fl_reference_sum_up(*out);
    return 0;
}

int fl_calibration_add(struct fl_calibration *calibration, struct fl_reference *reference,
                       struct fl_error *error)
{
    const struct fl_reference *old = calibration->references[reference->kind];
    if (old && reference->kind == FL_FLAT)
        return add_flat(calibration, reference, error);
    if (!old || !fl_reference_is_set(reference->kind))
        return fl_calibration_put(calibration, reference, error);

    struct fl_reference *both = NULL;
    int rc = unite(&both, old, reference, error);
    if (rc == 0)
        rc = fl_calibration_put(calibration, both, error);
    fl_reference_release(both);
    return rc;
}

void fl_calibration_mark_listed(const struct fl_calibration *calibration, struct fl_shape frame,
                                uint8_t *marks)
{
    memset(marks, 0, fl_shape_pixels(frame));
    draw(calibration->references[FL_DEFECTS], frame, marks, FL_MARK_DEFECT);
    /* Last, because where there is no pixel there is nothing to repair. */
    draw(calibration->references[FL_MASK], frame, marks, FL_MARK_MASKED);
}

int fl_calibration_mark(const struct fl_calibration *calibration, struct fl_shape frame,
                        uint8_t *marks)
{
    const struct fl_reference *dark = calibration->references[FL_DARK];
    const int flats = fl_calibration_flat_count(calibration);
    fl_calibration_mark_listed(calibration, frame, marks);

    int found = 0;
    float knots[FL_MAX_FLATS];
    for (size_t i = 0; i < fl_shape_pixels(frame); i++) {
        const double response = fl_calibration_response(calibration, i);
        const bool sound = response > 0 && isfinite(response) &&
                           (!dark || isfinite(dark->values[i])) &&
                           (flats < 2 || fl_calibration_curve(calibration, i, knots));
        if (!sound && !marks[i])
            marks[i] = FL_MARK_DEFECT;
        found |= marks[i];
    }
    return found;
}

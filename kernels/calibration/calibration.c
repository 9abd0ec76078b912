#include "kernels/calibration/calibration.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"

struct fl_calibration fl_calibration_share(const struct fl_calibration *calibration)
{
    for (int slot = 0; slot < FL_REFERENCE_SLOTS; slot++)
        if (calibration->references[slot])
            calibration->references[slot]->holders++;
    return *calibration;
}

static void clear(struct fl_calibration *calibration, int slot)
{
    fl_reference_release(calibration->references[slot]);
    calibration->references[slot] = NULL;
}

void fl_calibration_remove(struct fl_calibration *calibration, enum fl_reference_kind kind)
{
    for (int slot = 0; slot < FL_REFERENCE_SLOTS; slot++)
        if (calibration->references[slot] && calibration->references[slot]->kind == kind)
            clear(calibration, slot);
}

void fl_calibration_remove_named(struct fl_calibration *calibration, const char *name)
{
    for (int slot; (slot = fl_calibration_slot(calibration, name)) >= 0;)
        clear(calibration, slot);
}

int fl_calibration_slot(const struct fl_calibration *calibration, const char *name)
{
    for (int slot = 0; slot < FL_REFERENCE_SLOTS; slot++)
        if (calibration->references[slot] && strcmp(calibration->references[slot]->name, name) == 0)
            return slot;
    return -1;
}

void fl_calibration_release(struct fl_calibration *calibration)
{
    for (int slot = 0; slot < FL_REFERENCE_SLOTS; slot++)
        clear(calibration, slot);
    calibration->lag = (struct fl_lag){0};
}

bool fl_lag_is_valid(const struct fl_lag *lag)
{
    bool valid = true;
    for (int i = 0; i < lag->terms; i++)
        valid &= lag->rates[i] >= FL_LEAST_LAG_RATE && lag->rates[i] <= FL_MOST_LAG_RATE &&
                 lag->shares[i] >= 0 && lag->shares[i] <= 1;
    return valid;
}

bool fl_calibration_equal(const struct fl_calibration *a, const struct fl_calibration *b)
{
    for (int slot = 0; slot < FL_REFERENCE_SLOTS; slot++)
        if (a->references[slot] != b->references[slot])
            return false;
    for (int i = 0; i < a->lag.terms; i++)
        if (a->lag.rates[i] != b->lag.rates[i] || a->lag.shares[i] != b->lag.shares[i])
            return false;
    return a->lag.terms == b->lag.terms;
}

struct fl_shape fl_calibration_shape(const struct fl_calibration *calibration)
{
    for (int slot = 0; slot < FL_NAMED_SLOTS; slot++)
        if (calibration->references[slot] && !calibration->references[slot]->rects)
            return calibration->references[slot]->shape;
    return (struct fl_shape){0};
}

size_t fl_calibration_bytes(const struct fl_calibration *calibration)
{
    size_t bytes = 0;
    for (int slot = 0; slot < FL_REFERENCE_SLOTS; slot++)
        if (calibration->references[slot])
            bytes += fl_reference_bytes(calibration->references[slot]);
    return bytes;
}

static const char *noun_of(const struct fl_reference *reference)
{
    if (reference->kind == FL_DEFECTS)
        return reference->rects ? "list of defects" : "map of defects";
    return reference->rects ? "mask list" : reference->name;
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
    for (int slot = 0; rc == 0 && slot < FL_NAMED_SLOTS; slot++)
        if (calibration->references[slot])
            rc = reference_fits(calibration->references[slot], shape, subject, error);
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
    fl_calibration_remove_named(&next, reference->name);
    if (is_response)
        fl_calibration_remove(&next, reference->kind == FL_FLAT ? FL_GAIN : FL_FLAT);
    int slot = reference->kind;
    while (slot < FL_NAMED_SLOTS && next.references[slot])
        slot++;

    int rc = 0;
    const struct fl_shape shape = fl_calibration_shape(&next);
    if (slot == FL_NAMED_SLOTS)
        rc = fl_fail(error, -ERANGE, "there are %d planes already, which is the most",
                     FL_MAX_PLANES);
    else if (!reference->rects)
        rc = all_fit(&next, reference->shape, noun_of(reference), error);
    else if (shape.width)
        rc = reference_fits(reference, shape, "calibration", error);
    if (rc < 0) {
        fl_calibration_release(&next);
        return rc;
    }

    reference->holders++;
    next.references[slot] = reference;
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
        rc = fl_reference_create(out, fresh->kind, shape, old->found != NULL, error);
    if (rc < 0)
        return rc;
    fl_reference_draw(old, shape, (*out)->set, 1);
    fl_reference_draw(fresh, shape, (*out)->set, 1);
    if (old->found) {
        memcpy((*out)->found, old->found, fl_shape_pixels(shape));
        fl_reference_draw(fresh, shape, (*out)->found, 0);
    }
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

/** reference: calibration Masks and markers
 *
 * The mask holds what is not part of the image, such as module gaps and pixels outside the
 * field. `fluorod-ctl load mask` sets it, or with `--add` extends it.
 *
 * A detector may also give a marker value to pixels that have no data in one frame, as after a
 * lost packet. The daemon's `--invalid N` names such a marker and may be repeated; `--invalid
 * ones` stands for all bits set. Markers are compared with the raw pixel, before it is converted
 * to float. The [streams of known detectors](dialects.md) bring their own.
 *
 * These pixels are never interpolated and repair no defect. They stay out of the calibration's
 * figures, the flat's mean and all statistics. [Pixels without
 * data](stages.md#pixels-without-data) says what they become in a result.
 *
 * `calibrate` averages each pixel over the frames in which it was no marker, NaN or infinity. A
 * pixel that never had data is NaN in the reference, and is a defect in frames where it has
 * data. The top value of a 32-bit type, or of a type whose saturation level is lower, is an
 * overflow: it counts as saturated and is not averaged.
 *
 * In a loaded dark or flat, a pixel whose mean is a marker has no data, and `ones` stands there
 * for 65535 and -1. A pixel of 4294967295 has no data even without a flag.
 */

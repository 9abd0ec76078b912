/* One image or list that a chain corrects with, on the host. */
#ifndef FL_KERNELS_CALIBRATION_REFERENCE_H
#define FL_KERNELS_CALIBRATION_REFERENCE_H

#include "base/dtype.h"
#include "base/error.h"
#include "base/geometry.h"
#include "kernels/calibration/spectrum.h"

enum fl_reference_kind {
    FL_DARK,
    FL_FLAT, /* as acquired: with its dark in it */
    FL_GAIN, /* factors, in place of a flat */
    FL_DEFECTS,
    FL_MASK,
    FL_JUNGFRAU_PEDESTAL,
    FL_JUNGFRAU_GAIN, /* counts per keV */
    FL_PLANE,         /* of the user's own meaning; there may be several */
    FL_REFERENCE_KINDS,
};

enum {
    FL_JUNGFRAU_GAINS = 3,
    FL_MAX_PLANE_NAME = 24,
};

/* A plane's name as a reference is this and the name by which a chain knows it. */
#define FL_PLANE_PREFIX "plane:"

extern const char *const fl_reference_names[FL_REFERENCE_KINDS + 1];

static inline bool fl_reference_is_set(enum fl_reference_kind kind)
{
    return kind == FL_DEFECTS || kind == FL_MASK;
}

/* How many images it has, one after the other. */
static inline int fl_reference_layers(enum fl_reference_kind kind)
{
    return kind == FL_JUNGFRAU_PEDESTAL || kind == FL_JUNGFRAU_GAIN ? FL_JUNGFRAU_GAINS : 1;
}

/* Returns the kind of reference that has this name, such as "dark" or "plane:scatter"; or -EINVAL.
 */
int fl_reference_kind_of(const char *name, struct fl_error *error);

/* Immutable and counted, so that any thread may hold one. It has `values`, `set` or `rects`. */
struct fl_reference {
    _Atomic int holders;
    uint64_t digest; /* of its kind and pixels, so that one loaded again changes nothing */
    enum fl_reference_kind kind;
    char name[32];         /* its kind's; whoever makes a plane completes it */
    struct fl_shape shape; /* 0 x 0 for a list, which fits any frame that holds its pixels */
    int64_t time_s;        /* since 1970: when it was measured or loaded */

    float *values;  /* without padding; may be NaN or infinite, which marks a defect */
    int64_t frames; /* that were averaged */
    double mean;    /* of the finite values */

    /* Only of one from two frames or more: see fl_reference_has_noise(). */
    float *variances; /* of each pixel, from frame to frame; only if taken from the stream */
    struct fl_noise_point {
        double level, variance; /* of the ordinary pixels, without the beam's flicker */
    } noise;
    struct fl_correlation correlation; /* of that noise */

    uint8_t *set;   /* 1 for a defect or masked pixel */
    uint8_t *found; /* optional: 1 for those that a search found, and the next may take back */
    struct fl_rect *rects; /* a width or height of 0 reaches to the edge */
    size_t count;          /* of pixels in the set, or of rectangles */
};

/* In all its layers. */
static inline size_t fl_reference_pixels(const struct fl_reference *reference)
{
    return fl_shape_pixels(reference->shape) * fl_reference_layers(reference->kind);
}

static inline bool fl_reference_has_noise(const struct fl_reference *reference)
{
    return reference && (reference->variances || fl_correlation_is_known(&reference->correlation));
}

static inline size_t fl_reference_bytes(const struct fl_reference *reference)
{
    const size_t planes = reference->variances || reference->found ? 2 : 1;
    return reference->rects
               ? reference->count * sizeof *reference->rects
               : fl_reference_pixels(reference) * planes * (reference->set ? 1 : sizeof(float));
}

/* An image for the caller to fill before sharing it, and then to give its `digest` and its `mean`
 * or `count` with fl_reference_sum_up(). Its second plane is `variances`, or for a set, which
 * starts empty, `found`. */
int fl_reference_create(struct fl_reference **out, enum fl_reference_kind kind,
                        struct fl_shape shape, bool two_planes, struct fl_error *error);
void fl_reference_sum_up(struct fl_reference *reference);

/* Copies `pixels`, which need not be aligned. `compressed` gain has 14 fraction bits. */
int fl_reference_from_pixels(struct fl_reference **out, enum fl_reference_kind kind,
                             struct fl_shape shape, enum fl_dtype dtype, const void *pixels,
                             bool compressed, struct fl_error *error);
int fl_reference_from_rects(struct fl_reference **out, enum fl_reference_kind kind,
                            const void *rects, size_t count, struct fl_error *error);
void fl_reference_release(struct fl_reference *reference);

/* Writes `mark` where a set or list has a pixel. `reference` may be NULL, and else must fit. */
void fl_reference_draw(const struct fl_reference *reference, struct fl_shape frame, uint8_t *marks,
                       uint8_t mark);

#endif

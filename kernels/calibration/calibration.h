/* The references that a chain corrects with, on the host. */
#ifndef FL_KERNELS_CALIBRATION_CALIBRATION_H
#define FL_KERNELS_CALIBRATION_CALIBRATION_H

#include "kernels/calibration/reference.h"

enum {
    FL_MAX_LAG_TERMS = 4,
    FL_MAX_FLATS = 8,
    FL_MAX_PLANES = 8,
    FL_NAMED_SLOTS = FL_PLANE + FL_MAX_PLANES, /* whose references all differ in name */
    FL_REFERENCE_SLOTS = FL_NAMED_SLOTS + FL_MAX_FLATS - 1,
};

/* Each term adds share * exp(-rate * k) of a frame's light to that frame and the k-th after it. */
struct fl_lag {
    int terms; /* 0 if they were not measured */
    double rates[FL_MAX_LAG_TERMS], shares[FL_MAX_LAG_TERMS];
};

#define FL_LEAST_LAG_RATE 1e-6
#define FL_MOST_LAG_RATE 100

bool fl_lag_is_valid(const struct fl_lag *lag);

/* References that fit each other. Each may be NULL. Each kind has the slot of its number, and the
 * planes have those from FL_PLANE on, in no order. FL_FLAT is the brightest flat, and the others
 * come last, each dimmer than the one before. */
struct fl_calibration {
    struct fl_reference *references[FL_REFERENCE_SLOTS];
    struct fl_lag lag;
};

struct fl_calibration fl_calibration_share(const struct fl_calibration *calibration);
void fl_calibration_release(struct fl_calibration *calibration);
bool fl_calibration_equal(const struct fl_calibration *a, const struct fl_calibration *b);

/* Takes a hold on `reference` in place of its like; a flat and a gain replace each other.
 * Returns -EINVAL, and changes nothing, if it does not fit the rest; or -ERANGE for a plane too
 * many. */
int fl_calibration_put(struct fl_calibration *calibration, struct fl_reference *reference,
                       struct fl_error *error);
/* The same, but defects or a mask are united with their like, and a flat replaces only one within
 * a tenth of its own signal. Also returns -ERANGE if there are too many flats. */
int fl_calibration_add(struct fl_calibration *calibration, struct fl_reference *reference,
                       struct fl_error *error);
/* These two remove all of a kind, and all of a name. */
void fl_calibration_remove(struct fl_calibration *calibration, enum fl_reference_kind kind);
void fl_calibration_remove_named(struct fl_calibration *calibration, const char *name);

/* Returns the first slot whose reference has this name, or -1. */
int fl_calibration_slot(const struct fl_calibration *calibration, const char *name);

static inline struct fl_reference *fl_calibration_find(const struct fl_calibration *calibration,
                                                       const char *name)
{
    const int slot = fl_calibration_slot(calibration, name);
    return slot < 0 ? NULL : calibration->references[slot];
}

static inline int fl_flat_slot(int rank)
{
    return rank ? FL_NAMED_SLOTS + rank - 1 : FL_FLAT;
}

/* The flat of this rank, from 0 for the brightest; NULL past the last. */
static inline struct fl_reference *fl_calibration_flat(const struct fl_calibration *calibration,
                                                       int rank)
{
    return rank < FL_MAX_FLATS ? calibration->references[fl_flat_slot(rank)] : NULL;
}

int fl_calibration_flat_count(const struct fl_calibration *calibration);

/* In counts: variance = gain * signal + read_noise^2. */
struct fl_noise_model {
    double gain, read_noise;
    struct fl_correlation quantum, electronic; /* of the two terms; the first may be unknown */
};

/* Returns false unless a dark and a flat were measured and show noise that grows with the signal.
 * Looks at no pixel. */
bool fl_calibration_noise(const struct fl_calibration *calibration, struct fl_noise_model *model);

/* 0 x 0 if no reference states one. */
struct fl_shape fl_calibration_shape(const struct fl_calibration *calibration);

/* Returns 0 if frames of this shape can be corrected, else -EINVAL. */
int fl_calibration_fits(const struct fl_calibration *calibration, struct fl_shape frame,
                        struct fl_error *error);

/* The same for frames that are this part of its area. */
int fl_calibration_covers(const struct fl_calibration *calibration, struct fl_rect part,
                          struct fl_error *error);
/* Makes the calibration for those. After a failure there is nothing to release. */
int fl_calibration_crop(struct fl_calibration *out, const struct fl_calibration *whole,
                        struct fl_rect part, struct fl_error *error);

/* What its references take on the host. */
size_t fl_calibration_bytes(const struct fl_calibration *calibration);

/* A pixel's flat - dark, or its factor in a gain map; 1 without either. */
double fl_calibration_response(const struct fl_calibration *calibration, size_t pixel);

/* Returns -EDOM and a warning if over two pixels in five show no response. */
int fl_calibration_responds(const struct fl_calibration *calibration, struct fl_error *error);

/* Gives a pixel's flat - dark for each flat, dimmest first. Returns false unless they rise. */
bool fl_calibration_curve(const struct fl_calibration *calibration, size_t pixel,
                          float knots[FL_MAX_FLATS]);

/* Fills `marks`, a byte a pixel without padding, with FL_MARK_DEFECT and FL_MARK_MASKED.
 * Returns the marks that occur. */
int fl_calibration_mark(const struct fl_calibration *calibration, struct fl_shape frame,
                        uint8_t *marks);
/* The same for the pixels that the defects and the mask name, whatever their response. */
void fl_calibration_mark_listed(const struct fl_calibration *calibration, struct fl_shape frame,
                                uint8_t *marks);

#endif

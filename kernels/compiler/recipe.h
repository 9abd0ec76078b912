/* What a program is compiled from. */
#ifndef FL_KERNELS_COMPILER_RECIPE_H
#define FL_KERNELS_COMPILER_RECIPE_H

#include "kernels/calibration/calibration.h"
#include "kernels/chain/chain.h"
#include "kernels/ops/job.h"

/* The raw values by which a detector says that it has no data for a pixel. */
struct fl_markers {
    bool all_ones; /* which is -1 in a signed type, and in float32 */
    int count;
    double values[FL_MAX_MARKERS];
};

/* Adds a number, or "ones". Returns 0 or -EINVAL. */
int fl_markers_add(struct fl_markers *markers, const char *text, struct fl_error *error);
bool fl_markers_equal(const struct fl_markers *a, const struct fl_markers *b);

static inline bool fl_markers_are_none(const struct fl_markers *markers)
{
    return !markers->all_ones && !markers->count;
}

/* As a picture's type: the one that loses nothing of what the chain makes of the frame. */
#define FL_DTYPE_AUTO FL_DTYPE_COUNT
/* The same, but with int32 in place of float32. */
#define FL_DTYPE_AUTO_INTEGER (FL_DTYPE_COUNT + 1)

/* Those of the pixel types, and "auto". */
extern const char *const fl_output_type_names[];

enum {
    FL_MAX_PICTURES = 1 + FL_MAX_OUTLETS
};

/* An image that is wanted beside the result. */
struct fl_outlet {
    char name[32]; /* of the link after which it is taken; empty for the chain's end */
    enum fl_dtype dtype;
};

/* Everything but the frames that decides the results. */
struct fl_recipe {
    struct fl_chain chain;
    struct fl_calibration calibration;
    /* For frames that are a part of the sensor: what `calibration` is cut from, and where. */
    const struct fl_calibration *whole;
    struct {
        int32_t x, y;
    } origin;
    enum fl_dtype output_type;
    int32_t pedestal;
    double saturation; /* above 0; or 0 for the input type's largest value */
    struct fl_markers invalid;
    bool has_gain_bits; /* the frames say that they are a JUNGFRAU's */
    int outlet_count;
    struct fl_outlet outlets[FL_MAX_OUTLETS];
    /* An image that is made only if the chain has its link, in `output_type`. */
    struct {
        char name[32];   /* empty for none */
        int picture;     /* 0 if the chain lacks it */
        bool has_outlet; /* of its own, which is the last */
    } recorded_tap;
    bool keeps_stages; /* for a snapshot: see fl_program.kept */
    bool interpreted;  /* it runs too seldom for a kernel of its own to be compiled */
    bool unfused;      /* each op gets a pass of its own, which must give the same bits */
};

/* Returns the number of the picture that has this image, which is added if need be; or -EINVAL if
 * there are too many. */
int fl_recipe_add_outlet(struct fl_recipe *recipe, const char *name, enum fl_dtype dtype,
                         struct fl_error *error);

/* After the chain or the name of the recorded tap has changed. */
void fl_recipe_place_recorded_tap(struct fl_recipe *recipe);

/* Returns 0, or -EINVAL if the chain lacks a link that an outlet names. */
int fl_recipe_check(const struct fl_recipe *recipe, struct fl_error *error);

/* Returns 0, or -EINVAL if the chain names a plane that the calibration lacks. For a chain that is
 * new: a running one outlives its planes as it does its dark. */
int fl_recipe_check_planes(const struct fl_recipe *recipe, struct fl_error *error);

#endif

/* Reads calibration references from the files that people have.
 *
 * A file is named by a spec: PATH, with an optional dataset and options after it. Errors name
 * the file and the cause. Any thread, but one at a time. */
#ifndef FL_PROTO_FILES_REFERENCE_H
#define FL_PROTO_FILES_REFERENCE_H

#include "base/error.h"
#include "base/geometry.h"

/* What the file is wanted for: it picks the frames of a file that holds darks and flats. */
enum fl_image_role {
    FL_ROLE_DARK,
    FL_ROLE_FLAT,
    FL_ROLE_GAIN,
    FL_ROLE_MAP,      /* defects or a mask: what fl_pixel_set_read() asks for */
    FL_ROLE_PLAIN,    /* whatever it holds, as it is */
    FL_ROLE_JUNGFRAU, /* pedestals or gains: `pixels` then has G0, G1 and G2, one after the other */
};

static inline bool fl_role_is_exposure(enum fl_image_role role)
{
    return role == FL_ROLE_DARK || role == FL_ROLE_FLAT;
}

/* The values by which a detector says that it has no data for a pixel. */
struct fl_invalid {
    bool all_ones; /* which is -1 in a signed type, and in a float */
    const double *values;
    size_t count;
};

/* Each pixel's mean over the frames in which it has data. */
struct fl_image {
    struct fl_shape shape;
    float *pixels; /* from malloc, row after row; NaN where no frame has data */
    int64_t frames;
    bool is_uint16; /* in every file, which makes a gain map a compressed one */
    /* Of a flat of several frames, and else NULL: each pixel's highest value, which shows clipping
     * that the mean hides. It follows `pixels` in their allocation. */
    float *highest;
    /* Of a dark or flat of several frames, and else NULL and 0: see base/patches.h. They come last
     * in that allocation. */
    float *patches;
    int patch_frames;
    bool forced; /* by the caller or a spec: it is to be taken even if it looks wrong */
};

/* Returns 0, or a negative errno and leaves `image` empty. `invalid` is for darks and flats. */
int fl_image_read(struct fl_image *image, const char *const *specs, size_t spec_count,
                  enum fl_image_role role, struct fl_invalid invalid, bool force,
                  struct fl_error *error);
void fl_image_free(struct fl_image *image);

/* A set of pixels, as defects and masks are given: an image, or a list that states no size. */
struct fl_pixel_set {
    struct fl_shape shape; /* 0 x 0 for a list */
    uint8_t *image;        /* from malloc: 1 in the set, 0 outside; NULL for a list */
    /* From malloc. A width or height of 0 reaches to the frame's edge. */
    struct fl_rect *rects;
    size_t rect_count;
};

/* Reads the union of the files. It is an image if any of them states a size, and a list may have no
 * entries. Returns 0, or a negative errno and leaves `set` empty. */
int fl_pixel_set_read(struct fl_pixel_set *set, const char *const *specs, size_t spec_count,
                      struct fl_error *error);
void fl_pixel_set_free(struct fl_pixel_set *set);

#endif

/* The job that filters a frame over time and space in the spectra of its blocks: what it is given.
 * kernels/ops/spectral_strip.h has the work.
 *
 * Block (column, row) has its middle at the corner of pixel (8 column, 8 row). Its spectrum has 128
 * complex bins: 8 frequencies across, and 8 down that go with them either way. */
#ifndef FL_KERNELS_OPS_SPECTRAL_H
#define FL_KERNELS_OPS_SPECTRAL_H

#include "kernels/ops/noise.h"
#include "kernels/ops/spectral_parts.h"

enum {
    FL_BLOCK_ITEMS = FL_BLOCK_SIDE,
    FL_MAX_STRIP_BLOCKS = 16, /* a multiple of every back end's */
    FL_LAPPED_BINS = FL_BLOCK_SIDE / 2,

    /* Bin (row, column) has the frequencies column + 1/2 and row + 1/2, or from row 8 on 7.5 - row.
     * Its index is row * FL_SPECTRAL_BIN_PITCH + column: an odd pitch suits the GPU's banks. */
    FL_SPECTRAL_BIN_PITCH = FL_LAPPED_BINS + 1,
    FL_SPECTRAL_BINS = FL_BLOCK_SIDE * FL_SPECTRAL_BIN_PITCH,
    FL_SPECTRAL_RAYS = FL_BLOCK_ITEMS,
    FL_SPECTRAL_RAY_BINS = 14, /* at most */
    FL_SPECTRAL_MAX_TERMS = 256,

    /* The noise of the first 8 rows of bins, which the others share, and then that of a pixel. */
    FL_SPECTRAL_PIXEL_NOISE = FL_LAPPED_BINS * FL_LAPPED_BINS,
    FL_SPECTRAL_NOISES,

    /* What a block remembers: a word for each ray, one for its youth, one for the factor less 1 by
     * which its noise exceeds the model's, and one for each bin. */
    FL_SPECTRAL_YOUTH = FL_SPECTRAL_RAYS,
    FL_SPECTRAL_EXCESS,
    FL_SPECTRAL_FIRST_BIN,
    FL_SPECTRAL_WORDS = FL_SPECTRAL_FIRST_BIN + FL_BLOCK_SIDE * FL_LAPPED_BINS,
};

struct __attribute__((aligned(8))) fl_spectral_term {
    int32_t index;
    float weight;
};

/* A line in the image is a ray through the middle of the spectrum. */
struct fl_spectral_tables {
    /* Weighted sums: of bins for each ray, and of rays for each bin. */
    struct fl_spectral_term of_rays[FL_SPECTRAL_RAYS][FL_SPECTRAL_RAY_BINS];
    struct fl_spectral_term of_bins[FL_SPECTRAL_MAX_TERMS];
    uint16_t first_terms[FL_SPECTRAL_BINS + 1];
    float frequencies[FL_SPECTRAL_BINS]; /* in cycles a block */
    float weights[FL_BLOCK_SIDE];        /* the window's squares */
    /* Zeros, to stand for the memory of a strip that has no past. */
    float blank[(FL_SPECTRAL_WORDS + 2) * FL_MAX_STRIP_BLOCKS];
};

/* Its extent is FL_BLOCK_STEP down for each row of blocks. */
struct fl_spectral_args {
    struct fl_flow_frame frame;
    const struct fl_spectral_conditions *conditions;
    const float *plane; /* NaN for a void */
    struct fl_shape shape;
    /* Where these are in the state, in floats: the plane of the average, which is NaN where there
     * is none; what the blocks remember; and this frame's shifts, one for each 8 x 8 pixels. */
    size_t average, memory, shifts;
    const struct fl_noise *noise;
    const struct fl_spectral_tables *tables;
    float strength; /* a factor on the noise's variance */
    bool adapts;    /* a block that keeps changing may raise its own variance */
    float *parts;
};

#define FL_SPECTRAL_BLOCKS(side) (FL_DIVIDE_UP(side, FL_BLOCK_STEP) + 1)
#define FL_SPECTRAL_COLUMNS(width) FL_ROUND_UP(FL_SPECTRAL_BLOCKS(width), FL_MAX_STRIP_BLOCKS)

#endif

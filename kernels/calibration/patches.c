#include "kernels/calibration/patches.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/** reference: calibration The noise's spectrum
 *
 * A scintillator spreads each quantum's light over several pixels, so neighbours share their
 * quantum noise, while the electronics add noise of their own, often by rows. The
 * [denoising stages](stages.md#the-noise-model) need to know both. They are measured in every dark
 * and flat of two frames or more, whether `calibrate` takes it or it is loaded from a stack.
 *
 * The spectrum is kept as its Fourier transform: the correlation between pixels that lie 0 to 7
 * columns and rows apart. Pixels farther apart are taken to share as much as those at 7. The
 * dark's is the electronic part, and what a flat adds to it, for each count of signal, the quantum
 * part. Several flats count alike.
 *
 * - It is measured in the first 16 frames, in 16 patches of 64 x 64 pixels that are spread over
 *   the frame. A frame of up to 256 x 256 pixels is used whole.
 * - Each pixel's mean is taken out, and so is each frame's change of level and of brightness.
 * - Left out are masked pixels, listed defects, pixels that lack data in a frame, and those with
 *   over 20 times the usual variance, as after a cosmic ray.
 * - The rest must be 256 pixels, and 16,384 when multiplied by one less than the number of frames.
 *   Otherwise the stages estimate the spectrum from each frame.
 *
 * A loaded stack must hold frames as the detector gave them. Means of frames have less noise, and
 * the stages would then take noise for detail; average such files into one before you load them.
 */
enum {
    FEWEST_PIXELS = 256,
    FEWEST_SAMPLES = 16384,
    REACH = FL_NOISE_DISTANCES - 1,
    SPAN = 2 * FL_NOISE_DISTANCES, /* from -REACH to REACH, and one more to fill a vector */
};

struct work {
    struct fl_patches patches;
    int width, height, pixels; /* of the patches' image */
    double count, level;       /* of the pixels that are used */
    bool used[FL_PATCHES_SIDE * FL_PATCHES_SIDE];
    double means[FL_PATCHES_SIDE * FL_PATCHES_SIDE], variances[FL_PATCHES_SIDE * FL_PATCHES_SIDE];
    float plane[FL_PATCHES_SIDE * FL_PATCHES_SIDE]; /* 0 where a pixel is not used */
    float padded[FL_PATCH_SIDE + REACH][FL_PATCH_SIDE + SPAN];
};

static const float *frame_of(const struct work *work, int frame)
{
    return work->patches.pixels + (size_t)frame * work->pixels;
}

static void choose_pixels(struct work *work, const struct fl_reference *reference,
                          const uint8_t *left_out)
{
    const struct fl_shape shape = reference->shape;
    const int frames = work->patches.frames;
    for (int i = 0; i < work->pixels; i++) {
        const size_t pixel =
            (size_t)FL_PATCHES_TO_FRAME(i / work->width, shape.height) * shape.width +
            FL_PATCHES_TO_FRAME(i % work->width, shape.width);
        for (int frame = 0; frame < frames; frame++)
            work->means[i] += frame_of(work, frame)[i];
        work->means[i] /= frames;
        work->used[i] =
            !left_out[pixel] && isfinite(reference->values[pixel]) && fabs(work->means[i]) < 1e15;
    }
}

static void count_pixels(struct work *work)
{
    double sum = 0;
    work->count = 0;
    for (int i = 0; i < work->pixels; i++) {
        work->count += work->used[i];
        sum += work->used[i] ? work->means[i] : 0;
    }
    work->level = sum / FL_MAX(work->count, 1);
}

/* Fills `plane` with the frame's noise: what a straight line in the pixels' means leaves of it. */
static void take_noise(struct work *work, int frame)
{
    const float *pixels = frame_of(work, frame);
    double sum = 0, products = 0, squares = 0;
    for (int i = 0; i < work->pixels; i++) {
        if (work->used[i]) {
            const double pattern = work->means[i] - work->level,
                         change = pixels[i] - work->means[i];
            sum += change;
            products += change * pattern;
            squares += pattern * pattern;
        }
    }
    const double shift = sum / FL_MAX(work->count, 1), slope = squares > 0 ? products / squares : 0;
    for (int i = 0; i < work->pixels; i++) {
        const double line = work->means[i] + shift + slope * (work->means[i] - work->level);
        work->plane[i] = work->used[i] ? (float)FL_CLAMP(pixels[i] - line, -1e15, 1e15) : 0;
    }
}

/* A mean without them, as for the variance of a burst. */
static void drop_noisy_pixels(struct work *work)
{
    for (int frame = 0; frame < work->patches.frames; frame++) {
        take_noise(work, frame);
        for (int i = 0; i < work->pixels; i++)
            work->variances[i] += (double)work->plane[i] * work->plane[i];
    }
    for (int round = 0; round < 3; round++) {
        double sum = 0;
        for (int i = 0; i < work->pixels; i++)
            sum += work->used[i] ? work->variances[i] : 0;
        for (int i = 0; i < work->pixels; i++)
            work->used[i] &= work->variances[i] * work->count <= 20 * sum;
        count_pixels(work);
    }
}

/* Adds up the products of the pixels in `padded`, by their distance. */
static void add_patch(const struct work *work, int width, int height,
                      double sums[FL_NOISE_DISTANCES][FL_NOISE_DISTANCES])
{
    for (int y = 0; y < height; y++) {
        for (int dy = 0; dy <= REACH; dy++) {
            float row[SPAN] = {0};
            for (int x = 0; x < width; x++)
                for (int i = 0; i < SPAN; i++)
                    row[i] += work->padded[y][x + REACH] * work->padded[y + dy][x + i];
            for (int dx = 0; dx <= REACH; dx++)
                sums[dy][dx] += (double)row[REACH + dx] + row[REACH - dx];
        }
    }
}

static void add_plane(struct work *work, double sums[FL_NOISE_DISTANCES][FL_NOISE_DISTANCES])
{
    for (int top = 0; top < work->height; top += FL_PATCH_SIDE) {
        for (int left = 0; left < work->width; left += FL_PATCH_SIDE) {
            const int width = FL_MIN(work->width - left, FL_PATCH_SIDE);
            const int height = FL_MIN(work->height - top, FL_PATCH_SIDE);
            memset(work->padded, 0, sizeof work->padded);
            for (int y = 0; y < height; y++)
                memcpy(&work->padded[y][REACH], &work->plane[(top + y) * work->width + left],
                       width * sizeof(float));
            add_patch(work, width, height, sums);
        }
    }
}

static void correlate(struct work *work, struct fl_reference *reference)
{
    double pairs[FL_NOISE_DISTANCES][FL_NOISE_DISTANCES] = {0};
    double products[FL_NOISE_DISTANCES][FL_NOISE_DISTANCES] = {0};
    for (int i = 0; i < work->pixels; i++)
        work->plane[i] = work->used[i];
    add_plane(work, pairs);
    for (int frame = 0; frame < work->patches.frames; frame++) {
        take_noise(work, frame);
        add_plane(work, products);
    }

    const double power = products[0][0] / pairs[0][0];
    reference->correlation = FL_WHITE_NOISE;
    for (int dy = 0; dy <= REACH; dy++)
        for (int dx = 0; dx <= REACH; dx++)
            if (pairs[dy][dx] > 0 && power > 0)
                reference->correlation.at[dy][dx] =
                    (float)FL_CLAMP(products[dy][dx] / pairs[dy][dx] / power, -1, 1);
    if (!reference->variances)
        reference->noise = (struct fl_noise_point){work->level, power / (work->patches.frames - 1)};
}

int fl_patches_measure(struct fl_reference *reference, struct fl_patches patches,
                       const uint8_t *left_out, struct fl_error *error)
{
    const struct fl_shape shape = reference->shape;
    if (patches.frames < 2)
        return 0;
    struct work *work = calloc(1, sizeof *work);
    if (!work)
        return fl_fail(error, -ENOMEM, "no memory to measure the noise");

    work->patches = patches;
    work->width = FL_PATCHES_LENGTH(shape.width);
    work->height = FL_PATCHES_LENGTH(shape.height);
    work->pixels = work->width * work->height;
    choose_pixels(work, reference, left_out);
    count_pixels(work);
    drop_noisy_pixels(work);
    if (work->count >= FEWEST_PIXELS && work->count * (patches.frames - 1) >= FEWEST_SAMPLES)
        correlate(work, reference);
    free(work);
    return 0;
}

#include "kernels/calibration/clipping.h"

#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/common.h"

enum {
    MAX_SAMPLES = 1 << 16,
    NEIGHBOURS = 4, /* the values below a clip level that it is held against */
    PILE_UP = 3,    /* how much more often than each of those it occurs */
};

/* A prime above any number of pixels, so that the samples follow no row or column. */
#define STRIDE UINT64_C(2654435761)

static int descending(const void *a, const void *b)
{
    const float first = *(const float *)a, second = *(const float *)b;
    return (first < second) - (first > second);
}

static size_t run_length(const float *sorted, size_t count, size_t start)
{
    size_t end = start;
    while (end < count && sorted[end] == sorted[start])
        end++;
    return end - start;
}

/* Eight or more bits that are all set, as in 4095. Ten or more may be shifted left, as in 65520,
 * but eight only to the top of 16: 1020 is an ordinary level. */
static bool is_full_scale(float value)
{
    if (value < 1 || value > 0x1p24F || value != floorf(value))
        return false;
    const uint32_t ones = (uint32_t)value >> __builtin_ctz((uint32_t)value);
    const uint32_t least = (float)ones == value || value == 0xff00 ? 255 : 1023;
    return ones >= least && (ones & (ones + 1)) == 0;
}

/* Whether values rise steadily to the first, and pile up there. An image that was made of a few
 * even areas has a common top as well, but nothing that ranges up to it. */
static bool piles_up(const float *sorted, size_t count)
{
    const size_t top = run_length(sorted, count, 0);
    size_t near = top;
    for (int values = 0; values < NEIGHBOURS || near - top <= count / 200; values++) {
        if (near == count || sorted[near] < 0.9F * sorted[0])
            return false;
        const size_t run = run_length(sorted, count, near);
        if (values < NEIGHBOURS && PILE_UP * run > top)
            return false;
        near += run;
    }
    return true;
}

static float clip_level_of(const float *sorted, size_t count)
{
    /* A few hot pixels or markers may lie above it. */
    size_t start = count / 100;
    while (start && sorted[start - 1] == sorted[start])
        start--;

    const size_t top = run_length(sorted, count, start);
    if ((double)top <= FL_MOST_SATURATED * (double)count)
        return INFINITY;
    const bool is_commonest = top >= run_length(sorted, count, start + top);
    return (is_commonest && is_full_scale(sorted[start])) || piles_up(sorted + start, count - start)
               ? sorted[start]
               : INFINITY;
}

int fl_clip_level_find(float *level, const float *values, const uint8_t *left_out, size_t pixels,
                       struct fl_error *error)
{
    float *samples = malloc(MAX_SAMPLES * sizeof *samples);
    if (!samples)
        return fl_fail(error, -ENOMEM, "no memory to look for saturation");

    size_t count = 0;
    for (size_t i = 0; i < pixels && count < MAX_SAMPLES; i++) {
        const size_t pixel = i * STRIDE % pixels;
        if (!left_out[pixel] && isfinite(values[pixel]))
            samples[count++] = values[pixel];
    }
    qsort(samples, count, sizeof *samples, descending);
    *level = clip_level_of(samples, count);
    free(samples);
    return 0;
}

int fl_saturation_check(double share, const char *subject, struct fl_error *error)
{
    if (share <= FL_MOST_SATURATED)
        return 0;
    return fl_fail(error, -EDOM,
                   "the %s: %.3g %% of its pixels reach the top of the detector's range (if those "
                   "are gaps, load a mask or give the daemon --invalid)",
                   subject, 100 * share);
}

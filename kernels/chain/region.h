/* A part of the frame, as a stage's options describe it. */
#ifndef FL_KERNELS_CHAIN_REGION_H
#define FL_KERNELS_CHAIN_REGION_H

#include "base/geometry.h"
#include "kernels/chain/option.h"

/* The pixels that are within all that is given. */
struct fl_region {
    struct fl_rect roi;
    struct fl_circle circle;
    double central;
};

/* For a `region` in a stage's parameters. */
#define FL_REGION_OPTIONS(params)                                                                  \
    {.name = "roi",                                                                                \
     .help = "limits the region to the rectangle X,Y,W,H",                                         \
     .type = FL_OPTION_RECT,                                                                       \
     .offset = offsetof(params, region.roi)},                                                      \
        {.name = "circle",                                                                         \
         .help = "limits the region to the circle X,Y,R",                                          \
         .type = FL_OPTION_CIRCLE,                                                                 \
         .offset = offsetof(params, region.circle)},                                               \
    {                                                                                              \
        .name = "central",                                                                         \
        .help = "limits it to a centred circle, whose diameter is this share of the shorter side", \
        .type = FL_OPTION_NUMBER, .offset = offsetof(params, region.central), .min = 0.01,         \
        .max = 2                                                                                   \
    }

/* The columns from `left` to before `right`. */
struct fl_chord {
    int32_t left, right;
};

bool fl_region_is_round(const struct fl_region *region);

/* The part of row y that is in the region and the frame: 0 to 0 if there is none. */
struct fl_chord fl_region_chord(const struct fl_region *region, struct fl_shape shape, int y);

/* The least rectangle that holds all chords: 0 x 0 if there are none. */
struct fl_rect fl_region_bounds(const struct fl_region *region, struct fl_shape shape);

#endif

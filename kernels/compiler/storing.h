/* The ops of kernels/ops/stored.h, for a builder. */
#ifndef FL_KERNELS_COMPILER_STORING_H
#define FL_KERNELS_COMPILER_STORING_H

#include "kernels/compiler/builder.h"

enum fl_shift_mode {
    FL_SHIFT_OFF,
    FL_SHIFT_AUTO,
    FL_SHIFT_WARP,
};

/* How a kept image is laid over the live one. */
struct fl_overlay {
    double landmark, dx, dy;
    int shift;
};

/* For an `overlay` in a stage's parameters. */
#define FL_OVERLAY_OPTIONS(params)                                                             \
    {.name = "landmark",                                                                       \
     .help = "the share of the anatomy that stays visible",                                    \
     .type = FL_OPTION_NUMBER,                                                                 \
     .offset = offsetof(params, overlay.landmark),                                             \
     .initial = "0",                                                                           \
     .max = 1},                                                                                \
        FL_SHIFT_OPTION(params, dx, "moves what is subtracted to the right, in pixels"),       \
        FL_SHIFT_OPTION(params, dy, "moves what is subtracted down, in pixels"),               \
    {                                                                                          \
        .name = "shift",                                                                       \
        .help = "follows the patient: auto by one shift, warp by a smooth field of them",      \
        .type = FL_OPTION_CHOICE, .offset = offsetof(params, overlay.shift), .initial = "off", \
        .choices = fl_shift_names                                                              \
    }
#define FL_SHIFT_OPTION(params, axis, words)                                                \
    {                                                                                       \
        .name = #axis, .help = (words), .type = FL_OPTION_NUMBER,                           \
        .offset = offsetof(params, overlay.axis), .initial = "0", .min = -1000, .max = 1000 \
    }

extern const char *const fl_shift_names[];

/* The names of FL_STORED_MAX and FL_STORED_MIN. */
extern const char *const fl_extreme_names[];

struct fl_stored_spec {
    enum fl_stored_method method;
    uint32_t wanted;
    double full, steady;
    const struct fl_overlay *overlay; /* to subtract the image; NULL to show it */
    /* Calls fl_stored_prepare(), and may then change the struct fl_stored_decide_args. */
    fl_frame_hook *hook;
};

/* Returns where the decision for each frame will be, on the device. */
const struct fl_stored_decision *fl_stored_build(struct fl_builder *builder,
                                                 struct fl_stored_spec spec);

/* The image is forgotten on command, and with `each_series` at a restart too. */
void fl_stored_prepare(struct fl_stored_decide_args *args, const struct fl_moment *moment,
                       bool each_series);

/* Words the shift, unless that is off. */
void fl_overlay_report(const struct fl_overlay *overlay, const struct fl_stored_report *report,
                       struct fl_reporter *reporter);

#endif

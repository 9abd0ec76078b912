/* What a stage is: options, and a function that turns them into ops. kernels/stages/recursive.c is
 * a short one. */
#ifndef FL_KERNELS_CHAIN_STAGE_H
#define FL_KERNELS_CHAIN_STAGE_H

#include <stdint.h>

#include "kernels/chain/advice.h"
#include "kernels/chain/option.h"

struct fl_builder;
struct fl_calibration;

/* Takes a stage's figures for a result's `stats`. A value of NaN means that there is none. */
struct fl_reporter {
    void (*number)(struct fl_reporter *reporter, const char *name, double value);
    /* `word` is plain: it needs no quoting. */
    void (*word)(struct fl_reporter *reporter, const char *name, const char *word);
    /* `values` may be NULL, for none. */
    void (*list)(struct fl_reporter *reporter, const char *name, const float *values, int count);
    void (*flag)(struct fl_reporter *reporter, const char *name, bool value);
    struct fl_advice advice; /* that was given on this frame */
};

/* A stage's properties. The order of a chain, the type of its result, the noise model and what
 * survives a change all follow from these. */
enum fl_stage_flag {
    FL_STAGE_ONCE = 1 << 0,             /* at most one in a chain */
    FL_STAGE_OBSERVES = 1 << 1,         /* changing it restarts nothing after it */
    FL_STAGE_CALIBRATED = 1 << 2,       /* its result depends on the references */
    FL_STAGE_NEEDS_SENSOR = 1 << 3,     /* it needs the pixels where the sensor has them */
    FL_STAGE_MOVES = 1 << 4,            /* it takes them elsewhere */
    FL_STAGE_KEEPS_VALUES = 1 << 5,     /* it only moves or measures them */
    FL_STAGE_KEEPS_NOISE = 1 << 6,      /* counts stay counts, with the noise that they had */
    FL_STAGE_KEEPS_MEANING = 1 << 7,    /* a pixel stands for the same quantity at the same place */
    FL_STAGE_NONLINEAR = 1 << 8,        /* its results are not proportional to the dose */
    FL_STAGE_FILLS = 1 << 9,            /* they are no counts at all, so -1 would be no marker */
    FL_STAGE_TONES = 1 << 10,           /* they are shares of white */
    FL_STAGE_DELAYS = 1 << 11,          /* they show earlier frames */
    FL_STAGE_HOLDS = 1 << 12,           /* in place of unlit ones */
    FL_STAGE_FOLLOWS_BEAM = 1 << 13,    /* it may ask whether the frame is lit */
    FL_STAGE_REPAIRS = 1 << 14,         /* it replaces pixels that are not finite */
    FL_STAGE_STEERS = 1 << 15,          /* it asks the generator for a dose */
    FL_STAGE_TAKES_VARIANCES = 1 << 16, /* it can go by the noise that the stage before reports */
    FL_STAGE_READS_PLANES = 1 << 17,    /* its result may depend on the user's planes */
    FL_STAGE_READS_GAIN_BITS = 1 << 18, /* it takes a JUNGFRAU's raw words, and so comes first */
    FL_STAGE_SUMS = 1 << 20,            /* it makes one result of several frames */
};

/* Through which changes to the stages before it a stage keeps its state. */
enum fl_state_life {
    FL_WHILE_SAME_PIXELS,
    FL_WHILE_SAME_MEANING, /* also through those to stages with FL_STAGE_KEEPS_MEANING */
    FL_WHILE_SAME_VIEW,    /* and to any reference, and any option that moves no pixel */
    FL_STATE_LIVES,
};

struct fl_stage {
    const char *name, *summary;
    const char *example; /* options that show it at work; the checker runs them too */
    const char *cue;     /* what it does on the command `cue`, such as "starts afresh"; or NULL */
    const char *image;   /* what it holds that `image` saves and loads, such as "mask"; or NULL */
    const struct fl_option *options; /* ends with an empty entry */
    size_t params_size;
    unsigned flags;
    enum fl_state_life state_lives;

    /* Optional. Takes an option that is not in the table; returns 0 or -EINVAL. */
    int (*take_option)(void *params, const char *name, const char *value, struct fl_error *error);

    /* Optional. Returns the flags as these options make them. */
    unsigned (*adjust_flags)(const void *params, unsigned flags);

    /* Optional. Checks the options together; returns 0 or -EINVAL. */
    int (*check)(const void *params, struct fl_error *error);

    /* Optional. Returns -EINVAL if the options name a plane that is not there. */
    int (*check_planes)(const void *params, const struct fl_calibration *calibration,
                        struct fl_error *error);

    /* Emits the stage's ops for one shape of frame. Failures are left in the builder. */
    void (*build)(const void *params, struct fl_builder *builder);

    /* Optional. Words what the kernels left in the stage's report. On the egress thread. */
    void (*report)(const void *params, const void *report, struct fl_reporter *reporter);

    /* Optional. Works out from the same what to ask of the generator. */
    struct fl_advice (*advise)(const void *params, const void *report,
                               const struct fl_circumstances *circumstances,
                               struct fl_regulator *regulator);
};

extern const char *const fl_border_names[], *const fl_nonlinear_border_names[];

/* The `border` option of a neighbourhood stage, for an int of that name in its parameters. Only a
 * weighted sum can be renormalized. */
#define FL_BORDER_OPTION(params) FL_BORDER_OPTION_OF(params, fl_border_names)
#define FL_NONLINEAR_BORDER_OPTION(params) FL_BORDER_OPTION_OF(params, fl_nonlinear_border_names)
#define FL_BORDER_OPTION_OF(params, names)                                                       \
    {                                                                                            \
        .name = "border", .help = "what lies beyond the frame's edge", .type = FL_OPTION_CHOICE, \
        .offset = offsetof(params, border), .initial = "replicate", .choices = (names)           \
    }

#endif

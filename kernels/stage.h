/* What a stage is: options, and a function that turns them into ops. docs/adding-a-stage.md walks
 * through one. */
#ifndef FL_KERNELS_STAGE_H
#define FL_KERNELS_STAGE_H

#include <stdint.h>

#include "kernels/option.h"

struct fl_advice;
struct fl_builder;

/* How a frame came, as known when its result is there. */
struct fl_freshness {
    int64_t age_ns; /* since it came, at most */
    uint32_t lost;  /* frames that never came between the last and this one */
    bool overtaken; /* by a frame that was taken after it */
};

/* Takes a stage's figures for a result's `stats`. A value of NaN means that there is none. */
struct fl_reporter {
    void (*number)(struct fl_reporter *reporter, const char *name, double value);
    /* `word` is plain: it needs no quoting. */
    void (*word)(struct fl_reporter *reporter, const char *name, const char *word);
    /* `values` may be NULL, for none. */
    void (*list)(struct fl_reporter *reporter, const char *name, const float *values, int count);
    void (*flag)(struct fl_reporter *reporter, const char *name, bool value);
    struct fl_freshness freshness;
};

enum fl_stage_flag {
    FL_STAGE_ONCE = 1,         /* at most one in a chain */
    FL_STAGE_OBSERVES = 2,     /* leaves pixels alone, so changing it restarts nothing behind it */
    FL_STAGE_CALIBRATED = 4,   /* its result depends on the references */
    FL_STAGE_FOLLOWS_BEAM = 8, /* it wants the builder's `beam`, if a `regulate` can tell */
    FL_STAGE_FOLLOWS_LEVEL = 16, /* and from any `regulate`, for the field's mean */
};

struct fl_stage {
    const char *name, *summary;
    const char *example; /* options that show it at work; the checker runs them too */
    const char *cue;     /* what it does on the command `cue`, such as "starts afresh"; or NULL */
    const struct fl_option *options; /* ends with an empty entry */
    size_t params_size;
    unsigned flags;

    /* Optional. Judges the options together; returns 0 or -EINVAL. */
    int (*check)(const void *params, struct fl_error *error);

    /* Emits the stage's ops for one shape of frame. Failures are left in the builder. */
    void (*build)(const void *params, struct fl_builder *builder);

    /* Optional. Words what the kernels left in the stage's report. On the egress thread. */
    void (*report)(const void *params, const void *report, struct fl_reporter *reporter);

    /* Optional. Works out from the same what to ask of the generator. */
    struct fl_advice (*advise)(const void *params, const void *report,
                               struct fl_freshness freshness);
};

/* In the order of the manual; ends with NULL. */
extern const struct fl_stage *const fl_stages[];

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

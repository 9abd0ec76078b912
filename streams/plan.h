/* Settings are what the user asked for; a plan is settings made ready for one shape and type of
 * frame. Both are counted: each frame in flight holds its plan, so a change never has to wait for
 * one. */
#ifndef FL_STREAMS_PLAN_H
#define FL_STREAMS_PLAN_H

#include "streams/memory.h"

/* Immutable once shared. */
struct fl_settings {
    _Atomic int holders;
    int64_t generation; /* of those in force; 0 for a saved set's, which outlast generations */
    uint64_t serial;    /* from 1 */
    struct fl_settings *given; /* that these were derived from; NULL if they are the user's own */
    struct fl_recipe recipe;
};

/* Takes all but the chain from `like`, whose links pass their cues on to their namesakes. */
int fl_settings_create(struct fl_settings **out, const struct fl_recipe *like, const char *chain,
                       int64_t generation, struct fl_error *error);
/* The same with the chain of `from`, for a recipe that a frame or a snapshot has added to. What
 * that borrows from the user's settings lasts. */
int fl_settings_derive(struct fl_settings **out, struct fl_settings *from,
                       const struct fl_recipe *like, struct fl_error *error);
struct fl_settings *fl_settings_hold(struct fl_settings *settings);
void fl_settings_release(struct fl_settings *settings);

static inline struct fl_settings *fl_settings_given(struct fl_settings *settings)
{
    return settings->given ? settings->given : settings;
}

struct fl_plan {
    _Atomic int holders;
    struct fl_settings *settings;
    struct fl_program *program;
};

/* Uploads the references, which takes milliseconds. Returns 0, -EINVAL if the settings do not fit
 * the shape, or an error of the device. Any thread. */
int fl_plan_create(struct fl_plan **out, struct fl_settings *settings, struct fl_shape shape,
                   enum fl_dtype dtype, struct fl_memory *memory, struct fl_error *error);
struct fl_plan *fl_plan_hold(struct fl_plan *plan);
void fl_plan_release(struct fl_plan *plan);

/* What a step runs on. No frame waits for a kernel to be compiled. */
enum fl_plan_kernel {
    FL_PLAN_NO_PASS,
    FL_PLAN_GENERAL,
    FL_PLAN_COMPILING,
    FL_PLAN_SPECIALIZED,
};

enum fl_plan_kernel fl_plan_kernel(const struct fl_plan *plan, int step);
int fl_plan_count_kernels(const struct fl_plan *plan, enum fl_plan_kernel kernel);

/* Waits until none is compiling. Returns -ENOTSUP if one that was asked for cannot be had. */
int fl_plan_await_kernels(const struct fl_plan *plan, struct fl_error *error);

/* Gives the pixels of `program->kept[index]`, from malloc and without padding. The plan's frame
 * must have finished. */
int fl_plan_read_kept(const struct fl_plan *plan, int index, float **pixels,
                      struct fl_error *error);

#endif

#include "daemon/pipeline/passes.h"

#include <errno.h>
#include <stdlib.h>

#include "base/thread.h"

enum {
    KEPT_FRAMES = 256,
    MOST_PASSED_OVER = 16, /* frames of other modes in a row */
};

#define NAME(kernel) #kernel,
static const char *const kernel_names[] = {FL_KERNELS(NAME)};

struct record {
    enum fl_kernel kernel;
    uint64_t links;
    int64_t ns[KEPT_FRAMES]; /* a ring */
};

struct fl_passes {
    _Atomic bool on;

    struct fl_monitor monitor;
    uint64_t program; /* its serial. The plan is not held, so that its device memory can go */
    struct fl_settings *settings;
    int64_t generation;
    int passed_over;
    uint64_t frames;
    int count;
    struct record *records;
};

int fl_passes_create(struct fl_passes **out, struct fl_error *error)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return fl_fail(error, -ENOMEM, "no memory for the passes' times");
    fl_monitor_init(&(*out)->monitor, false);
    return 0;
}

void fl_passes_destroy(struct fl_passes *passes)
{
    if (!passes)
        return;
    fl_monitor_destroy(&passes->monitor);
    fl_settings_release(passes->settings);
    free(passes->records);
    free(passes);
}

void fl_passes_switch(struct fl_passes *passes, bool on)
{
    passes->on = on;
}

bool fl_passes_are_timed(const struct fl_passes *passes)
{
    return passes->on;
}

int64_t *fl_passes_new_times(const struct fl_passes *passes, const struct fl_plan *plan)
{
    /* A snapshot's frame has other passes than the rest of its generation. */
    if (!passes->on || plan->settings->recipe.keeps_stages)
        return NULL;
    return calloc(plan->program->step_count, sizeof(int64_t));
}

static void start_over(struct fl_passes *passes, const struct fl_plan *plan)
{
    const struct fl_program *program = plan->program;
    free(passes->records);
    passes->records = calloc(program->step_count, sizeof *passes->records);
    passes->count = passes->records ? program->step_count : 0;
    passes->program = program->serial;
    fl_settings_release(passes->settings);
    passes->settings = fl_settings_hold(plan->settings);
    passes->frames = 0;
    for (int i = 0; i < passes->count; i++) {
        passes->records[i].kernel = program->steps[i].job.kernel;
        passes->records[i].links = program->steps[i].links;
    }
}

static bool is_of_other_mode(const struct fl_passes *passes, const struct fl_plan *plan,
                             int64_t generation)
{
    return passes->count && passes->generation == generation &&
           fl_settings_given(passes->settings) != fl_settings_given(plan->settings);
}

void fl_passes_add(struct fl_passes *passes, const struct fl_plan *plan, int64_t generation,
                   const int64_t *step_ns)
{
    fl_monitor_enter(&passes->monitor);
    if (!is_of_other_mode(passes, plan, generation) || ++passes->passed_over > MOST_PASSED_OVER) {
        if (!passes->count || passes->program != plan->program->serial)
            start_over(passes, plan);
        for (int i = 0; i < passes->count; i++)
            passes->records[i].ns[passes->frames % KEPT_FRAMES] = step_ns[i];
        passes->frames++;
        passes->generation = generation;
        passes->passed_over = 0;
    }
    fl_monitor_leave(&passes->monitor);
}

void fl_passes_reset(struct fl_passes *passes)
{
    fl_monitor_enter(&passes->monitor);
    passes->count = 0;
    fl_monitor_leave(&passes->monitor);
}

struct fl_settings *fl_passes_settings(struct fl_passes *passes, int64_t generation)
{
    fl_monitor_enter(&passes->monitor);
    struct fl_settings *settings = passes->count && passes->generation == generation
                                       ? fl_settings_hold(passes->settings)
                                       : NULL;
    fl_monitor_leave(&passes->monitor);
    return settings;
}

bool fl_passes_read(struct fl_passes *passes, const struct fl_settings *settings, int step,
                    struct fl_pass_times *times)
{
    struct record record;
    fl_monitor_enter(&passes->monitor);
    const bool known = passes->settings == settings && step < passes->count;
    const int frames = (int)FL_MIN(passes->frames, KEPT_FRAMES);
    if (known)
        record = passes->records[step];
    fl_monitor_leave(&passes->monitor);

    if (known)
        *times = (struct fl_pass_times){kernel_names[record.kernel], record.links,
                                        fl_percentiles_of(record.ns, frames)};
    return known;
}

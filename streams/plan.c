#include "streams/plan.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "kernels/compiler/form.h"
#include "streams/jit/specializer.h"

#include "kernels/stages/list.h"

int fl_settings_create(struct fl_settings **out, const struct fl_recipe *like, const char *chain,
                       int64_t generation, struct fl_error *error)
{
    static _Atomic uint64_t made;
    struct fl_settings *settings = malloc(sizeof *settings);
    if (!settings)
        return fl_fail(error, -ENOMEM, "no memory for the settings");
    *settings = (struct fl_settings){
        .holders = 1, .generation = generation, .serial = ++made, .recipe = *like};
    settings->recipe.calibration = fl_calibration_share(&like->calibration);

    int rc = fl_chain_parse(&settings->recipe.chain, &fl_catalog, chain, error);
    if (rc == 0) {
        fl_recipe_place_recorded_tap(&settings->recipe);
        rc = fl_recipe_check(&settings->recipe, error);
    }
    if (rc < 0) {
        fl_settings_release(settings);
        return rc;
    }
    fl_chain_carry_cues(&settings->recipe.chain, &like->chain);
    *out = settings;
    return 0;
}

int fl_settings_derive(struct fl_settings **out, struct fl_settings *from,
                       const struct fl_recipe *like, struct fl_error *error)
{
    FL_TRY(fl_settings_create(out, like, from->recipe.chain.text, from->generation, error));
    (*out)->given = fl_settings_hold(fl_settings_given(from));
    return 0;
}

struct fl_settings *fl_settings_hold(struct fl_settings *settings)
{
    settings->holders++;
    return settings;
}

void fl_settings_release(struct fl_settings *settings)
{
    while (settings && atomic_fetch_sub(&settings->holders, 1) == 1) {
        struct fl_settings *given = settings->given;
        fl_chain_free(&settings->recipe.chain);
        fl_calibration_release(&settings->recipe.calibration);
        free(settings);
        settings = given;
    }
}

static void ask_for_kernels(struct fl_program *program)
{
    struct fl_specializer *specializer = fl_memory_device(program->memory)->specializer;
    if (!specializer || program->recipe->interpreted || program->recipe->keeps_stages)
        return;
    for (int i = 0; i < program->step_count; i++) {
        struct fl_form form;
        if (fl_program_form(program, i, &form))
            program->steps[i].job.specialization = fl_specializer_hold(specializer, &form);
    }
}

int fl_plan_create(struct fl_plan **out, struct fl_settings *settings, struct fl_shape shape,
                   enum fl_dtype dtype, struct fl_memory *memory, struct fl_error *error)
{
    struct fl_plan *plan = malloc(sizeof *plan);
    if (!plan)
        return fl_fail(error, -ENOMEM, "no memory for the plan");
    *plan = (struct fl_plan){.holders = 1, .settings = fl_settings_hold(settings)};

    const int rc = fl_program_build(&plan->program, &settings->recipe, shape, dtype, memory, error);
    if (rc < 0) {
        fl_plan_release(plan);
        return fl_memory_fault(memory, error) ? -EIO : rc;
    }
    ask_for_kernels(plan->program);
    *out = plan;
    return 0;
}

struct fl_plan *fl_plan_hold(struct fl_plan *plan)
{
    plan->holders++;
    return plan;
}

void fl_plan_release(struct fl_plan *plan)
{
    if (!plan || atomic_fetch_sub(&plan->holders, 1) > 1)
        return;
    for (int i = 0; plan->program && i < plan->program->step_count; i++)
        fl_specialization_release(plan->program->steps[i].job.specialization);
    fl_program_destroy(plan->program);
    fl_settings_release(plan->settings);
    free(plan);
}

enum fl_plan_kernel fl_plan_kernel(const struct fl_plan *plan, int step)
{
    const struct fl_job *job = &plan->program->steps[step].job;
    if (job->kernel != FL_KERNEL_pass)
        return FL_PLAN_NO_PASS;
    const enum fl_specialization_state state = job->specialization
                                                   ? fl_specialization_state(job->specialization)
                                                   : FL_SPECIALIZATION_FAILED;
    return state == FL_SPECIALIZATION_FAILED  ? FL_PLAN_GENERAL
           : state == FL_SPECIALIZATION_READY ? FL_PLAN_SPECIALIZED
                                              : FL_PLAN_COMPILING;
}

int fl_plan_count_kernels(const struct fl_plan *plan, enum fl_plan_kernel kernel)
{
    int count = 0;
    for (int i = 0; i < plan->program->step_count; i++)
        count += fl_plan_kernel(plan, i) == kernel;
    return count;
}

int fl_plan_await_kernels(const struct fl_plan *plan, struct fl_error *error)
{
    int rc = 0;
    for (int i = 0; i < plan->program->step_count; i++) {
        struct fl_specialization *specialization = plan->program->steps[i].job.specialization;
        if (specialization && fl_specialization_await(specialization, error) < 0)
            rc = -ENOTSUP;
    }
    return rc;
}

int fl_plan_read_kept(const struct fl_plan *plan, int index, float **pixels, struct fl_error *error)
{
    const struct fl_kept *kept = &plan->program->kept[index];
    return fl_memory_read_plane(plan->program->memory, kept->plane, kept->shape, pixels, error);
}

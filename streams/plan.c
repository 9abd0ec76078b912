#include "streams/plan.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/stages/list.h"

int fl_settings_create(struct fl_settings **out, const struct fl_recipe *like, const char *chain,
                       int64_t generation, struct fl_error *error)
{
    struct fl_settings *settings = malloc(sizeof *settings);
    if (!settings)
        return fl_fail(error, -ENOMEM, "no memory for the settings");
    *settings = (struct fl_settings){.holders = 1, .generation = generation, .recipe = *like};
    settings->recipe.calibration = fl_calibration_share(&like->calibration);

    int rc = fl_chain_parse(&settings->recipe.chain, &fl_catalog, chain, error);
    if (rc == 0)
        rc = fl_recipe_check(&settings->recipe, error);
    if (rc < 0) {
        fl_settings_release(settings);
        return rc;
    }
    fl_chain_carry_cues(&settings->recipe.chain, &like->chain);
    *out = settings;
    return 0;
}

struct fl_settings *fl_settings_hold(struct fl_settings *settings)
{
    settings->holders++;
    return settings;
}

void fl_settings_release(struct fl_settings *settings)
{
    if (!settings || atomic_fetch_sub(&settings->holders, 1) > 1)
        return;
    fl_chain_free(&settings->recipe.chain);
    fl_calibration_release(&settings->recipe.calibration);
    free(settings);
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
    fl_program_destroy(plan->program);
    fl_settings_release(plan->settings);
    free(plan);
}

int fl_plan_read_kept(const struct fl_plan *plan, int index, float **pixels, struct fl_error *error)
{
    const struct fl_kept *kept = &plan->program->kept[index];
    const size_t width = kept->shape.width, pitch = FL_PITCH(width);
    const size_t bytes = pitch * kept->shape.height * sizeof(float);
    float *plane = malloc(bytes);
    const int rc = plane ? fl_memory_read(plan->program->memory, plane, kept->plane, bytes, error)
                         : fl_fail(error, -ENOMEM, "no memory for the snapshot");
    if (rc < 0) {
        free(plane);
        return rc;
    }
    for (int y = 1; y < kept->shape.height; y++)
        memmove(plane + y * width, plane + y * pitch, width * sizeof *plane);
    *pixels = plane;
    return 0;
}

#include "daemon/pipeline/spec.h"

static double saturation(const struct fl_recipe *recipe, struct fl_levels levels)
{
    return recipe->saturation > 0 ? recipe->saturation : levels.saturated_from;
}

int fl_plan_for_spec(struct fl_plan **out, struct fl_settings *settings, struct fl_frame_spec spec,
                     struct fl_memory *memory, struct fl_error *error)
{
    const struct fl_levels levels = spec.levels;
    if (!levels.ones_are_invalid && !levels.saturated_from)
        return fl_plan_create(out, settings, spec.shape, spec.dtype, memory, error);

    struct fl_recipe recipe = settings->recipe;
    recipe.saturation = saturation(&settings->recipe, levels);
    recipe.invalid.all_ones |= levels.ones_are_invalid;
    struct fl_settings *filled = NULL;
    int rc = fl_settings_create(&filled, &recipe, recipe.chain.text, settings->generation, error);
    if (rc == 0)
        rc = fl_plan_create(out, filled, spec.shape, spec.dtype, memory, error);
    fl_settings_release(filled);
    return rc;
}

bool fl_plan_fits_spec(const struct fl_plan *plan, const struct fl_settings *settings,
                       struct fl_frame_spec spec)
{
    const struct fl_levels levels = spec.levels;
    const struct fl_recipe *planned = &plan->settings->recipe;
    return fl_shape_equal(plan->program->input_shape, spec.shape) &&
           plan->program->input_type == spec.dtype &&
           planned->saturation == saturation(&settings->recipe, levels) &&
           planned->invalid.all_ones ==
               (settings->recipe.invalid.all_ones || levels.ones_are_invalid);
}

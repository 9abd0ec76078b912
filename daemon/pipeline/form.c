#include "daemon/pipeline/form.h"

static double saturation(const struct fl_recipe *recipe, struct fl_levels levels)
{
    return recipe->saturation > 0 ? recipe->saturation : levels.saturated_from;
}

int fl_form_plan(struct fl_plan **out, struct fl_settings *settings, struct fl_frame_form form,
                 struct fl_memory *memory, struct fl_error *error)
{
    const struct fl_levels levels = form.levels;
    if (!levels.ones_are_invalid && !levels.saturated_from)
        return fl_plan_create(out, settings, form.shape, form.dtype, memory, error);

    struct fl_recipe recipe = settings->recipe;
    recipe.saturation = saturation(&settings->recipe, levels);
    recipe.invalid.all_ones |= levels.ones_are_invalid;
    struct fl_settings *filled = NULL;
    int rc = fl_settings_create(&filled, &recipe, recipe.chain.text, settings->generation, error);
    if (rc == 0)
        rc = fl_plan_create(out, filled, form.shape, form.dtype, memory, error);
    fl_settings_release(filled);
    return rc;
}

bool fl_form_matches(const struct fl_plan *plan, const struct fl_settings *settings,
                     struct fl_frame_form form)
{
    const struct fl_levels levels = form.levels;
    const struct fl_recipe *planned = &plan->settings->recipe;
    return fl_shape_equal(plan->program->input_shape, form.shape) &&
           plan->program->input_type == form.dtype &&
           planned->saturation == saturation(&settings->recipe, levels) &&
           planned->invalid.all_ones ==
               (settings->recipe.invalid.all_ones || levels.ones_are_invalid);
}

#include "daemon/frames/levels.h"

static double saturation(const struct fl_recipe *recipe, struct fl_levels levels)
{
    return recipe->saturation > 0 ? recipe->saturation : levels.saturated_from;
}

int fl_levels_plan(struct fl_plan **out, struct fl_settings *settings, struct fl_levels levels,
                   struct fl_shape shape, struct fl_memory *memory, struct fl_error *error)
{
    if (!levels.ones_are_invalid && !levels.saturated_from)
        return fl_plan_create(out, settings, shape, memory, error);

    struct fl_recipe recipe = settings->recipe;
    recipe.saturation = saturation(&settings->recipe, levels);
    recipe.invalid.all_ones |= levels.ones_are_invalid;
    struct fl_settings *filled = NULL;
    int rc = fl_settings_create(&filled, &recipe, recipe.chain.text, settings->generation, error);
    if (rc == 0)
        rc = fl_plan_create(out, filled, shape, memory, error);
    fl_settings_release(filled);
    return rc;
}

bool fl_levels_match(const struct fl_plan *plan, const struct fl_settings *settings,
                     struct fl_levels levels)
{
    const struct fl_recipe *planned = &plan->settings->recipe;
    return planned->saturation == saturation(&settings->recipe, levels) &&
           planned->invalid.all_ones ==
               (settings->recipe.invalid.all_ones || levels.ones_are_invalid);
}

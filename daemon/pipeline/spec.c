#include "daemon/pipeline/spec.h"

static double saturation(const struct fl_recipe *recipe, struct fl_levels levels)
{
    return recipe->saturation > 0 ? recipe->saturation : levels.saturated_from;
}

static struct fl_rect rect_of(struct fl_frame_spec spec)
{
    return (struct fl_rect){spec.origin.x, spec.origin.y, spec.shape.width, spec.shape.height};
}

static bool is_part(const struct fl_calibration *calibration, struct fl_frame_spec spec)
{
    return spec.origin.present && (spec.origin.x || spec.origin.y ||
                                   !fl_shape_equal(spec.shape, fl_calibration_shape(calibration)));
}

int fl_spec_check(const struct fl_calibration *calibration, struct fl_frame_spec spec,
                  struct fl_error *error)
{
    return is_part(calibration, spec) ? fl_calibration_covers(calibration, rect_of(spec), error)
                                      : fl_calibration_fits(calibration, spec.shape, error);
}

struct fl_frame_spec fl_spec_for_calibration(const struct fl_calibration *calibration,
                                             struct fl_frame_spec last)
{
    if (last.shape.width && fl_spec_check(calibration, last, NULL) == 0)
        return last;
    return (struct fl_frame_spec){fl_calibration_shape(calibration), last.dtype, last.levels};
}

int fl_plan_for_spec(struct fl_plan **out, struct fl_settings *settings, struct fl_frame_spec spec,
                     struct fl_memory *memory, struct fl_error *error)
{
    const struct fl_calibration *whole = &settings->recipe.calibration;
    struct fl_recipe recipe = settings->recipe;
    recipe.saturation = saturation(&settings->recipe, spec.levels);
    recipe.invalid.all_ones |= spec.levels.ones_are_invalid;
    recipe.has_gain_bits = spec.levels.has_gain_bits;
    if (is_part(whole, spec)) {
        FL_TRY(fl_calibration_crop(&recipe.calibration, whole, rect_of(spec), error));
        recipe.whole = whole;
        recipe.origin.x = spec.origin.x;
        recipe.origin.y = spec.origin.y;
    }

    struct fl_settings *filled = NULL;
    int rc = fl_settings_derive(&filled, settings, &recipe, error);
    if (rc == 0)
        rc = fl_plan_create(out, filled, spec.shape, spec.dtype, memory, error);
    fl_settings_release(filled);
    if (recipe.whole)
        fl_calibration_release(&recipe.calibration);
    return rc;
}

bool fl_plan_fits_spec(const struct fl_plan *plan, struct fl_frame_spec spec)
{
    const struct fl_recipe *planned = &plan->settings->recipe;
    const struct fl_recipe *given = &fl_settings_given(plan->settings)->recipe;
    return fl_shape_equal(plan->program->input_shape, spec.shape) &&
           plan->program->input_type == spec.dtype &&
           planned->saturation == saturation(given, spec.levels) &&
           planned->invalid.all_ones == (given->invalid.all_ones || spec.levels.ones_are_invalid) &&
           planned->has_gain_bits == spec.levels.has_gain_bits &&
           (planned->whole != NULL) == is_part(&given->calibration, spec) &&
           planned->origin.x == spec.origin.x && planned->origin.y == spec.origin.y;
}

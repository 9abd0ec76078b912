/** reference: commands stages
 * If no daemon answers, `fluorod-ctl stages` lists the stages of its own version.
 *
 * The reply has `stages` and `presets`. A stage has `name`, `summary`, `cue` (what it does on a
 * cue, or null), `image` (what `image` saves of it, or null),
 * `moves_pixels`, `regulates` (whether it asks the generator for a dose) and
 * `options`. An option has `name`, `type`, `help`, `required`, `default`, and either `min` and
 * `max` or `choices`. A preset has `name`, `summary` and `chain`.
 */
#include "daemon/commands/stages.h"

#include <stdlib.h>

#include "daemon/control/command.h"
#include "kernels/stages/list.h"

static json_t *number_json(const struct fl_option *option, double value)
{
    return option->type == FL_OPTION_INTEGER ? json_integer((json_int_t)value) : json_real(value);
}

static json_t *option_json(const struct fl_option *option)
{
    const bool numeric = option->type == FL_OPTION_INTEGER || option->type == FL_OPTION_NUMBER;
    json_t *initial = !option->initial ? json_null()
                      : numeric        ? number_json(option, strtod(option->initial, NULL))
                                       : json_string(option->initial);
    json_t *json = json_pack("{ss ss ss sb so}", "name", option->name, "type",
                             fl_option_type_names[option->type], "help", option->help, "required",
                             option->required, "default", initial);
    if (option->choices) {
        json_t *choices = json_array();
        for (int i = 0; option->choices[i]; i++)
            json_array_append_new(choices, json_string(option->choices[i]));
        json_object_set_new(json, "choices", choices);
    } else if (option->min < option->max) {
        json_object_set_new(json, "min", number_json(option, option->min));
        json_object_set_new(json, "max", number_json(option, option->max));
    }
    return json;
}

static json_t *presets_json(void)
{
    json_t *presets = json_array();
    for (const struct fl_preset *preset = fl_presets; preset->name; preset++)
        json_array_append_new(presets, json_pack("{ss ss ss}", "name", preset->name, "summary",
                                                 preset->summary, "chain", preset->chain));
    return presets;
}

json_t *fl_stages_json(void)
{
    json_t *stages = json_array();
    for (const struct fl_stage *const *stage = fl_stages; *stage; stage++) {
        json_t *options = json_array();
        for (const struct fl_option *option = (*stage)->options; option->name; option++)
            json_array_append_new(options, option_json(option));
        json_array_append_new(
            stages, json_pack("{ss ss ss? ss? sb sb so}", "name", (*stage)->name, "summary",
                              (*stage)->summary, "cue", (*stage)->cue, "image", (*stage)->image,
                              "moves_pixels", ((*stage)->flags & FL_STAGE_MOVES) != 0, "regulates",
                              (*stage)->advise != NULL, "options", options));
    }
    return json_pack("{so so}", "stages", stages, "presets", presets_json());
}

static void run(struct fl_request *request)
{
    fl_request_answer(request, fl_stages_json());
}

const struct fl_command fl_command_stages = {
    .name = "stages",
    .summary = "List every stage with its options, ranges and defaults, and the presets",
    .http_get = "{}",
    .run = run,
};

#include "daemon/record/scribe.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/calibration/report.h"
#include "daemon/json.h"

static json_t *cues_json(const struct fl_chain *chain)
{
    json_t *cues = json_object();
    for (const struct fl_link *link = chain->links; link < chain->links + chain->count; link++)
        if (link->stage->cue)
            json_object_set_new(cues, link->name, json_integer(link->cues));
    return cues;
}

/* Null for none, and a list only for several. */
static json_t *markers_json(const struct fl_markers *markers)
{
    json_t *list = fl_markers_json(markers);
    if (json_array_size(list) > 1)
        return list;
    json_t *only = json_array_size(list) ? json_incref(json_array_get(list, 0)) : json_null();
    json_decref(list);
    return only;
}

/* Not the recipe's levels, which may be the detector's: those are in each frame's header. */
static char *describe(const struct fl_config *config, const struct fl_settings *settings,
                      const struct fl_set_label *label)
{
    const struct fl_recipe *recipe = &settings->recipe;
    const struct fl_json_member members[] = {
        {"generation", json_integer(settings->generation)},
        {"chain", json_string(recipe->chain.text)},
        {"cues", cues_json(&recipe->chain)},
        {"output_type", json_string(fl_output_type_names[recipe->output_type])},
        {"pedestal", json_integer(recipe->pedestal)},
        {"saturation", config->saturation > 0 ? json_real(config->saturation) : json_null()},
        {"invalid", markers_json(&config->invalid)},
        {"set", json_pack("{ss? sb}", "name", *label->name ? label->name : NULL, "modified",
                          label->modified)},
        {"calibration", fl_calibration_json(&recipe->calibration)},
    };
    json_t *json = fl_json_object(members, FL_COUNT(members));
    char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;
    json_decref(json);
    return text;
}

static void forget_settings(struct fl_scribe *scribe)
{
    fl_settings_release(scribe->settings);
    free(scribe->description);
}

int fl_scribe_add(struct fl_scribe *scribe, const struct fl_shot *shot, struct fl_error *error)
{
    struct fl_writer *writer = scribe->writer;
    const char *header = shot->take.images[FL_TRACK_RESULTS].header;
    /* An end before the first frame is that of a series which is not in the recording. */
    if (!shot->settings)
        return scribe->settings ? writer->add_end(writer, header, error) : 0;

    const struct fl_recipe *recipe = &shot->settings->recipe;
    if (shot->settings != scribe->settings) {
        if (!scribe->settings ||
            !fl_calibration_equal(&recipe->calibration, &scribe->settings->recipe.calibration))
            scribe->calibrated_at = shot->settings->generation;
        forget_settings(scribe);
        scribe->settings = fl_settings_hold(shot->settings);
        scribe->description = describe(scribe->config, shot->settings, &shot->label);
    }
    if (!scribe->description)
        return fl_fail(error, -ENOMEM, "no memory to describe the settings");

    const bool bare = fl_calibration_equal(&recipe->calibration, &(struct fl_calibration){0});
    const struct fl_take_settings settings = {
        .generation = shot->settings->generation,
        .chain = recipe->chain.text,
        .description = scribe->description,
        .calibration = bare ? NULL : fl_set_encode,
        .context = &(struct fl_set){&recipe->calibration, &shot->label},
        .calibrated_at = scribe->calibrated_at,
    };
    return writer->add_frame(writer, &shot->take, &settings, error);
}

int fl_scribe_close(struct fl_scribe *scribe, const char *trouble, int64_t *frames,
                    struct fl_error *error)
{
    forget_settings(scribe);
    return scribe->writer->close(scribe->writer, trouble, frames, error);
}

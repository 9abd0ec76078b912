#include "daemon/record/file.h"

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

static void forget_settings(struct fl_recording_file *file)
{
    fl_settings_release(file->settings);
    free(file->description);
}

int fl_recording_file_add(struct fl_recording_file *file, const struct fl_entry *entry,
                          struct fl_error *error)
{
    struct fl_writer *writer = file->writer;
    const char *header = entry->recorded.images[FL_TRACK_RESULTS].header;
    /* An end before the first frame is that of a series which is not in the recording. */
    if (!entry->settings)
        return file->settings ? writer->add_end(writer, header, error) : 0;

    const struct fl_recipe *recipe = &entry->settings->recipe;
    if (entry->settings != file->settings) {
        if (!file->settings ||
            !fl_calibration_equal(&recipe->calibration, &file->settings->recipe.calibration))
            file->calibrated_at = entry->settings->generation;
        forget_settings(file);
        file->settings = fl_settings_hold(entry->settings);
        file->description = describe(file->config, entry->settings, &entry->label);
    }
    if (!file->description)
        return fl_fail(error, -ENOMEM, "no memory to describe the settings");

    const bool bare = fl_calibration_equal(&recipe->calibration, &(struct fl_calibration){0});
    const struct fl_recorded_settings settings = {
        .generation = entry->settings->generation,
        .chain = recipe->chain.text,
        .description = file->description,
        .calibration = bare ? NULL : fl_set_encode,
        .context = &(struct fl_set){recipe->calibration, entry->label},
        .calibrated_at = file->calibrated_at,
    };
    return writer->add_frame(writer, &entry->recorded, &settings, error);
}

int fl_recording_file_close(struct fl_recording_file *file, const char *trouble, int64_t *frames,
                            struct fl_error *error)
{
    forget_settings(file);
    return file->writer->close(file->writer, trouble, frames, error);
}

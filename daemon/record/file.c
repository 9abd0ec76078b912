#include "daemon/record/file.h"

#include <errno.h>
#include <inttypes.h>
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

static json_t *loaded_json(const struct fl_chain *chain)
{
    json_t *names = json_array();
    for (const struct fl_link *link = chain->links; link < chain->links + chain->count; link++)
        if (link->image)
            json_array_append_new(names, json_string(link->name));
    return names;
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

static json_t *saturation_json(double level)
{
    return level > 0 ? json_real(level) : json_null();
}

/* The levels are the user's. Those of the detector are in each frame's header. */
static char *describe(const struct fl_config *config, const struct fl_entry *entry)
{
    const struct fl_recipe *recipe = &entry->settings->recipe;
    const struct fl_set_label *label = &entry->label;
    const struct fl_json_member members[] = {
        {"generation", json_integer(entry->recorded.numbers[FL_RECORDED_GENERATION])},
        {"mode", *entry->mode ? json_string(entry->mode) : json_null()},
        {"chain", json_string(recipe->chain.text)},
        {"cues", cues_json(&recipe->chain)},
        {"loaded", loaded_json(&recipe->chain)},
        {"output_type", json_string(fl_output_type_names[recipe->output_type])},
        {"pedestal", json_integer(recipe->pedestal)},
        {"saturation", saturation_json(recipe->saturation)},
        {"invalid", markers_json(&recipe->invalid)},
        {"flags", json_pack("{so so}", "saturation", saturation_json(config->saturation), "invalid",
                            markers_json(&config->invalid))},
        {"set", json_pack("{ss? sb}", "name", *label->name ? label->name : NULL, "modified",
                          label->modified)},
        {"calibration", fl_calibration_json(&recipe->calibration)},
    };
    json_t *json = fl_json_object(members, FL_COUNT(members));
    char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;
    json_decref(json);
    return text;
}

static void forget(struct fl_recorded_mode *mode)
{
    fl_settings_release(mode->settings);
    free(mode->description);
}

/* Its own; or else one that is free, or was described longest ago. */
static struct fl_recorded_mode *place_for(struct fl_recording_file *file, const char *name)
{
    struct fl_recorded_mode *oldest = file->modes;
    for (struct fl_recorded_mode *mode = file->modes; mode < file->modes + FL_MAX_RECORDED_MODES;
         mode++) {
        if (mode->settings && strcmp(mode->name, name) == 0)
            return mode;
        oldest = mode->id < oldest->id ? mode : oldest;
    }
    forget(oldest);
    *oldest = (struct fl_recorded_mode){0};
    snprintf(oldest->name, sizeof oldest->name, "%s", name);
    return oldest;
}

static bool have_one_set(const struct fl_recipe *a, const struct fl_recipe *b)
{
    return fl_calibration_equal(&a->calibration, &b->calibration) &&
           a->saturation == b->saturation && fl_markers_equal(&a->invalid, &b->invalid);
}

static void follow(struct fl_recording_file *file, struct fl_recorded_mode *mode,
                   const struct fl_entry *entry)
{
    const int64_t generation = entry->recorded.numbers[FL_RECORDED_GENERATION];
    if (mode->settings == entry->settings && mode->generation == generation)
        return;
    const bool is_new =
        !mode->settings || !have_one_set(&mode->settings->recipe, &entry->settings->recipe);
    forget(mode);
    mode->id = ++file->ids;
    mode->generation = generation;
    mode->settings = fl_settings_hold(entry->settings);
    mode->description = describe(file->config, entry);
    if (is_new && *entry->mode)
        snprintf(mode->calibration, sizeof mode->calibration, "set_%s_%" PRId64, entry->mode,
                 mode->id);
    else if (is_new)
        snprintf(mode->calibration, sizeof mode->calibration, "set_%" PRId64, generation);
}

int fl_recording_file_add(struct fl_recording_file *file, const struct fl_entry *entry,
                          struct fl_error *error)
{
    struct fl_writer *writer = file->writer;
    const char *header = entry->recorded.images[FL_TRACK_RESULTS].header;
    /* An end before the first frame is that of a series which is not in the recording. */
    if (!entry->settings)
        return file->ids ? writer->add_end(writer, header, error) : 0;

    struct fl_recorded_mode *mode = place_for(file, entry->mode);
    follow(file, mode, entry);
    if (!mode->description)
        return fl_fail(error, -ENOMEM, "no memory to describe the settings");

    const struct fl_recipe *recipe = &entry->settings->recipe;
    const bool has_set =
        !fl_calibration_is_empty(&recipe->calibration) || *entry->label.name || *entry->mode;
    struct fl_set set = {recipe->calibration, entry->label, {recipe->saturation, recipe->invalid}};
    set.label.flags = (struct fl_flag_sums){0};
    const struct fl_recorded_settings settings = {
        .id = mode->id,
        .place = (int)(mode - file->modes),
        .generation = mode->generation,
        .set = entry->label.name,
        .chain = recipe->chain.text,
        .description = mode->description,
        .calibration_name = has_set ? mode->calibration : "",
        .calibration = fl_set_encode,
        .context = &set,
    };
    return writer->add_frame(writer, &entry->recorded, &settings, error);
}

int fl_recording_file_close(struct fl_recording_file *file, const char *trouble, int64_t *frames,
                            struct fl_error *error)
{
    for (int i = 0; i < FL_MAX_RECORDED_MODES; i++)
        forget(&file->modes[i]);
    return file->writer->close(file->writer, trouble, frames, error);
}

/* The member `settings` of a set's file. */
#include <errno.h>
#include <stdlib.h>

#include "base/text.h"
#include "daemon/calibration/set_member.h"

json_t *fl_markers_json(const struct fl_markers *markers)
{
    json_t *list = json_array();
    if (markers->all_ones)
        json_array_append_new(list, json_string("ones"));
    for (int i = 0; i < markers->count; i++)
        json_array_append_new(list, json_real(markers->values[i]));
    return list;
}

static json_t *frames_json(const struct fl_set_settings *settings)
{
    if (!settings->frames.are_known)
        return json_null();
    return json_pack("{ss sb sI so*}", "dtype", fl_dtype_names[settings->frames.dtype],
                     "ones_are_invalid", settings->frames.levels.ones_are_invalid, "saturated_from",
                     (json_int_t)settings->frames.levels.saturated_from, "gain_bits",
                     settings->frames.levels.has_gain_bits ? json_true() : NULL);
}

json_t *fl_set_write_settings(const struct fl_set *set, struct fl_set_arrays *arrays)
{
    (void)arrays;
    const struct fl_set_settings *settings = &set->settings;
    return json_pack("{so so ss? so}", "saturation",
                     settings->saturation > 0 ? json_real(settings->saturation) : json_null(),
                     "invalid", fl_markers_json(&settings->invalid), "chain", settings->chain,
                     "frames", frames_json(settings));
}

/* Null stands for a member that is absent. */
static json_t *member(const json_t *entry, const char *key)
{
    json_t *value = json_object_get(entry, key);
    return json_is_null(value) ? NULL : value;
}

static bool read_markers(struct fl_markers *markers, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *marker = json_array_get(list, i);
        if (json_is_string(marker) && strcmp(json_string_value(marker), "ones") == 0)
            markers->all_ones = true;
        else if (json_is_number(marker) && markers->count < FL_MAX_MARKERS)
            markers->values[markers->count++] = json_number_value(marker);
        else
            return false;
    }
    return !list || json_is_array(list);
}

static bool read_frames(struct fl_set_settings *settings, json_t *frames)
{
    const char *dtype;
    int ones = false;
    json_int_t saturated_from = 0;
    if (!frames)
        return true;
    if (json_unpack(frames, "{ss s?b s?I}", "dtype", &dtype, "ones_are_invalid", &ones,
                    "saturated_from", &saturated_from) < 0)
        return false;
    settings->frames.are_known = true;
    settings->frames.levels = (struct fl_levels){
        ones, (uint32_t)saturated_from, json_is_true(json_object_get(frames, "gain_bits"))};
    return fl_dtype_parse(dtype, &settings->frames.dtype, &(bool){false});
}

int fl_set_read_settings(struct fl_set *set, json_t *entry, const struct fl_set_source *source,
                         struct fl_error *error)
{
    (void)source;
    struct fl_set_settings *settings = &set->settings;
    const json_t *saturation = member(entry, "saturation"), *chain = member(entry, "chain");
    settings->saturation = json_number_value(saturation);
    if (!json_is_object(entry) || (chain && !json_is_string(chain)) ||
        (saturation && !(settings->saturation > 0 && settings->saturation <= 1e38)) ||
        !read_markers(&settings->invalid, member(entry, "invalid")) ||
        !read_frames(settings, member(entry, "frames")))
        return fl_set_misdescribed(error);
    if (chain && !(settings->chain = strdup(json_string_value(chain))))
        return fl_fail(error, -ENOMEM, "no memory for the set's chain");
    return 0;
}

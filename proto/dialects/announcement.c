#include "proto/dialects/announcement.h"

#include <string.h>

#include "base/common.h"

/** reference: protocol What a detector announces
 *
 * A DECTRIS detector describes itself and the experiment at the start of a series. Each result of
 * that series then has this in its header, as the object `detector`, so a reader that comes late or
 * takes only some results has it too. Any sender can give the same object with its frames, and
 * slsReceiver [in its additional header](dialects.md#slsreceiver). An HDF5 recording makes
 * [NXmx](formats.md#nxmx) of it.
 *
 * | Member | Meaning |
 * |---|---|
 * | `wavelength_angstrom`, `energy_ev` | Of the beam. |
 * | `distance_m` | From the sample to the detector, along the beam. |
 * | `beam_center_x`, `beam_center_y` | In pixels, from the outer corner of the first pixel. |
 * | `pixel_size_x_m`, `pixel_size_y_m` | |
 * | `goniometer` | For each axis, such as `omega`, its `start` at frame 0 and its `increment` a frame, in degrees. A sender may add the axis's `vector`. |
 * | `count_time_s`, `frame_time_s` | The exposure, and the time from frame to frame. |
 * | `saturation_value` | The highest valid count. |
 * | `description`, `serial_number`, `sensor_material`, `sensor_thickness_m`, `bit_depth_readout` | Of the detector. |
 * | `threshold_ev` | A number, or one for each channel. |
 * | `pixel_mask_applied`, `flatfield_applied`, `countrate_correction_applied` | Whether the detector has done so itself. |
 * | `sample`, `instrument`, `facility` | Names, which no detector knows. |
 *
 * A member that the detector does not give is left out. All describe the frame as it came, before
 * the chain has cropped, binned or summed it. Only `gaps` counts as part of the detector, so give
 * the beam's centre in the image with its gaps.
 */

enum {
    MOST_TEXT_BYTES = 80,
    MOST_AXES = 8,
    MOST_CHANNELS = 4,
};

enum kind {
    NUMBER,
    NUMBERS, /* also a few by name */
    FLAG,
    TEXT,
};

static const struct member {
    enum kind kind;
    const char *names[FL_VOCABULARIES];
} members[] = {
    {NUMBER, {"wavelength_angstrom", "wavelength", "incident_wavelength"}},
    {NUMBER, {"energy_ev", "photon_energy", "incident_energy"}},
    {NUMBER, {"distance_m", "detector_distance", "detector_distance"}},
    {NUMBER, {"beam_center_x", "beam_center_x", "beam_center_x"}},
    {NUMBER, {"beam_center_y", "beam_center_y", "beam_center_y"}},
    {NUMBER, {"pixel_size_x_m", "x_pixel_size", "pixel_size_x"}},
    {NUMBER, {"pixel_size_y_m", "y_pixel_size", "pixel_size_y"}},
    {NUMBER, {"count_time_s", "count_time", "count_time"}},
    {NUMBER, {"frame_time_s", "frame_time", "frame_time"}},
    {NUMBER, {"saturation_value", "countrate_correction_count_cutoff", "saturation_value"}},
    {TEXT, {"description", "description", "detector_description"}},
    {TEXT, {"serial_number", "detector_number", "detector_serial_number"}},
    {TEXT, {"sensor_material", "sensor_material", "sensor_material"}},
    {NUMBER, {"sensor_thickness_m", "sensor_thickness", "sensor_thickness"}},
    {NUMBER, {"bit_depth_readout", "bit_depth_readout", "bit_depth_readout"}},
    {NUMBERS, {"threshold_ev", "threshold_energy", "threshold_energy"}},
    {FLAG, {"pixel_mask_applied", "pixel_mask_applied", "pixel_mask_enabled"}},
    {FLAG, {"flatfield_applied", "flatfield_correction_applied", "flatfield_enabled"}},
    {FLAG,
     {"countrate_correction_applied", "countrate_correction_applied",
      "countrate_correction_enabled"}},
    {TEXT, {"sample"}},
    {TEXT, {"instrument"}},
    {TEXT, {"facility"}},
};

/* These return a new value, or NULL. */
static json_t *number_of(const json_t *value)
{
    json_t *number = json_is_string(value)
                         ? json_loads(json_string_value(value), JSON_DECODE_ANY, NULL)
                         : json_deep_copy(json_is_number(value) ? value : NULL);
    if (json_is_number(number))
        return number;
    json_decref(number);
    return NULL;
}

static json_t *value_as(enum kind kind, json_t *value)
{
    char text[MOST_TEXT_BYTES];
    if (kind == TEXT && json_is_string(value)) {
        fl_text_printable(text, sizeof text, json_string_value(value));
        return json_string(text);
    }
    if (kind == FLAG && (json_is_boolean(value) || json_is_number(value)))
        return json_boolean(json_is_true(value) || json_number_value(value) != 0);
    if (kind == NUMBERS && json_is_object(value) && json_object_size(value) <= MOST_CHANNELS)
        return json_incref(value);
    return kind == NUMBER || kind == NUMBERS ? number_of(value) : NULL;
}

json_t *fl_announcement_gather(enum fl_vocabulary vocabulary, fl_lookup *lookup,
                               const void *context)
{
    json_t *announcement = json_object();
    for (const struct member *each = members; each < members + FL_COUNT(members); each++) {
        json_t *value = each->names[vocabulary] ? lookup(context, each->names[vocabulary]) : NULL;
        json_object_set_new(announcement, each->names[FL_WORDS_OWN], value_as(each->kind, value));
        json_decref(value);
    }
    return announcement;
}

void fl_announcement_add_axis(json_t *announcement, const char *name, const json_t *start,
                              const json_t *increment)
{
    json_t *axis = json_object();
    json_object_set_new(axis, "start", number_of(start));
    json_object_set_new(axis, "increment", increment ? number_of(increment) : json_integer(0));
    const bool is_whole = json_object_size(axis) == 2;
    if (is_whole && !json_object_get(announcement, "goniometer"))
        json_object_set_new(announcement, "goniometer", json_object());
    json_t *goniometer = json_object_get(announcement, "goniometer");
    if (is_whole && json_object_size(goniometer) < MOST_AXES)
        json_object_set(goniometer, name, axis);
    json_decref(axis);
}

static json_t *look_up_member(const void *object, const char *key)
{
    return json_incref(json_object_get(object, key));
}

json_t *fl_announcement_of_flat(enum fl_vocabulary vocabulary, const json_t *object)
{
    static const char *const axes[] = {"omega", "kappa", "chi", "phi", "two_theta"};
    json_t *announcement = fl_announcement_gather(vocabulary, look_up_member, object);
    for (size_t i = 0; object && i < FL_COUNT(axes); i++) {
        char start[32], increment[32];
        snprintf(start, sizeof start, "%s_start", axes[i]);
        snprintf(increment, sizeof increment, "%s_increment", axes[i]);
        fl_announcement_add_axis(announcement, axes[i], json_object_get(object, start),
                                 json_object_get(object, increment));
    }
    return announcement;
}

void fl_parse_set_detector(const struct fl_parse *parse, json_t *announcement)
{
    char *room = parse->reader->room + FL_MAX_META_BYTES;
    const size_t length = json_object_size(announcement)
                              ? json_dumpb(announcement, room, FL_MAX_DETECTOR_BYTES, JSON_COMPACT)
                              : 0;
    json_decref(announcement);
    if (length > 0 && length <= FL_MAX_DETECTOR_BYTES) {
        parse->header->detector = room;
        parse->header->detector_length = length;
    }
}

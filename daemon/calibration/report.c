#include "daemon/calibration/report.h"

#include <math.h>
#include <time.h>

#include "base/common.h"
#include "daemon/calibration/current.h"

static json_t *reference_json(const struct fl_reference *reference)
{
    if (!reference)
        return json_null();
    if (reference->values)
        return json_pack("{sI sf}", "frames", reference->frames, "mean", reference->mean);
    if (reference->set)
        return json_pack("{sI}", "pixels", (json_int_t)reference->count);
    return json_pack("{sn sI}", "pixels", "rectangles", (json_int_t)reference->count);
}

static json_t *correlation_json(const struct fl_correlation *correlation)
{
    json_t *across = json_array(), *down = json_array();
    for (int i = 0; i < FL_NOISE_DISTANCES; i++) {
        json_array_append_new(across, json_real(round(correlation->at[0][i] * 1e4) / 1e4));
        json_array_append_new(down, json_real(round(correlation->at[i][0] * 1e4) / 1e4));
    }
    return json_pack("{so so}", "across", across, "down", down);
}

json_t *fl_calibration_json(const struct fl_calibration *calibration)
{
    const struct fl_shape shape = fl_calibration_shape(calibration);
    json_t *json = json_pack(
        "{so}", "shape", shape.width ? json_pack("[ii]", shape.height, shape.width) : json_null());
    /* Those that few detectors have are left out while they are absent. */
    for (int slot = 0; slot < FL_NAMED_SLOTS; slot++) {
        const struct fl_reference *reference = calibration->references[slot];
        if (reference || slot <= FL_MASK)
            json_object_set_new(json, reference ? reference->name : fl_reference_names[slot],
                                reference_json(reference));
    }

    json_t *flats = json_array();
    for (int rank = fl_calibration_flat_count(calibration); rank--;)
        json_array_append_new(flats, reference_json(fl_calibration_flat(calibration, rank)));
    json_object_set_new(json, "flats", flats);

    json_object_set_new(json, "lag", fl_lag_json(&calibration->lag));

    struct fl_noise_model model = {0};
    json_object_set_new(
        json, "noise_model",
        fl_calibration_noise(calibration, &model)
            ? json_pack("{sf sf}", "gain", model.gain, "read_noise", model.read_noise)
            : json_null());
    json_object_set_new(json, "noise_spectrum",
                        fl_correlation_is_known(&model.quantum)
                            ? json_pack("{so so}", "quantum", correlation_json(&model.quantum),
                                        "electronic", correlation_json(&model.electronic))
                            : json_null());
    return json;
}

static json_t *age_json(int64_t time_s)
{
    return time_s == INT64_MAX ? json_null() : json_integer(FL_MAX(time(NULL) - time_s, 0));
}

json_t *fl_set_json(const struct fl_current *current)
{
    const struct fl_calibration *calibration = &current->settings->recipe.calibration;
    json_t *ages = json_object();
    int64_t oldest_s = INT64_MAX;
    for (int slot = 0; slot < FL_REFERENCE_SLOTS; slot++) {
        const struct fl_reference *reference = calibration->references[slot];
        if (reference && slot < FL_NAMED_SLOTS)
            json_object_set_new(ages, reference->name, age_json(reference->time_s));
        if (reference && reference->values)
            oldest_s = FL_MIN(oldest_s, reference->time_s);
    }
    return json_pack("{ss? sb so so}", "name", *current->label.name ? current->label.name : NULL,
                     "modified", current->label.modified, "age_s", age_json(oldest_s), "ages_s",
                     ages);
}

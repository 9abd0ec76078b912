#include "daemon/calibration/report.h"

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

json_t *fl_calibration_json(const struct fl_calibration *calibration)
{
    const struct fl_shape shape = fl_calibration_shape(calibration);
    json_t *json = json_pack(
        "{so}", "shape", shape.width ? json_pack("[ii]", shape.height, shape.width) : json_null());
    for (int kind = 0; kind < FL_REFERENCE_KINDS; kind++)
        json_object_set_new(json, fl_reference_names[kind],
                            reference_json(calibration->references[kind]));

    json_t *flats = json_array();
    for (int rank = fl_calibration_flat_count(calibration); rank--;)
        json_array_append_new(flats, reference_json(fl_calibration_flat(calibration, rank)));
    json_object_set_new(json, "flats", flats);

    struct fl_noise_model model;
    json_object_set_new(
        json, "noise_model",
        fl_calibration_noise(calibration, &model)
            ? json_pack("{sf sf}", "gain", model.gain, "read_noise", model.read_noise)
            : json_null());
    return json;
}

json_t *fl_markers_json(const struct fl_markers *markers)
{
    json_t *list = json_array();
    if (markers->all_ones)
        json_array_append_new(list, json_string("ones"));
    for (int i = 0; i < markers->count; i++)
        json_array_append_new(list, json_real(markers->values[i]));
    return list;
}

/* The member `lag` of a set's file. */
#include "daemon/calibration/set_member.h"

json_t *fl_lag_json(const struct fl_lag *lag)
{
    if (!lag->terms)
        return json_null();
    json_t *json = json_pack("{s[] s[]}", "a", "b");
    int rc = 0;
    for (int i = 0; i < lag->terms; i++)
        rc |= json_array_append_new(json_object_get(json, "a"), json_real(lag->rates[i])) |
              json_array_append_new(json_object_get(json, "b"), json_real(lag->shares[i]));
    if (rc == 0)
        return json;
    json_decref(json);
    return NULL;
}

json_t *fl_set_write_lag(const struct fl_set *set, struct fl_set_arrays *arrays)
{
    (void)arrays;
    return fl_lag_json(&set->calibration.lag);
}

int fl_set_read_lag(struct fl_set *set, json_t *entry, const struct fl_set_source *source,
                    struct fl_error *error)
{
    (void)source;
    const json_t *a = json_object_get(entry, "a"), *b = json_object_get(entry, "b");
    if (json_array_size(a) != json_array_size(b) || json_array_size(a) > FL_MAX_LAG_TERMS)
        return fl_set_misdescribed(error);

    struct fl_lag *lag = &set->calibration.lag;
    lag->terms = (int)json_array_size(a);
    for (int i = 0; i < lag->terms; i++) {
        lag->rates[i] = json_number_value(json_array_get(a, i));
        lag->shares[i] = json_number_value(json_array_get(b, i));
    }
    return fl_lag_is_valid(lag) ? 0 : fl_set_misdescribed(error);
}

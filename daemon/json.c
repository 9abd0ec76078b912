#include "daemon/json.h"

#include <math.h>
#include <stdbool.h>

json_t *fl_json_object(const struct fl_json_member *members, size_t count)
{
    json_t *object = json_object();
    bool whole = true;
    for (size_t i = 0; i < count; i++)
        whole &= json_object_set_new(object, members[i].key, members[i].value) == 0;
    if (whole)
        return object;
    json_decref(object);
    return NULL;
}

json_t *fl_json_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

#include "daemon/json.h"

#include <limits.h>
#include <math.h>

#include "base/text.h"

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

json_t *fl_json_path(const char *path)
{
    char printable[PATH_MAX];
    fl_text_printable(printable, sizeof printable, path);
    return *path ? json_string(printable) : json_null();
}

json_t *fl_json_words(const char *const *words)
{
    json_t *array = json_array();
    while (*words)
        json_array_append_new(array, json_string(*words++));
    return array;
}

#include "clients/ctl/description.h"

#include "base/embedded.h"

json_t *fl_description(const char *table)
{
    static json_t *description;
    const struct fl_embedded_file *file = fl_embedded_files;
    if (!description)
        description = json_loadb((const char *)file->bytes, file->length, 0, NULL);
    return json_object_get(description, table);
}

const char *fl_described(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

#include "daemon/calibration/set_member.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "arrays are stored as they lie in memory");

struct fl_array fl_set_image(struct fl_shape shape, bool of_floats, const char *format, ...)
{
    struct fl_array array = {.rank = 2,
                             .axes = {shape.height, shape.width},
                             .bytes = fl_shape_pixels(shape) * (of_floats ? sizeof(float) : 1)};
    snprintf(array.type, sizeof array.type, "%s", of_floats ? "<f4" : "|u1");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(array.name, sizeof array.name, format, arguments);
    va_end(arguments);
    return array;
}

void fl_set_add_array(struct fl_set_arrays *arrays, struct fl_array form, const void *data)
{
    assert(arrays->count < FL_MAX_ARRAYS);
    form.data = (void *)data;
    arrays->each[arrays->count++] = form;
}

int fl_set_read_array(struct fl_array *array, const struct fl_set_source *source,
                      struct fl_error *error)
{
    const struct fl_array expected = *array;
    const int rc = fl_archive_read(array, source->file, expected.bytes, error);
    if (rc < 0)
        return fl_fail_in(error, rc, expected.name);
    if (strcmp(array->type, expected.type) != 0 || array->rank != 2 ||
        array->axes[0] != expected.axes[0] || array->axes[1] != expected.axes[1] ||
        array->bytes != expected.bytes)
        return fl_fail(error, -EBADMSG, "%s: expected an array of %d rows of %d %s", expected.name,
                       (int)expected.axes[0], (int)expected.axes[1], expected.type);
    return 0;
}

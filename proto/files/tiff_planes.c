#include "proto/files/tiff_planes.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"

static double number_after(const char *text, const char *key, double otherwise)
{
    const char *at = strstr(text, key);
    const double number = at ? strtod(at + strlen(key), NULL) : otherwise;
    return isfinite(number) ? number : otherwise;
}

static uint64_t count_after(const char *text, const char *key)
{
    const double count = number_after(text, key, 1);
    return (uint64_t)FL_CLAMP(count, 1, 1 << 21);
}

static void read_imagej(struct fl_tiff_planes *planes, const char *text)
{
    planes->is_imagej = planes->may_follow_first = true;
    planes->announced = count_after(text, "\nimages=");
    planes->channels = count_after(text, "\nchannels=");
    /* Function 0 is a straight line, which is also how signed pixels are stored. */
    if (number_after(text, "\ncf=", -1) == 0) {
        planes->offset = number_after(text, "\nc0=", 0);
        planes->scale = number_after(text, "\nc1=", 1);
    }
}

static void read_ome(struct fl_tiff_planes *planes, const char *text, uint64_t stored)
{
    static const char key[] = "DimensionOrder=\"XY";
    const char *order = strstr(text, key);
    const uint64_t z = count_after(text, " SizeZ=\""), t = count_after(text, " SizeT=\"");
    const uint64_t c = count_after(text, " SizeC=\"");
    /* Otherwise the series is spread over files, each of which gives its own pages. */
    if (!order || (strstr(text, "FileName=") && stored != z * t * c))
        return;

    planes->announced = z * t * c;
    planes->channels = c;
    for (order += strlen(key); *order == 'Z' || *order == 'T'; order++)
        planes->stride = FL_MIN(planes->stride * (*order == 'Z' ? z : t), z * t);
}

static int read_shaped(struct fl_tiff_planes *planes, const json_t *root, uint64_t stored,
                       struct fl_error *error)
{
    const json_t *shape = json_object_get(root, "shape");
    const char *axes = json_string_value(json_object_get(root, "axes"));
    size_t rank = json_array_size(shape);
    planes->samples_are_planes = rank > 0;
    axes = axes && strlen(axes) == rank ? axes : NULL;
    while (rank > 2 && json_integer_value(json_array_get(shape, rank - 1)) == 1 &&
           (!axes || axes[rank - 1] != 'X'))
        rank--;
    if (axes && rank >= 2 && axes[rank - 1] != 'S' && strncmp(axes + rank - 2, "YX", 2) != 0)
        return fl_fail(error, -EINVAL, "its axes are %s, expected pages of Y and X", axes);

    uint64_t count = 1, channels = 1, stride = 1;
    for (size_t i = FL_MAX(rank, 2) - 2; i-- > 0 && count < UINT32_MAX;) {
        const uint64_t size = (uint32_t)json_integer_value(json_array_get(shape, i));
        stride = axes && axes[i] == 'C' ? count : stride;
        channels = axes && axes[i] == 'C' ? size : channels;
        count *= size;
    }
    /* Other programs copy the description to a file of fewer pages. */
    planes->may_follow_first = json_is_true(json_object_get(root, "truncated"));
    if (count > 0 && (planes->may_follow_first || count == stored)) {
        planes->announced = count;
        planes->channels = channels;
        planes->stride = stride;
    }
    return 0;
}

int fl_tiff_planes_read(struct fl_tiff_planes *planes, const char *description, uint64_t stored,
                        struct fl_error *error)
{
    *planes = (struct fl_tiff_planes){.channels = 1, .stride = 1};
    if (*description == '{') {
        json_t *root = json_loads(description, 0, NULL);
        const int rc = read_shaped(planes, root, stored, error);
        json_decref(root);
        return rc;
    }
    if (strncmp(description, "ImageJ=", 7) == 0)
        read_imagej(planes, description);
    else if (strstr(description, "<OME"))
        read_ome(planes, description, stored);
    /* Unless told otherwise, writers call the only axis of a stack its channels. */
    if (planes->channels == planes->announced)
        planes->channels = planes->stride = 1;
    return 0;
}

bool fl_tiff_marks_all_ones(const char *description)
{
    static const char lead[] = "fluorod ";
    if (strncmp(description, lead, strlen(lead)) != 0)
        return false;
    json_t *root = json_loads(description + strlen(lead), JSON_DECODE_INT_AS_REAL, NULL);
    const json_t *raw = json_object_get(root, "raw_header");
    const bool marks = json_object_get(raw ? raw : json_object_get(root, "header"), "invalid");
    json_decref(root);
    return marks;
}

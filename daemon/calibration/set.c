#include "daemon/calibration/set.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "proto/files/archive.h"
#include "proto/files/write.h"

#define FORMAT "fluorod calibration set"
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum {
    VERSION = 1,
    MAX_INFO_BYTES = 64 << 10,
    MAX_LIST_BYTES = 1 << 30,
};

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "arrays are stored as they lie in memory");
_Static_assert(1 + 2 * FL_REFERENCE_SLOTS <= FL_MAX_ARRAYS, "an archive holds a whole set");

int fl_set_check_name(const char *name, struct fl_error *error)
{
    if (strspn(name, ALPHANUMERIC) && !name[strspn(name, ALPHANUMERIC "._-")] &&
        strlen(name) <= FL_MAX_SET_NAME)
        return 0;
    return fl_fail(error, -EINVAL,
                   "the set's name is '%.80s', expected up to %d letters, digits, '.', '_' or '-', "
                   "starting with a letter or digit",
                   name, FL_MAX_SET_NAME);
}

static enum fl_reference_kind kind_of(int slot)
{
    return slot < FL_REFERENCE_KINDS ? slot : FL_FLAT;
}

/* An array of the slot's reference: its name, and the form that it has as an image. */
static struct fl_array image_array(int slot, const char *suffix, struct fl_shape shape)
{
    const bool is_set = fl_reference_is_set(kind_of(slot));
    struct fl_array array = {.rank = 2,
                             .axes = {shape.height, shape.width},
                             .bytes = fl_shape_pixels(shape) * (is_set ? 1 : sizeof(float))};
    snprintf(array.type, sizeof array.type, "%s", is_set ? "|u1" : "<f4");
    if (slot < FL_REFERENCE_KINDS)
        snprintf(array.name, sizeof array.name, "%s%s", fl_reference_names[slot], suffix);
    else
        snprintf(array.name, sizeof array.name, "flat_%d%s", slot - FL_REFERENCE_KINDS + 2, suffix);
    return array;
}

static struct fl_array list_array(int slot, size_t count)
{
    struct fl_array array = {"", "<i4", 2, {count, 4}, .bytes = count * sizeof(struct fl_rect)};
    snprintf(array.name, sizeof array.name, "%s_list", fl_reference_names[kind_of(slot)]);
    return array;
}

/* Adds the reference's arrays at `*next`, and returns its description. */
static json_t *describe(const struct fl_reference *reference, int slot, struct fl_array **next)
{
    json_t *entry = json_pack("{sI sI}", "time", reference->time_s, "frames", reference->frames);
    int rc = 0;
    if (reference->rects) {
        **next = list_array(slot, reference->count);
        (*next)++->data = reference->rects;
        rc = json_object_set_new(entry, "rectangles", json_integer((json_int_t)reference->count));
    } else {
        **next = image_array(slot, "", reference->shape);
        (*next)++->data = reference->set ? (void *)reference->set : reference->values;
    }
    if (reference->variances) {
        **next = image_array(slot, "_variance", reference->shape);
        (*next)++->data = reference->variances;
        rc = json_object_set_new(entry, "noise",
                                 json_pack("{sf sf}", "level", reference->noise.level, "variance",
                                           reference->noise.variance));
    }
    if (reference->found) {
        **next = image_array(slot, "_found", reference->shape);
        (*next)++->data = reference->found;
        rc = json_object_set_new(entry, "found", json_true());
    }
    if (rc == 0)
        return entry;
    json_decref(entry);
    return NULL;
}

bool fl_set_encode(FILE *stream, const void *set)
{
    const struct fl_calibration *calibration = ((const struct fl_set *)set)->calibration;
    const struct fl_set_label *label = ((const struct fl_set *)set)->label;
    struct fl_array arrays[FL_MAX_ARRAYS] = {{"info"}}, *next = arrays + 1;
    json_t *entries = json_object();
    bool whole = true;
    for (int slot = 0; slot < FL_REFERENCE_SLOTS; slot++)
        if (calibration->references[slot])
            whole &= json_object_set_new(entries, image_array(slot, "", (struct fl_shape){0}).name,
                                         describe(calibration->references[slot], slot, &next)) == 0;

    const struct fl_shape shape = fl_calibration_shape(calibration);
    json_t *info = json_pack(
        "{ss si ss? sb sI so so so*}", "format", FORMAT, "version", VERSION, "name",
        *label->name ? label->name : NULL, "modified", label->modified, "time",
        (json_int_t)time(NULL), "shape",
        shape.width ? json_pack("[ii]", shape.height, shape.width) : json_null(), "references",
        entries, "configured", label->configured ? json_integer(label->configured) : NULL);
    char *text = whole ? json_dumps(info, 0) : NULL;
    json_decref(info);
    if (!text) {
        errno = ENOMEM;
        return false;
    }

    arrays[0].data = text;
    arrays[0].bytes = strlen(text);
    snprintf(arrays[0].type, sizeof arrays[0].type, "|S%u", (unsigned)arrays[0].bytes);
    const bool written = fl_archive_encode(stream, arrays, next - arrays);
    free(text);
    return written;
}

int fl_set_write(const char *path, const struct fl_calibration *calibration,
                 const struct fl_set_label *label, struct fl_error *error)
{
    return fl_file_replace(path, fl_set_encode, &(struct fl_set){calibration, label}, error);
}

int fl_set_read_info(json_t **info, const struct fl_file *file, struct fl_error *error)
{
    struct fl_array array = {"info"};
    const int rc = fl_archive_read(&array, file, MAX_INFO_BYTES, error);
    if (rc < 0 && rc != -ENOENT)
        return rc;
    json_t *json = rc == 0 ? json_loadb(array.data, array.bytes, 0, NULL) : NULL;
    free(array.data);

    const char *format = "";
    json_int_t version = 0;
    json_unpack(json, "{ss sI}", "format", &format, "version", &version);
    const bool is_set = strcmp(format, FORMAT) == 0 && version >= 1;
    if (is_set && version <= VERSION) {
        *info = json;
        return 0;
    }
    json_decref(json);
    if (!is_set)
        return fl_fail(error, -EBADMSG, "this is no calibration set: it lacks the description");
    return fl_fail(error, -ENOTSUP,
                   "the set is of version %lld, from a newer fluorod; this one reads up to %d",
                   version, VERSION);
}

/* Reads the data of an array whose form is known. */
static int read_array(struct fl_array *array, const struct fl_file *file, struct fl_error *error)
{
    const struct fl_array expected = *array;
    const int rc = fl_archive_read(array, file, expected.bytes, error);
    if (rc < 0)
        return fl_fail_in(error, rc, expected.name);
    if (strcmp(array->type, expected.type) != 0 || array->rank != 2 ||
        array->axes[0] != expected.axes[0] || array->axes[1] != expected.axes[1] ||
        array->bytes != expected.bytes)
        return fl_fail(error, -EBADMSG, "%s: expected an array of %d rows of %d %s", expected.name,
                       (int)expected.axes[0], (int)expected.axes[1], expected.type);
    return 0;
}

static int read_list(struct fl_reference **out, int slot, size_t count, const struct fl_file *file,
                     struct fl_error *error)
{
    struct fl_array list = list_array(slot, count);
    int rc = read_array(&list, file, error);
    if (rc == 0)
        rc = fl_reference_from_rects(out, kind_of(slot), list.data, count, error);
    free(list.data);
    return rc;
}

static void copy_plane(const struct fl_array *array, float *values, uint8_t *set)
{
    if (values)
        memcpy(values, array->data, array->bytes);
    for (size_t i = 0; set && i < array->bytes; i++)
        set[i] = ((const uint8_t *)array->data)[i] != 0;
}

static int read_image(struct fl_reference **out, int slot, struct fl_shape shape, bool two_planes,
                      const struct fl_file *file, struct fl_error *error)
{
    const bool is_set = fl_reference_is_set(kind_of(slot));
    struct fl_array first = image_array(slot, "", shape);
    struct fl_array second = image_array(slot, is_set ? "_found" : "_variance", shape);
    int rc = read_array(&first, file, error);
    if (rc == 0 && two_planes)
        rc = read_array(&second, file, error);
    if (rc == 0)
        rc = fl_reference_create(out, kind_of(slot), shape, two_planes, error);
    if (rc == 0) {
        copy_plane(&first, (*out)->values, (*out)->set);
        if (two_planes)
            copy_plane(&second, (*out)->variances, (*out)->found);
        fl_reference_sum_up(*out);
    }
    free(first.data);
    free(second.data);
    return rc;
}

static int misdescribed(struct fl_error *error)
{
    return fl_fail(error, -EBADMSG, "the set's description is damaged");
}

static int read_reference(struct fl_reference **out, int slot, json_t *entry, struct fl_shape shape,
                          const struct fl_file *file, struct fl_error *error)
{
    json_int_t time_s, frames, rectangles = -1;
    struct fl_noise_point noise = {0, -1};
    if (json_unpack(entry, "{sI sI s?I s?{sF sF}}", "time", &time_s, "frames", &frames,
                    "rectangles", &rectangles, "noise", "level", &noise.level, "variance",
                    &noise.variance) < 0 ||
        time_s < 0 || frames < 1 || frames > INT64_MAX / 2 ||
        rectangles > MAX_LIST_BYTES / (json_int_t)sizeof(struct fl_rect))
        return misdescribed(error);

    const bool is_set = fl_reference_is_set(kind_of(slot));
    const bool two_planes =
        is_set ? json_is_true(json_object_get(entry, "found")) : noise.variance >= 0;
    const int rc = is_set && rectangles >= 0 ? read_list(out, slot, rectangles, file, error)
                   : shape.width             ? read_image(out, slot, shape, two_planes, file, error)
                                             : misdescribed(error);
    if (rc == 0) {
        (*out)->time_s = time_s;
        (*out)->frames = frames;
        (*out)->noise = noise;
    }
    return rc;
}

/* Further flats go where they were: against another dark, two might now pass for one level. */
static int place(struct fl_calibration *calibration, int slot, struct fl_reference *reference,
                 struct fl_error *error)
{
    if (slot < FL_REFERENCE_KINDS)
        return fl_calibration_put(calibration, reference, error);
    if (fl_flat_slot(fl_calibration_flat_count(calibration)) != slot)
        return misdescribed(error);
    reference->holders++;
    calibration->references[slot] = reference;
    return 0;
}

static int read_references(struct fl_calibration *calibration, const json_t *info,
                           const struct fl_file *file, struct fl_error *error)
{
    const json_t *entries = json_object_get(info, "references");
    json_int_t height = 0, width = 0;
    json_unpack(json_object_get(info, "shape"), "[II!]", &height, &width);
    const bool has_shape = FL_MIN(height, width) >= 1 && FL_MAX(height, width) <= FL_MAX_SIDE;
    const struct fl_shape shape = {has_shape ? (int32_t)width : 0, has_shape ? (int32_t)height : 0};

    int rc = json_is_object(entries) ? 0 : misdescribed(error);
    for (int slot = 0; rc == 0 && slot < FL_REFERENCE_SLOTS; slot++) {
        json_t *entry = json_object_get(entries, image_array(slot, "", shape).name);
        struct fl_reference *reference = NULL;
        if (entry && (rc = read_reference(&reference, slot, entry, shape, file, error)) == 0)
            rc = place(calibration, slot, reference, error);
        fl_reference_release(reference);
    }
    return rc;
}

int fl_set_read(struct fl_calibration *calibration, struct fl_set_label *label,
                const struct fl_file *file, struct fl_error *error)
{
    json_t *info = NULL;
    int rc = fl_set_read_info(&info, file, error);
    if (rc == 0)
        rc = read_references(calibration, info, file, error);

    const char *name = json_string_value(json_object_get(info, "name"));
    *label = (struct fl_set_label){
        .modified = json_is_true(json_object_get(info, "modified")),
        .configured = (uint32_t)json_integer_value(json_object_get(info, "configured")),
    };
    if (name && fl_set_check_name(name, NULL) == 0)
        snprintf(label->name, sizeof label->name, "%s", name);
    json_decref(info);
    if (rc < 0)
        fl_calibration_release(calibration);
    return rc;
}

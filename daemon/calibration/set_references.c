/* The member `references` of a set's file. */
#include <math.h>
#include <stdlib.h>

#include "base/common.h"
#include "daemon/calibration/set_member.h"

enum {
    MAX_LIST_BYTES = 1 << 30
};

_Static_assert(1 + 2 * FL_REFERENCE_SLOTS <= FL_MAX_ARRAYS, "an archive holds a whole set");
_Static_assert(FL_NOISE_DISTANCES == 8, "the format has as many");

/* What a reference is called in the file, and what it is. */
struct stored_as {
    char name[32];
    enum fl_reference_kind kind;
    int rank; /* of a further flat; else 0 */
};

static struct stored_as place_of(const char *name, enum fl_reference_kind kind, int slot)
{
    struct stored_as place = {"", kind, FL_MAX(slot - FL_NAMED_SLOTS + 1, 0)};
    if (place.rank)
        snprintf(place.name, sizeof place.name, "flat_%d", place.rank + 1);
    else
        snprintf(place.name, sizeof place.name, "%s", name);
    return place;
}

/* An array of the reference: its name, and the form that it has as an image. */
static struct fl_array image_array(const struct stored_as *place, const char *suffix,
                                   struct fl_shape shape)
{
    shape.height *= fl_reference_layers(place->kind);
    return fl_set_image(shape, !fl_reference_is_set(place->kind), "%s%s", place->name, suffix);
}

static struct fl_array list_array(const struct stored_as *place, size_t count)
{
    struct fl_array array = {"", "<i4", 2, {count, 4}, .bytes = count * sizeof(struct fl_rect)};
    snprintf(array.name, sizeof array.name, "%s_list", fl_reference_names[place->kind]);
    return array;
}

static json_t *describe_spectrum(const struct fl_reference *reference)
{
    json_t *rows = json_array();
    for (int dy = 0; dy < FL_NOISE_DISTANCES; dy++) {
        const float *at = reference->correlation.at[dy];
        if (json_array_append_new(rows, json_pack("[ffffffff]", at[0], at[1], at[2], at[3], at[4],
                                                  at[5], at[6], at[7])) < 0) {
            json_decref(rows);
            return NULL;
        }
    }
    return json_pack("{sf sf so}", "level", reference->noise.level, "variance",
                     reference->noise.variance, "correlation", rows);
}

/* Adds the reference's arrays, and returns its description. */
static json_t *describe(const struct fl_reference *reference, const struct stored_as *place,
                        struct fl_set_arrays *arrays)
{
    json_t *entry = json_pack("{sI sI}", "time", reference->time_s, "frames", reference->frames);
    int rc = 0;
    if (reference->rects) {
        fl_set_add_array(arrays, list_array(place, reference->count), reference->rects);
        rc = json_object_set_new(entry, "rectangles", json_integer((json_int_t)reference->count));
    } else {
        fl_set_add_array(arrays, image_array(place, "", reference->shape),
                         reference->set ? (void *)reference->set : reference->values);
    }
    if (reference->variances) {
        fl_set_add_array(arrays, image_array(place, "_variance", reference->shape),
                         reference->variances);
        rc = json_object_set_new(entry, "noise",
                                 json_pack("{sf sf}", "level", reference->noise.level, "variance",
                                           reference->noise.variance));
    }
    if (reference->found) {
        fl_set_add_array(arrays, image_array(place, "_found", reference->shape), reference->found);
        rc = json_object_set_new(entry, "found", json_true());
    }
    if (rc == 0 && fl_correlation_is_known(&reference->correlation))
        rc = json_object_set_new(entry, "spectrum", describe_spectrum(reference));
    if (rc == 0)
        return entry;
    json_decref(entry);
    return NULL;
}

json_t *fl_set_write_references(const struct fl_set *set, struct fl_set_arrays *arrays)
{
    json_t *entries = json_object();
    for (int slot = 0; slot < FL_REFERENCE_SLOTS; slot++) {
        const struct fl_reference *reference = set->calibration.references[slot];
        if (!reference)
            continue;
        const struct stored_as place = place_of(reference->name, reference->kind, slot);
        if (json_object_set_new(entries, place.name, describe(reference, &place, arrays)) < 0) {
            json_decref(entries);
            return NULL;
        }
    }
    return entries;
}

static int read_list(struct fl_reference **out, const struct stored_as *place, size_t count,
                     const struct fl_set_source *source, struct fl_error *error)
{
    struct fl_array list = list_array(place, count);
    int rc = fl_set_read_array(&list, source, error);
    if (rc == 0)
        rc = fl_reference_from_rects(out, place->kind, list.data, count, error);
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

static int read_image(struct fl_reference **out, const struct stored_as *place, bool two_planes,
                      const struct fl_set_source *source, struct fl_error *error)
{
    const bool is_set = fl_reference_is_set(place->kind);
    struct fl_array first = image_array(place, "", source->shape);
    struct fl_array second = image_array(place, is_set ? "_found" : "_variance", source->shape);
    int rc = fl_set_read_array(&first, source, error);
    if (rc == 0 && two_planes)
        rc = fl_set_read_array(&second, source, error);
    if (rc == 0)
        rc = fl_reference_create(out, place->kind, source->shape, two_planes, error);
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

static int read_spectrum(struct fl_reference *reference, json_t *entry, struct fl_error *error)
{
    json_t *rows = NULL;
    bool sound = json_unpack(entry, "{sF sF so}", "level", &reference->noise.level, "variance",
                             &reference->noise.variance, "correlation", &rows) == 0;
    for (int dy = 0; sound && dy < FL_NOISE_DISTANCES; dy++) {
        for (int dx = 0; sound && dx < FL_NOISE_DISTANCES; dx++) {
            const json_t *value = json_array_get(json_array_get(rows, dy), dx);
            sound = json_is_number(value) && fabs(json_number_value(value)) <= 1;
            reference->correlation.at[dy][dx] = sound ? (float)json_number_value(value) : 0;
        }
    }
    sound = sound && reference->noise.variance >= 0 && reference->correlation.at[0][0] == 1;
    return sound ? 0 : fl_set_misdescribed(error);
}

static int read_reference(struct fl_reference **out, const struct stored_as *place, json_t *entry,
                          const struct fl_set_source *source, struct fl_error *error)
{
    json_int_t time_s, frames, rectangles = -1;
    struct fl_noise_point noise = {0, -1};
    if (json_unpack(entry, "{sI sI s?I s?{sF sF}}", "time", &time_s, "frames", &frames,
                    "rectangles", &rectangles, "noise", "level", &noise.level, "variance",
                    &noise.variance) < 0 ||
        time_s < 0 || frames < 1 || frames > INT64_MAX / 2 ||
        rectangles > MAX_LIST_BYTES / (json_int_t)sizeof(struct fl_rect))
        return fl_set_misdescribed(error);

    const bool is_set = fl_reference_is_set(place->kind);
    const bool two_planes =
        is_set ? json_is_true(json_object_get(entry, "found")) : noise.variance >= 0;
    const int rc = is_set && rectangles >= 0 ? read_list(out, place, rectangles, source, error)
                   : source->shape.width     ? read_image(out, place, two_planes, source, error)
                                             : fl_set_misdescribed(error);
    if (rc == 0) {
        (*out)->time_s = time_s;
        (*out)->frames = frames;
        (*out)->noise = noise;
    }
    json_t *spectrum = json_object_get(entry, "spectrum");
    return rc == 0 && spectrum ? read_spectrum(*out, spectrum, error) : rc;
}

/* Further flats go where they were: against another dark, two might now pass for one level. */
static int put(struct fl_calibration *calibration, int rank, struct fl_reference *reference,
               struct fl_error *error)
{
    if (!rank)
        return fl_calibration_put(calibration, reference, error);
    if (fl_calibration_flat_count(calibration) != rank)
        return fl_set_misdescribed(error);
    reference->holders++;
    calibration->references[fl_flat_slot(rank)] = reference;
    return 0;
}

static int read_place(struct fl_set *set, struct stored_as place, json_t *entries,
                      const struct fl_set_source *source, struct fl_error *error)
{
    json_t *entry = json_object_get(entries, place.name);
    struct fl_reference *reference = NULL;
    int rc = entry ? read_reference(&reference, &place, entry, source, error) : 0;
    if (entry && rc == 0) {
        if (place.kind == FL_PLANE)
            memcpy(reference->name, place.name, sizeof place.name);
        rc = put(&set->calibration, place.rank, reference, error);
    }
    fl_reference_release(reference);
    return rc;
}

int fl_set_read_references(struct fl_set *set, json_t *entries, const struct fl_set_source *source,
                           struct fl_error *error)
{
    for (void *at = json_object_iter(entries); at; at = json_object_iter_next(entries, at)) {
        const char *name = json_object_iter_key(at);
        const int kind = fl_reference_kind_of(name, NULL);
        if (kind >= 0)
            FL_TRY(read_place(set, place_of(name, kind, kind), entries, source, error));
    }
    for (int slot = FL_NAMED_SLOTS; slot < FL_REFERENCE_SLOTS; slot++)
        FL_TRY(read_place(set, place_of("", FL_FLAT, slot), entries, source, error));
    return 0;
}

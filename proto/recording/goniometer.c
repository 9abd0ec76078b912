#include "proto/recording/goniometer.h"

#include <stdio.h>
#include <string.h>

#include "base/common.h"
#include "proto/recording/objects.h"

/* From the floor to the sample. Any others follow. */
static const char *const usual_order[] = {"omega", "kappa", "chi", "phi"};

bool fl_transformation_describe(hid_t dataset, const char *type, const double vector[3],
                                const char *depends_on)
{
    return fl_attribute_put_text(dataset, "transformation_type", type) &&
           fl_attribute_put_array(dataset, "vector", H5T_NATIVE_DOUBLE, vector, 3) &&
           fl_attribute_put_text(dataset, "depends_on", depends_on);
}

/* Without an underscore, it cannot be the name of another axis's `_end`. That also leaves out
 * `two_theta`, which turns the detector. */
static bool is_axis_name(const char *name)
{
    const size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789");
    return length && length <= 16 && !name[length];
}

/* No detector knows which way an axis points, so these are the usual ones. */
static void vector_of(double vector[3], const char *name, const json_t *axis)
{
    const json_t *given = json_object_get(axis, "vector");
    for (int i = 0; i < 3; i++)
        vector[i] = json_number_value(json_array_get(given, i));
    if (vector[0] == 0 && vector[1] == 0 && vector[2] == 0)
        *(strcmp(name, "chi") == 0 ? &vector[2] : &vector[0]) = strcmp(name, "chi") == 0 ? 1 : -1;
}

/* Returns its column of angles, with a hold for the caller. */
static hid_t begin_turning(struct fl_goniometer *goniometer, struct fl_turning_axis axis,
                           int64_t frames)
{
    struct fl_table *angles = &goniometer->angles;
    char end[48], increment[48];
    snprintf(end, sizeof end, "%s_end", axis.name);
    snprintf(increment, sizeof increment, "%s_increment_set", axis.name);
    goniometer->turning[goniometer->count++] = axis;

    const hid_t starts = fl_table_number_column(angles, axis.name);
    const bool done =
        fl_attribute_put_text(starts, "units", "deg") &&
        fl_attribute_put_text(fl_table_number_column(angles, end), "units", "deg") &&
        fl_field_put_number(angles->group, increment, axis.increment * (double)frames, "deg");
    return done && H5Iinc_ref(starts) >= 0 ? starts : H5I_INVALID_HID;
}

/* `above` is the path of the axis that it sits on, and becomes its own. */
struct mounting {
    const char *sample_path;
    char above[128];
    int count;
    int64_t frames;
};

static bool put_axis(struct fl_goniometer *goniometer, struct mounting *mounting, const char *name,
                     const json_t *said)
{
    struct fl_turning_axis axis = {.start = json_number_value(json_object_get(said, "start")),
                                   .increment =
                                       json_number_value(json_object_get(said, "increment"))};
    /* Stream V1 lists all axes that there could be. */
    const bool is_idle = axis.start == 0 && axis.increment == 0 && strcmp(name, "omega") != 0;
    if (!json_is_object(said) || !is_axis_name(name) || is_idle ||
        mounting->count == FL_MAX_GONIOMETER_AXES)
        return true;
    snprintf(axis.name, sizeof axis.name, "%s", name);
    mounting->count++;

    double vector[3];
    vector_of(vector, name, said);
    const hid_t dataset = axis.increment != 0 ? begin_turning(goniometer, axis, mounting->frames)
                                              : fl_field_create_number(goniometer->angles.group,
                                                                       name, axis.start, "deg");
    const bool done = fl_transformation_describe(dataset, "rotation", vector, mounting->above);
    fl_hdf5_release(dataset);
    snprintf(mounting->above, sizeof mounting->above, "%s/transformations/%s",
             mounting->sample_path, name);
    return done;
}

bool fl_goniometer_begin(struct fl_goniometer *goniometer, hid_t sample, const char *path,
                         const json_t *axes, int64_t frames)
{
    struct mounting mounting = {path, ".", .frames = frames};
    goniometer->angles.group = fl_group_create(sample, "transformations", "NXtransformations");
    bool done = goniometer->angles.group >= 0;
    for (size_t i = 0; i < FL_COUNT(usual_order); i++)
        done &=
            put_axis(goniometer, &mounting, usual_order[i], json_object_get(axes, usual_order[i]));

    const char *name;
    const json_t *axis;
    json_object_foreach ((json_t *)axes, name, axis) {
        bool is_usual = false;
        for (size_t i = 0; i < FL_COUNT(usual_order); i++)
            is_usual |= strcmp(name, usual_order[i]) == 0;
        done &= is_usual || put_axis(goniometer, &mounting, name, axis);
    }
    return done && fl_field_put_text(sample, "depends_on", mounting.above);
}

bool fl_goniometer_add(struct fl_goniometer *goniometer, int64_t first, int64_t last)
{
    bool done = true;
    for (int i = 0; done && i < goniometer->count; i++) {
        const struct fl_turning_axis *axis = &goniometer->turning[i];
        char end[48];
        snprintf(end, sizeof end, "%s_end", axis->name);
        done = fl_table_set_number(&goniometer->angles, axis->name,
                                   axis->start + axis->increment * (double)first) &&
               fl_table_set_number(&goniometer->angles, end,
                                   axis->start + axis->increment * ((double)last + 1));
    }
    return done && (!goniometer->count || fl_table_end_row(&goniometer->angles));
}

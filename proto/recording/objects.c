#include "proto/recording/objects.h"

#include <stdio.h>

#include "base/common.h"
#include "proto/recording/driver.h"

enum {
    MAX_RANK = 3,
    /* For the last chunk of a column. */
    CHUNK_CACHE_BYTES = 64 << 10,
};

hid_t fl_text_type(void)
{
    static hid_t type = H5I_INVALID_HID;
    if (type < 0 && (type = H5Tcopy(H5T_C_S1)) >= 0) {
        H5Tset_size(type, H5T_VARIABLE);
        H5Tset_cset(type, H5T_CSET_UTF8);
    }
    return type;
}

static hid_t space_of(hsize_t count)
{
    return count ? H5Screate_simple(1, &count, NULL) : H5Screate(H5S_SCALAR);
}

bool fl_attribute_put_array(hid_t object, const char *name, hid_t type, const void *values,
                            hsize_t count)
{
    const hid_t space = space_of(count);
    const hid_t attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    const bool done = H5Awrite(attribute, type, values) >= 0;
    fl_hdf5_release(attribute);
    fl_hdf5_release(space);
    return done;
}

bool fl_attribute_put(hid_t object, const char *name, hid_t type, const void *value)
{
    return fl_attribute_put_array(object, name, type, value, 0);
}

bool fl_attribute_change(hid_t object, const char *name, hid_t type, const void *value)
{
    const hid_t attribute = H5Aopen(object, name, H5P_DEFAULT);
    const bool done = H5Awrite(attribute, type, value) >= 0;
    fl_hdf5_release(attribute);
    return done;
}

bool fl_attribute_put_text(hid_t object, const char *name, const char *text)
{
    return fl_attribute_put(object, name, fl_text_type(), &text);
}

static hid_t create_field(hid_t group, const char *name, hid_t type, const void *values,
                          hsize_t count)
{
    const hid_t space = space_of(count);
    const hid_t field = H5Dcreate2(group, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    const bool done = H5Dwrite(field, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0;
    fl_hdf5_release(space);
    if (done)
        return field;
    fl_hdf5_release(field);
    return H5I_INVALID_HID;
}

bool fl_field_put_array(hid_t group, const char *name, hid_t type, const void *values,
                        hsize_t count)
{
    const hid_t field = create_field(group, name, type, values, count);
    fl_hdf5_release(field);
    return field >= 0;
}

bool fl_field_put_text(hid_t group, const char *name, const char *text)
{
    return fl_field_put_array(group, name, fl_text_type(), &text, 0);
}

bool fl_field_put_time(hid_t group, const char *name, int64_t time_ns)
{
    const time_t seconds = time_ns / FL_NS_PER_S;
    struct tm utc;
    char text[48];
    const size_t length = strftime(text, sizeof text, "%FT%T", gmtime_r(&seconds, &utc));
    snprintf(text + length, sizeof text - length, ".%06dZ", (int)(time_ns % FL_NS_PER_S / 1000));
    return fl_field_put_text(group, name, text);
}

hid_t fl_field_create_number(hid_t group, const char *name, double value, const char *units)
{
    const hid_t field = create_field(group, name, H5T_NATIVE_DOUBLE, &value, 0);
    if (fl_attribute_put_text(field, "units", units))
        return field;
    fl_hdf5_release(field);
    return H5I_INVALID_HID;
}

bool fl_field_put_number(hid_t group, const char *name, double value, const char *units)
{
    const hid_t field = fl_field_create_number(group, name, value, units);
    fl_hdf5_release(field);
    return field >= 0;
}

hid_t fl_group_create(hid_t parent, const char *name, const char *nexus_class)
{
    const hid_t group = fl_driver_create_group(parent, name);
    if (fl_attribute_put_text(group, "NX_class", nexus_class))
        return group;
    fl_hdf5_release(group);
    return H5I_INVALID_HID;
}

hid_t fl_dataset_create(hid_t group, const char *name, hid_t type, int rank, const hsize_t *chunk,
                        hid_t creation)
{
    hsize_t extent[MAX_RANK] = {0}, largest[MAX_RANK] = {H5S_UNLIMITED};
    for (int axis = 1; axis < rank; axis++)
        extent[axis] = largest[axis] = chunk[axis];

    const hid_t space = H5Screate_simple(rank, extent, largest);
    const hid_t access = H5Pcreate(H5P_DATASET_ACCESS);
    const hid_t dataset = H5Pset_chunk(creation, rank, chunk) < 0 ||
                                  H5Pset_chunk_cache(access, 7, CHUNK_CACHE_BYTES, 1) < 0
                              ? H5I_INVALID_HID
                              : H5Dcreate2(group, name, type, space, H5P_DEFAULT, creation, access);
    fl_hdf5_release(access);
    fl_hdf5_release(space);
    fl_hdf5_release(creation);
    return dataset;
}

bool fl_dataset_append(hid_t dataset, hsize_t first, hsize_t count, hid_t type, const void *values)
{
    hsize_t extent[MAX_RANK];
    const hid_t space = H5Dget_space(dataset);
    const int rank = H5Sget_simple_extent_dims(space, extent, NULL);
    extent[0] = first + count;
    bool done = rank > 0 && H5Dset_extent(dataset, extent) >= 0;

    if (done && values) {
        const hsize_t start[MAX_RANK] = {first};
        done = H5Sset_extent_simple(space, rank, extent, NULL) >= 0;
        extent[0] = count;
        const hid_t memory = H5Screate_simple(rank, extent, NULL);
        done = done && H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, extent, NULL) >= 0 &&
               H5Dwrite(dataset, type, memory, space, H5P_DEFAULT, values) >= 0;
        fl_hdf5_release(memory);
    }
    fl_hdf5_release(space);
    return done;
}

#include "proto/files/hdf5_objects.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/common.h"
#include "base/text.h"

enum {
    MAX_STRINGS = 64
};

const char *fl_hdf5_leaf(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash ? slash + 1 : name;
}

struct fl_hdf5_name fl_hdf5_join(const char *group, const char *relative)
{
    struct fl_hdf5_name name;
    struct fl_text text = fl_text_over(name.text, sizeof name.text);
    const bool separated = !*fl_hdf5_leaf(group) && *group;
    fl_text_add(&text, "%s%s%s", group, separated || *relative == '/' ? "" : "/", relative);
    return name;
}

struct fl_hdf5_name fl_hdf5_sibling(const char *name, const char *leaf)
{
    struct fl_hdf5_name sibling;
    struct fl_text text = fl_text_over(sibling.text, sizeof sibling.text);
    fl_text_add(&text, "%.*s%s", (int)(fl_hdf5_leaf(name) - name), name, leaf);
    return sibling;
}

bool fl_hdf5_read_sizes(hid_t dataset, struct fl_axes *axes)
{
    hsize_t sizes[H5S_MAX_RANK];
    const hid_t space = H5Dget_space(dataset);
    *axes = (struct fl_axes){H5Sget_simple_extent_dims(space, sizes, NULL)};
    fl_hdf5_release(space);
    for (int i = 0; i < FL_MIN(axes->rank, FL_MAX_RANK); i++)
        axes->sizes[i] = sizes[i];
    return axes->rank >= 0 && axes->rank <= FL_MAX_RANK;
}

/* h5py stores booleans as an enumeration. */
bool fl_hdf5_read_type(hid_t dataset, struct fl_sample_type *type)
{
    const hid_t stored = H5Dget_type(dataset);
    const H5T_class_t class = H5Tget_class(stored);
    const bool is_unsigned = class == H5T_INTEGER && H5Tget_sign(stored) == H5T_SGN_NONE;
    *type = (struct fl_sample_type){class == H5T_FLOAT ? 'f'
                                    : is_unsigned      ? 'u'
                                                       : 'i',
                                    (uint8_t)H5Tget_size(stored)};
    fl_hdf5_release(stored);
    return class == H5T_INTEGER || class == H5T_FLOAT || class == H5T_ENUM;
}

static void add_strings(struct fl_text *text, hid_t object, hid_t type, hssize_t count)
{
    union {
        char *pointers[MAX_STRINGS];
        char bytes[MAX_STRINGS * 256];
    } strings = {0};
    const size_t size = H5Tget_size(type);
    if (H5Tget_class(type) != H5T_STRING || count < 1 || count > MAX_STRINGS ||
        size > sizeof strings / (size_t)count)
        return;
    if ((H5Iget_type(object) == H5I_ATTR
             ? H5Aread(object, type, &strings)
             : H5Dread(object, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, &strings)) < 0)
        return;

    for (hssize_t i = 0; i < count; i++) {
        fl_text_add(text, "%s", i ? ":" : "");
        if (H5Tis_variable_str(type) <= 0) {
            fl_text_add(text, "%.*s", (int)size, strings.bytes + (size_t)i * size);
        } else if (strings.pointers[i]) {
            fl_text_add(text, "%s", strings.pointers[i]);
            H5free_memory(strings.pointers[i]);
        }
    }
}

bool fl_hdf5_read_text(hid_t file, const char *name, const char *attribute, char *out, size_t size)
{
    struct fl_text text = fl_text_over(out, size);
    const hid_t object = attribute
                             ? H5Aopen_by_name(file, name, attribute, H5P_DEFAULT, H5P_DEFAULT)
                             : H5Dopen2(file, name, H5P_DEFAULT);
    if (object < 0)
        return false;
    const hid_t stored = attribute ? H5Aget_type(object) : H5Dget_type(object);
    const hid_t type = H5Tget_native_type(stored, H5T_DIR_DEFAULT);
    const hid_t space = attribute ? H5Aget_space(object) : H5Dget_space(object);
    add_strings(&text, object, type, H5Sget_simple_extent_npoints(space));
    fl_hdf5_release(space);
    fl_hdf5_release(type);
    fl_hdf5_release(stored);
    fl_hdf5_release(object);
    return text.length > 0;
}

bool fl_hdf5_is_same(hid_t file, const char *name, const char *other)
{
    /* Both at once: a linked file keeps its number only while it is open. */
    const hid_t a = H5Oopen(file, name, H5P_DEFAULT), b = H5Oopen(file, other, H5P_DEFAULT);
    H5O_info_t first, second;
    const bool same = H5Oget_info2(a, &first, H5O_INFO_BASIC) >= 0 &&
                      H5Oget_info2(b, &second, H5O_INFO_BASIC) >= 0 &&
                      first.fileno == second.fileno && first.addr == second.addr;
    fl_hdf5_release(a);
    fl_hdf5_release(b);
    return same;
}

bool fl_hdf5_has_link(hid_t file, const char *name)
{
    return H5Lexists(file, name, H5P_DEFAULT) > 0;
}

int fl_hdf5_dead_link(hid_t file, const char *name, struct fl_error *error)
{
    H5L_info_t link;
    char value[FL_HDF5_NAME_BYTES] = "";
    const char *target = value;
    if (H5Lget_info(file, name, &link, H5P_DEFAULT) < 0)
        return fl_fail(error, -ENOENT, "there is no %.200s", name);
    if (link.type == H5L_TYPE_HARD)
        return fl_fail(error, -EINVAL, "%.200s is damaged, or no dataset", name);
    if (H5Lget_val(file, name, value, sizeof value - 1, H5P_DEFAULT) >= 0 &&
        link.type == H5L_TYPE_EXTERNAL)
        H5Lunpack_elink_val(value, sizeof value, NULL, &target, NULL);
    return fl_fail(error, -ENOENT, "%.200s links to %.200s, which is missing or lacks it", name,
                   target);
}

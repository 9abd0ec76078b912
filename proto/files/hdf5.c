/* HDF5, with the layouts of Data Exchange and NeXus. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/common.h"
#include "base/text.h"
#include "proto/files/formats.h"
#include "proto/files/libhdf5.h"

enum {
    MAX_NAME_BYTES = 2048,
    CHUNK_CACHE_BYTES = 256 << 20,
    KEY_FLAT = 1,
    KEY_DARK = 2,
    /* In NeXus's pixel_mask, the upper bits only tag pixels that are good. */
    NEXUS_BAD_BITS = 0xffff,
};

/* How well a dataset suits the role. */
enum fit {
    FIT_NONE,
    FIT_OTHER_ROLE,
    FIT_IMAGE,
    FIT_KEYED,
    FIT_NAMED,
};

struct search {
    enum fl_image_role role;
    const char *root;
    enum fit fit;
    int count; /* of different datasets that fit so well */
    char name[MAX_NAME_BYTES];
    hid_t dataset; /* the first of them: its file keeps its number only while it is open */
    char names[200];
    struct fl_text list; /* over `names` */
    bool is_scan;        /* something has another role, so an image without one shows the object */
    char lost[MAX_NAME_BYTES]; /* a link that would have suited, but leads nowhere */
};

static const char *leaf_of(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash ? slash + 1 : name;
}

/* Returns the rank, or -1. */
static int read_axes(hid_t dataset, uint64_t axes[FL_MAX_RANK])
{
    hsize_t sizes[H5S_MAX_RANK];
    const hid_t space = H5Dget_space(dataset);
    const int rank = H5Sget_simple_extent_dims(space, sizes, NULL);
    fl_hdf5_release(space);
    for (int i = 0; i < FL_MIN(rank, FL_MAX_RANK); i++)
        axes[i] = sizes[i];
    return rank > FL_MAX_RANK ? -1 : rank;
}

/* h5py stores booleans as an enumeration. */
static bool read_type(hid_t dataset, struct fl_sample_type *out)
{
    const hid_t type = H5Dget_type(dataset);
    const H5T_class_t class = H5Tget_class(type);
    const bool is_unsigned = class == H5T_INTEGER && H5Tget_sign(type) == H5T_SGN_NONE;
    *out = (struct fl_sample_type){class == H5T_FLOAT ? 'f'
                                   : is_unsigned      ? 'u'
                                                      : 'i',
                                   (uint8_t)H5Tget_size(type)};
    fl_hdf5_release(type);
    return class == H5T_INTEGER || class == H5T_FLOAT || class == H5T_ENUM;
}

static bool has_key(enum fl_image_role role)
{
    return role == FL_ROLE_DARK || role == FL_ROLE_FLAT;
}

/* Opens the image_key beside NeXus's `data`. */
static hid_t open_keys(hid_t location, const char *name)
{
    const char *leaf = leaf_of(name);
    if (strcmp(leaf, "data") != 0)
        return H5I_INVALID_HID;
    char path[MAX_NAME_BYTES + sizeof "image_key"];
    snprintf(path, sizeof path, "%.*simage_key", (int)(leaf - name), name);
    return H5Dopen2(location, path, H5P_DEFAULT);
}

static enum fit fit_by_name(hid_t location, const char *name, enum fl_image_role role)
{
    static const char *const known[] = {"data_dark", "dark", "data_white", "data_flat",
                                        "flat",      "gain", "pixel_mask", NULL};
    static const enum fl_image_role roles[] = {FL_ROLE_DARK, FL_ROLE_DARK, FL_ROLE_FLAT,
                                               FL_ROLE_FLAT, FL_ROLE_FLAT, FL_ROLE_GAIN,
                                               FL_ROLE_MAP};
    const int index = fl_choice_find(known, leaf_of(name));
    if (index >= 0)
        return roles[index] == role          ? FIT_NAMED
               : roles[index] == FL_ROLE_MAP ? FIT_NONE
                                             : FIT_OTHER_ROLE;

    const hid_t keys = open_keys(location, name);
    fl_hdf5_release(keys);
    return keys < 0 ? FIT_IMAGE : has_key(role) ? FIT_KEYED : FIT_OTHER_ROLE;
}

static bool is_same_object(hid_t a, hid_t b)
{
    H5O_info_t first, second;
    return H5Oget_info(a, &first) >= 0 && H5Oget_info(b, &second) >= 0 &&
           first.fileno == second.fileno && first.addr == second.addr;
}

/* Takes over `dataset`. */
static void consider(struct search *search, hid_t dataset, const char *name, enum fit fit)
{
    if (fit > search->fit) {
        fl_hdf5_release(search->dataset);
        search->dataset = dataset;
        search->fit = fit;
        search->count = 1;
        snprintf(search->name, sizeof search->name, "%s", name);
        search->list = fl_text_over(search->names, sizeof search->names);
        fl_text_add(&search->list, "%s", name);
        return;
    }
    if (fit == search->fit && !is_same_object(dataset, search->dataset)) {
        search->count++;
        fl_text_add(&search->list, ", %s", name);
    }
    fl_hdf5_release(dataset);
}

static herr_t visit(hid_t group, const char *relative, const H5L_info_t *link, void *user)
{
    struct search *search = user;
    char name[MAX_NAME_BYTES];
    snprintf(name, sizeof name, "%s/%s", strcmp(search->root, "/") ? search->root : "", relative);
    const enum fit fit = fit_by_name(group, relative, search->role);
    if (fit == FIT_NONE)
        return 0;

    uint64_t axes[FL_MAX_RANK];
    struct fl_sample_type type;
    const hid_t dataset = H5Dopen2(group, relative, H5P_DEFAULT);
    if (dataset < 0 && fit > FIT_IMAGE && link->type != H5L_TYPE_HARD)
        snprintf(search->lost, sizeof search->lost, "%s", name);
    const bool is_image =
        dataset >= 0 && read_axes(dataset, axes) >= 2 && read_type(dataset, &type);
    search->is_scan |= is_image && fit == FIT_OTHER_ROLE;
    if (is_image && fit >= FIT_IMAGE)
        consider(search, dataset, name, fit);
    else
        fl_hdf5_release(dataset);
    return 0;
}

static int find_dataset(struct search *search, hid_t group, struct fl_error *error)
{
    if (H5Lvisit(group, H5_INDEX_NAME, H5_ITER_INC, visit, search) < 0)
        return fl_hdf5_failed("the HDF5 file is damaged", error);
    if (search->fit <= FIT_IMAGE && search->lost[0])
        return fl_fail(error, -ENOENT, "%.200s links to a file or dataset that is missing",
                       search->lost);
    if (search->count == 0 || (search->fit == FIT_IMAGE && search->is_scan))
        return fl_fail(error, -ENOENT,
                       "no dataset holds images for this purpose; name one, as in FILE:/PATH");
    if (search->count > 1)
        return fl_fail(error, -EINVAL, "name one of its datasets, as in FILE:/PATH: %s%s",
                       search->names, search->list.cut ? "..." : "");
    return 0;
}

/* Reads one key for each of the frames, and leaves in `frames` how many have the wanted one. */
static int read_keys(hid_t dataset, int wanted, struct fl_frames *frames, int **keys,
                     struct fl_error *error)
{
    uint64_t axes[FL_MAX_RANK], count = 1;
    const int rank = read_axes(dataset, axes);
    for (int i = 0; i < rank; i++)
        count *= FL_MIN(axes[i], UINT32_MAX);
    if (rank < 0 || rank > 2 || count != frames->count || count == 0 || count > 1 << 24)
        return fl_fail(error, -EINVAL, "image_key does not have one entry for each of %ju frames",
                       (uintmax_t)frames->count);

    *keys = calloc(count, sizeof **keys);
    if (!*keys)
        return fl_fail(error, -ENOMEM, "no memory for image_key");
    if (H5Dread(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, *keys) < 0)
        return fl_hdf5_failed("image_key cannot be read", error);

    frames->count = 0;
    for (uint64_t i = 0; i < count; i++)
        frames->count += (*keys)[i] == wanted;
    if (frames->count == 0)
        return fl_fail(error, -EINVAL, "image_key marks no frame as %s (%d)",
                       wanted == KEY_DARK ? "dark" : "flat", wanted);
    return 0;
}

/* HDF5 looks for a source under the name given, and beside the file that refers to it. */
static bool source_exists(hid_t dataset, const char *source)
{
    char parent[PATH_MAX] = "", path[2 * PATH_MAX];
    H5Fget_name(dataset, parent, sizeof parent);
    const char *const names[] = {source, leaf_of(source)};
    for (size_t i = 0; i < FL_COUNT(names); i++) {
        snprintf(path, sizeof path, "%.*s%s", (int)(leaf_of(parent) - parent), parent, names[i]);
        if (access(path, R_OK) == 0)
            return true;
    }
    return access(source, R_OK) == 0 || strchr(source, '%') || getenv("HDF5_VDS_PREFIX");
}

/* Where a virtual dataset's source is missing, HDF5 would quietly give zeros. */
static int check_sources(hid_t dataset, struct fl_error *error)
{
    const hid_t creation = H5Dget_create_plist(dataset);
    size_t count = 0;
    H5Pget_virtual_count(creation, &count);

    int rc = 0;
    for (size_t i = 0; rc == 0 && i < count; i++) {
        char source[PATH_MAX] = "";
        H5Pget_virtual_filename(creation, i, source, sizeof source - 1);
        if (!source_exists(dataset, source))
            rc = fl_fail(error, -ENOENT, "its pixels lie in %.200s, which is missing", source);
    }
    fl_hdf5_release(creation);
    return rc;
}

/* So it would for the frames that an aborted scan never wrote. Ask before reading, which puts such
 * a chunk into the cache. */
static bool was_written(hid_t dataset, const hsize_t *start)
{
    hsize_t corner[H5S_MAX_RANK], bytes = 0;
    const hid_t creation = H5Dget_create_plist(dataset);
    const bool is_virtual = H5Pget_layout(creation) == H5D_VIRTUAL;
    const int rank = H5Pget_chunk(creation, H5S_MAX_RANK, corner);
    fl_hdf5_release(creation);
    if (rank < 0)
        return is_virtual || H5Dget_storage_size(dataset) > 0;

    for (int i = 0; i < rank; i++)
        corner[i] *= start[i] / corner[i];
    return H5Dget_chunk_storage_size(dataset, corner, &bytes) >= 0 && bytes > 0;
}

/* Counts `index` through the leading axes, and reads what the others span. */
static int read_frame(hid_t dataset, uint64_t index, hsize_t pixels, bool may_be_blank, double *out,
                      struct fl_error *error)
{
    hsize_t start[H5S_MAX_RANK] = {0}, count[H5S_MAX_RANK], spanned = 1;
    const hid_t space = H5Dget_space(dataset), memory = H5Screate_simple(1, &pixels, NULL);
    for (int i = H5Sget_simple_extent_dims(space, count, NULL) - 1; i >= 0; i--) {
        if (spanned < pixels) {
            spanned *= count[i];
        } else {
            start[i] = index % count[i];
            index /= count[i];
            count[i] = 1;
        }
    }
    int rc = 0;
    if (!may_be_blank && !was_written(dataset, start))
        rc = fl_fail(error, -EINVAL, "a frame was never written; was the scan cut short?");
    else if (H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, count, NULL) < 0 ||
             H5Dread(dataset, H5T_NATIVE_DOUBLE, memory, space, H5P_DEFAULT, out) < 0)
        rc = fl_hdf5_failed("the pixels cannot be read", error);
    fl_hdf5_release(memory);
    fl_hdf5_release(space);
    return rc;
}

static int add_frames(struct fl_stack *stack, hid_t dataset, uint64_t count, const int *keys,
                      int wanted, struct fl_error *error)
{
    const size_t pixels = fl_shape_pixels(stack->shape);
    double *frame = malloc(pixels * sizeof *frame);
    int rc = frame ? 0 : fl_fail(error, -ENOMEM, "no memory for a frame");
    for (uint64_t i = 0; rc == 0 && i < count; i++) {
        if (keys && keys[i] != wanted)
            continue;
        rc = read_frame(dataset, i, pixels, stack->role == FL_ROLE_MAP, frame, error);
        if (rc == 0)
            fl_stack_add(stack, 0, 1, (struct fl_sample_type){'f', sizeof *frame}, frame, pixels);
    }
    free(frame);
    return rc;
}

static int read_dataset(struct fl_stack *stack, hid_t file, hid_t dataset, const char *name,
                        struct fl_error *error)
{
    uint64_t axes[FL_MAX_RANK];
    struct fl_frames frames = {0};
    const int rank = read_axes(dataset, axes);
    if (rank < 0 || !read_type(dataset, &frames.type))
        return fl_fail(error, -EINVAL, "expected numbers, on up to %d axes", FL_MAX_RANK);
    int rc = fl_frames_from_axes(&frames, axes, rank, error);
    if (rc == 0)
        rc = check_sources(dataset, error);
    if (rc < 0)
        return rc;
    if (!stack->bits && strcmp(leaf_of(name), "pixel_mask") == 0)
        stack->bits = NEXUS_BAD_BITS;

    const uint64_t stored = frames.count;
    const int wanted = stack->role == FL_ROLE_DARK ? KEY_DARK : KEY_FLAT;
    const hid_t key_dataset = has_key(stack->role) ? open_keys(file, name) : H5I_INVALID_HID;
    int *keys = NULL;
    if (key_dataset >= 0)
        rc = read_keys(key_dataset, wanted, &frames, &keys, error);
    fl_hdf5_release(key_dataset);

    if (rc == 0)
        rc = fl_stack_begin(stack, &frames, error);
    if (rc == 0)
        rc = add_frames(stack, dataset, stored, keys, wanted, error);
    free(keys);
    return rc;
}

static int read_named(struct fl_stack *stack, hid_t file, const char *name, struct fl_error *error)
{
    /* A chunk that spans several frames should be unpacked only once. */
    const hid_t access = H5Pcreate(H5P_DATASET_ACCESS);
    H5Pset_chunk_cache(access, 65521, CHUNK_CACHE_BYTES, 1);
    const hid_t dataset = H5Dopen2(file, name, access);
    const int rc = dataset < 0 ? fl_hdf5_failed("this is no dataset", error)
                               : read_dataset(stack, file, dataset, name, error);
    fl_hdf5_release(dataset);
    fl_hdf5_release(access);
    return rc < 0 ? fl_fail(error, rc, "%.100s: %s", name, error->text) : 0;
}

/* `name` is a dataset, or a group to search. */
static int read_object(struct fl_stack *stack, hid_t file, const char *name, struct fl_error *error)
{
    const hid_t object = H5Oopen(file, name, H5P_DEFAULT);
    if (object < 0)
        return fl_hdf5_failed("there is no such dataset", error);

    struct search search = {.role = stack->role, .root = name, .dataset = H5I_INVALID_HID};
    int rc = 0;
    if (H5Iget_type(object) == H5I_GROUP) {
        rc = find_dataset(&search, object, error);
        name = search.name;
    }
    fl_hdf5_release(search.dataset);
    fl_hdf5_release(object);
    return rc < 0 ? rc : read_named(stack, file, name, error);
}

int fl_hdf5_read(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error)
{
    fl_hdf5_enter();
    const hid_t handle = H5Fopen(file->spec.path, H5F_ACC_RDONLY, H5P_DEFAULT);
    const int rc =
        handle < 0
            ? fl_hdf5_failed("the HDF5 file is truncated, damaged or still being written", error)
            : read_object(stack, handle, *file->spec.dataset ? file->spec.dataset : "/", error);
    fl_hdf5_release(handle);
    fl_hdf5_leave();
    return rc;
}

#include "proto/files/hdf5_written.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/common.h"
#include "base/text.h"
#include "proto/files/hdf5_objects.h"

/** reference: files Missing data in HDF5
 *
 * The HDF5 library silently returns a fill value for data that is not there. fluorod refuses the
 * file instead, in each of these cases:
 *
 * - A link leads nowhere.
 * - An external raw file is missing or too short.
 * - A frame has a chunk that was never written. You can still load the darks of a scan that was cut
 *   short, and a defect map needs only the chunks in which it marks something.
 * - A virtual dataset has a source that is missing, too short or partly unwritten, or it has pixels
 *   that are mapped to no source.
 * - A DECTRIS master file announces more frames than exist. Name its data files to read those that
 *   do.
 *
 * Gaps that are the same in every frame are accepted if the virtual dataset fills them with all
 * ones or NaN, or if you give the option `gaps`. HDF5 keeps no record of unwritten parts within one
 * chunk, or within a dataset without chunks, so fluorod cannot find those.
 */

enum {
    MAX_DEPTH = 8 /* of virtual datasets made of virtual datasets */
};

/* One source of a virtual dataset. */
struct mapping {
    char file[PATH_MAX], dataset[FL_HDF5_NAME_BYTES];
    hid_t selection; /* in the source */
    hssize_t points; /* that it has to fill */
};

static int check_sources(hid_t dataset, hid_t *mapped, int depth, struct fl_error *error);

static bool has_chunks(hid_t dataset, int rank, const hsize_t *chunk, const struct fl_hdf5_box *box)
{
    hsize_t first[H5S_MAX_RANK] = {0}, corner[H5S_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++)
        first[i] = corner[i] = box->start[i] / chunk[i] * chunk[i];

    for (int axis = 0; axis >= 0;) {
        hsize_t bytes = 0;
        if (H5Dget_chunk_storage_size(dataset, corner, &bytes) < 0 || bytes == 0)
            return false;
        for (axis = rank - 1; axis >= 0; axis--) {
            corner[axis] += chunk[axis];
            if (corner[axis] < box->start[axis] + box->count[axis])
                break;
            corner[axis] = first[axis];
        }
    }
    return true;
}

int fl_hdf5_check_written(hid_t dataset, const struct fl_hdf5_box *box, struct fl_error *error)
{
    hsize_t chunk[H5S_MAX_RANK];
    const hid_t creation = H5Dget_create_plist(dataset);
    const int rank = H5Pget_chunk(creation, H5S_MAX_RANK, chunk);
    fl_hdf5_release(creation);
    if (rank > 0 ? has_chunks(dataset, rank, chunk, box) : H5Dget_storage_size(dataset) > 0)
        return 0;
    return fl_fail(error, -EINVAL, "a frame was never written; was the scan cut short?");
}

hssize_t fl_hdf5_count_mapped(hid_t mapped, const struct fl_hdf5_box *box)
{
    const hid_t part = H5Scopy(mapped);
    H5Sselect_hyperslab(part, H5S_SELECT_AND, box->start, NULL, box->count, NULL);
    const hssize_t points = H5Sget_select_npoints(part);
    fl_hdf5_release(part);
    return points;
}

static void add_regular(hid_t space, hid_t selection, int rank, const hsize_t *sizes)
{
    hsize_t start[H5S_MAX_RANK], stride[H5S_MAX_RANK], count[H5S_MAX_RANK], block[H5S_MAX_RANK];
    H5Sget_regular_hyperslab(selection, start, stride, count, block);
    for (int i = 0; i < rank; i++) {
        const hsize_t room = sizes[i] - FL_MIN(start[i], sizes[i]);
        count[i] = count[i] == H5S_UNLIMITED ? FL_DIVIDE_UP(room, stride[i]) : count[i];
        block[i] = block[i] == H5S_UNLIMITED ? room : block[i];
    }
    H5Sselect_hyperslab(space, H5S_SELECT_OR, start, stride, count, block);
}

static void add_blocks(hid_t space, hid_t selection, int rank)
{
    for (hssize_t i = 0, blocks = H5Sget_select_hyper_nblocks(selection); i < blocks; i++) {
        hsize_t corners[2 * H5S_MAX_RANK], count[H5S_MAX_RANK];
        H5Sget_select_hyper_blocklist(selection, (hsize_t)i, 1, corners);
        for (int axis = 0; axis < rank; axis++)
            count[axis] = corners[rank + axis] - corners[axis] + 1;
        H5Sselect_hyperslab(space, H5S_SELECT_OR, corners, NULL, count, NULL);
    }
}

/* Adds a mapping's selection to a dataset's space, where it may reach past the end. */
static void add_selection(hid_t space, hid_t selection)
{
    struct fl_hdf5_box all = {0};
    const int rank = H5Sget_simple_extent_dims(space, all.count, NULL);
    const H5S_sel_type type = H5Sget_select_type(selection);
    if (type == H5S_SEL_ALL)
        H5Sselect_hyperslab(space, H5S_SELECT_OR, all.start, NULL, all.count, NULL);
    else if (type != H5S_SEL_HYPERSLABS || H5Sget_simple_extent_ndims(selection) != rank)
        return;
    else if (H5Sis_regular_hyperslab(selection) > 0)
        add_regular(space, selection, rank, all.count);
    else
        add_blocks(space, selection, rank);
}

/* Returns a new space, with as much of the selection as the dataset holds. */
static hid_t selection_within(hid_t dataset, hid_t selection)
{
    struct fl_hdf5_box all = {0};
    const hid_t space = H5Dget_space(dataset);
    H5Sget_simple_extent_dims(space, all.count, NULL);
    H5Sselect_none(space);
    add_selection(space, selection);
    H5Sselect_hyperslab(space, H5S_SELECT_AND, all.start, NULL, all.count, NULL);
    return space;
}

static hid_t open_in(const char *folder, const char *name)
{
    const struct fl_hdf5_name path = fl_hdf5_join(folder, name);
    return access(path.text, F_OK) < 0 ? H5I_INVALID_HID
                                       : H5Fopen(path.text, H5F_ACC_RDONLY, H5P_DEFAULT);
}

/* Looks where HDF5 will, in the same order. */
static hid_t open_source_file(hid_t dataset, const char *name)
{
    if (strcmp(name, ".") == 0)
        return H5Iget_file_id(dataset);
    hid_t file = *name == '/' ? open_in("", name) : H5I_INVALID_HID;
    name = *name == '/' ? fl_hdf5_leaf(name) : name;

    char parent[PATH_MAX] = "", real[PATH_MAX] = "", prefixes[PATH_MAX];
    H5Fget_name(dataset, parent, sizeof parent);
    const struct fl_hdf5_name origin = fl_hdf5_sibling(parent, ".");
    const char *listed = getenv("HDF5_VDS_PREFIX");
    struct fl_text text = fl_text_over(prefixes, sizeof prefixes);
    if (listed && strncmp(listed, "${ORIGIN}", 9) == 0)
        fl_text_add(&text, "%s%s", origin.text, listed + 9);
    else if (listed)
        fl_text_add(&text, "%s", listed);
    for (char *rest = listed ? prefixes : NULL; file < 0 && rest;)
        file = open_in(strsep(&rest, ":"), name);

    const struct fl_hdf5_name home = fl_hdf5_sibling(realpath(parent, real) ? real : parent, ".");
    const char *const folders[] = {origin.text, ".", home.text};
    for (size_t i = 0; file < 0 && i < FL_COUNT(folders); i++)
        file = open_in(folders[i], name);
    return file;
}

/* A dataset may lie in raw files. HDF5 gives zeros for what is past their ends. */
static int check_raw_files(hid_t dataset, hid_t creation, struct fl_error *error)
{
    const int count = H5Pget_external_count(creation);
    if (count <= 0)
        return 0;

    char prefix[PATH_MAX] = "";
    const hid_t list = H5Dget_access_plist(dataset);
    H5Pget_efile_prefix(list, prefix, sizeof prefix);
    fl_hdf5_release(list);

    hsize_t left = H5Dget_storage_size(dataset);
    for (int i = 0; i < count && left > 0; i++) {
        char name[PATH_MAX] = "";
        off_t start = 0;
        hsize_t bytes = 0;
        H5Pget_external(creation, (unsigned)i, sizeof name - 1, name, &start, &bytes);
        bytes = FL_MIN(bytes, left);
        left -= bytes;

        struct stat file;
        if (stat(*prefix && *name != '/' ? fl_hdf5_join(prefix, name).text : name, &file) < 0)
            return fl_fail(error, -ENOENT, "its pixels lie in %.200s, which is missing", name);
        if (file.st_size < start || (hsize_t)(file.st_size - start) < bytes)
            return fl_fail(error, -EINVAL,
                           "its pixels lie in %.200s, which is truncated: it has %jd of %ju bytes",
                           name, (intmax_t)file.st_size, (uintmax_t)((hsize_t)start + bytes));
    }
    return 0;
}

/* NOLINTBEGIN(misc-no-recursion): sources may be virtual too, down to MAX_DEPTH. */
static int check_part(hid_t source, hid_t part, hssize_t needed, int depth, struct fl_error *error)
{
    const hssize_t points = H5Sget_select_npoints(part);
    if (points < needed)
        return fl_fail(error, -EINVAL, "it is short: it has %jd of the %jd pixels mapped to it",
                       (intmax_t)points, (intmax_t)needed);

    struct fl_hdf5_box box = {0};
    H5Sget_select_bounds(part, box.start, box.count);
    for (int i = 0; i < H5Sget_simple_extent_ndims(part); i++)
        box.count[i] += 1 - box.start[i];

    hid_t mapped;
    int rc = check_sources(source, &mapped, depth + 1, error);
    if (rc == 0 && mapped < 0)
        rc = fl_hdf5_check_written(source, &box, error);
    else if (rc == 0 && fl_hdf5_count_mapped(mapped, &box) < points)
        rc = fl_fail(error, -EINVAL, "some of its own pixels are mapped to no source");
    fl_hdf5_release(mapped);
    return rc;
}

/* In a source's name, %b stands for the number of a block and %% for %. */
static struct fl_hdf5_name expand(const char *pattern, hsize_t block)
{
    struct fl_hdf5_name name;
    struct fl_text text = fl_text_over(name.text, sizeof name.text);
    for (; *pattern; pattern += *pattern == '%' && pattern[1] ? 2 : 1)
        if (strncmp(pattern, "%b", 2) == 0)
            fl_text_add(&text, "%ju", (uintmax_t)block);
        else
            fl_text_add(&text, "%c", *pattern);
    return name;
}

/* Returns how many points the block fills, or a negative errno. */
static hssize_t check_block(hid_t dataset, const struct mapping *mapping, hsize_t block,
                            hssize_t needed, int depth, struct fl_error *error)
{
    const struct fl_hdf5_name path = expand(mapping->file, block);
    const struct fl_hdf5_name name = expand(mapping->dataset, block);
    const hid_t file = open_source_file(dataset, path.text);
    if (file < 0)
        return fl_fail(error, -ENOENT, "its pixels lie in %.200s, which is missing or damaged",
                       path.text);

    const hid_t source = H5Dopen2(file, name.text, H5P_DEFAULT);
    const hid_t part = source < 0 ? H5I_INVALID_HID : selection_within(source, mapping->selection);
    const int rc = source < 0 ? fl_hdf5_dead_link(file, name.text, error)
                              : check_part(source, part, needed, depth, error);
    const hssize_t points = H5Sget_select_npoints(part);
    fl_hdf5_release(part);
    fl_hdf5_release(source);
    fl_hdf5_release(file);
    if (rc < 0 && depth == 0)
        fl_error_set(error, "its source %.100s:%.100s: %s", path.text, name.text, error->text);
    return rc < 0 ? rc : points;
}

static int check_mapping(hid_t dataset, const struct mapping *mapping, int depth,
                         struct fl_error *error)
{
    const bool numbered = strstr(mapping->file, "%b") || strstr(mapping->dataset, "%b");
    hssize_t left = mapping->points;
    for (hsize_t block = 0; left > 0; block++) {
        const hssize_t points =
            check_block(dataset, mapping, block, numbered ? 1 : left, depth, error);
        if (points < 0)
            return (int)points;
        left -= points;
    }
    return 0;
}

static int check_sources(hid_t dataset, hid_t *mapped, int depth, struct fl_error *error)
{
    *mapped = H5I_INVALID_HID;
    if (depth > MAX_DEPTH)
        return fl_fail(error, -ELOOP, "virtual datasets are nested over %d deep", MAX_DEPTH);

    const hid_t creation = H5Dget_create_plist(dataset);
    size_t count = 0;
    if (H5Pget_layout(creation) == H5D_VIRTUAL) {
        H5Pget_virtual_count(creation, &count);
        *mapped = H5Dget_space(dataset);
        H5Sselect_none(*mapped);
    }
    int rc = check_raw_files(dataset, creation, error);
    for (size_t i = 0; rc == 0 && i < count; i++) {
        const hid_t stated = H5Pget_virtual_vspace(creation, i);
        const hid_t filled = selection_within(dataset, stated);
        struct mapping mapping = {.selection = H5Pget_virtual_srcspace(creation, i),
                                  .points = H5Sget_select_npoints(filled)};
        H5Pget_virtual_filename(creation, i, mapping.file, sizeof mapping.file - 1);
        H5Pget_virtual_dsetname(creation, i, mapping.dataset, sizeof mapping.dataset - 1);
        add_selection(*mapped, stated);
        rc = check_mapping(dataset, &mapping, depth, error);
        fl_hdf5_release(mapping.selection);
        fl_hdf5_release(filled);
        fl_hdf5_release(stated);
    }
    fl_hdf5_release(creation);
    return rc;
}

/* NOLINTEND(misc-no-recursion) */

int fl_hdf5_check_sources(hid_t dataset, hid_t *mapped, struct fl_error *error)
{
    return check_sources(dataset, mapped, 0, error);
}

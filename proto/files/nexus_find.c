/* Which datasets of a file hold the frames that are wanted. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "base/text.h"
#include "proto/files/nexus.h"

/** reference: files HDF5
 *
 * `FILE:/PATH` names a dataset, or a group to search. Without a path, the whole file is searched.
 * The first of the following that exists is used, and if several fit equally well, the error lists
 * them.
 *
 * 1. The raw frames of a [recording](formats.md), or else its results.
 * 2. A dataset that is named for the purpose: `data_dark` or `dark` for a dark, `data_white`,
 *    `data_flat` or `flat` for a flat, `gain` for a gain map, and `pixel_mask` for defects and
 *    masks.
 * 3. The only dataset `data` that has an `image_key` in the same group.
 * 4. The dataset that NeXus's attributes `default` and `signal` lead to, or `/entry/data`, or
 *    `/exchange/data`. All numbered data files of a DECTRIS master file form one series.
 * 5. The only stack, or else the only image. Matrices of up to 4 x 4 and tables of up to 4 columns
 *    do not count as images.
 *
 * A gain map, a defect map or a mask is found only by rule 1, by rule 2, or as the only image. If a
 * scan holds some kinds of reference but not the one that you load, its projections are not used
 * instead.
 *
 * In a `pixel_mask`, only the low 16 bits count, unless you give `bits`. Bit 0 marks the gaps
 * between modules, so `--mask scan.nxs,bits=1 --defects scan.nxs,bits=0xfffe` separates gaps from
 * defects.
 *
 * Deflate and bitshuffle with LZ4 are built in. `fluorod-client` also has the other usual filters.
 * For those, the daemon and `fluorod-ctl` need plugins in `HDF5_PLUGIN_PATH`.
 */

enum {
    MAX_DEPTH = 8,      /* of groups that point to groups */
    LARGEST_MATRIX = 4, /* or width of a table */
    NOT_FOUND = 1,
};

/* How well a dataset suits the role. */
enum fit {
    FIT_NONE,
    FIT_OTHER_ROLE,
    FIT_IMAGE,
    FIT_STACK,
    FIT_KEYED,
    FIT_NAMED,
};

struct nexus_search {
    hid_t file;
    enum fl_image_role role;
    const char *root;
    enum fit fit;
    int count; /* of different datasets that fit so well */
    struct fl_hdf5_name first;
    char names[200];
    struct fl_text list; /* over `names` */
    bool is_scan;        /* something has another role, so an image without one shows the object */
    /* The link that leads nowhere and would have suited best, and how well. */
    struct fl_hdf5_name lost;
    enum fit lost_fit;
};

static int role_by_name(const char *name)
{
    static const char *const known[] = {"data_dark", "dark", "data_white", "data_flat",
                                        "flat",      "gain", "pixel_mask", NULL};
    static const enum fl_image_role roles[] = {FL_ROLE_DARK, FL_ROLE_DARK, FL_ROLE_FLAT,
                                               FL_ROLE_FLAT, FL_ROLE_FLAT, FL_ROLE_GAIN,
                                               FL_ROLE_MAP};
    const int index = fl_choice_find(known, fl_hdf5_leaf(name));
    return index < 0 ? -1 : (int)roles[index];
}

bool fl_nexus_is_reference(const char *name)
{
    return role_by_name(name) >= 0;
}

static enum fit fit_by_name(const struct nexus_search *search, const char *name)
{
    const int role = role_by_name(name);
    const bool exposure = fl_role_is_exposure(search->role);
    if (role >= 0)
        return role == (int)search->role ? FIT_NAMED
               : role == FL_ROLE_MAP     ? FIT_NONE
                                         : FIT_OTHER_ROLE;

    const char *leaf = fl_hdf5_leaf(name);
    if (exposure && (strstr(leaf, "mask") || strcmp(leaf, "flatfield") == 0))
        return FIT_NONE;
    if (strcmp(leaf, "data") == 0 &&
        fl_hdf5_has_link(search->file, fl_hdf5_sibling(name, "image_key").text))
        return exposure ? FIT_KEYED : FIT_OTHER_ROLE;
    return FIT_IMAGE;
}

/* Returns the rank, or 0 if it is no array of numbers that could be images. */
static int image_rank(hid_t object, struct fl_axes *axes)
{
    struct fl_sample_type type;
    const bool is_array = H5Iget_type(object) == H5I_DATASET && fl_hdf5_read_sizes(object, axes) &&
                          fl_hdf5_read_type(object, &type);
    return is_array && axes->rank >= 2 ? axes->rank : 0;
}

/* An orientation matrix, one for each frame, or a table of positions. */
static bool is_matrix(const struct fl_axes *axes)
{
    const uint64_t height = axes->sizes[axes->rank - 2], width = axes->sizes[axes->rank - 1];
    return (axes->rank == 2 ? FL_MIN(height, width) : FL_MAX(height, width)) <= LARGEST_MATRIX;
}

static void consider(struct nexus_search *search, const struct fl_hdf5_name *name, enum fit fit)
{
    if (fit > search->fit) {
        search->fit = fit;
        search->count = 1;
        search->first = *name;
        search->list = fl_text_over(search->names, sizeof search->names);
        fl_text_add(&search->list, "%s", name->text);
    } else if (fit == search->fit &&
               !fl_hdf5_is_same(search->file, name->text, search->first.text)) {
        search->count++;
        fl_text_add(&search->list, ", %s", name->text);
    }
}

static herr_t visit(hid_t group, const char *relative, const H5L_info_t *link, void *user)
{
    struct nexus_search *search = user;
    const struct fl_hdf5_name name = fl_hdf5_join(search->root, relative);
    const enum fit fit = fit_by_name(search, name.text);
    if (fit == FIT_NONE)
        return 0;

    struct fl_axes axes;
    const hid_t object = H5Oopen(group, relative, H5P_DEFAULT);
    const int rank = image_rank(object, &axes);
    fl_hdf5_release(object);
    if (object < 0 && link->type != H5L_TYPE_HARD) {
        const bool is_data = fit == FIT_IMAGE && strncmp(fl_hdf5_leaf(relative), "data", 4) == 0;
        if ((is_data ? FIT_STACK : fit) > search->lost_fit) {
            search->lost = name;
            search->lost_fit = is_data ? FIT_STACK : fit;
        }
    }
    if (!rank || (fit == FIT_IMAGE && is_matrix(&axes)))
        return 0;

    search->is_scan |= fit == FIT_OTHER_ROLE;
    const bool is_stack = fit == FIT_IMAGE && rank > 2 && fl_role_is_exposure(search->role);
    if (fit >= FIT_IMAGE)
        consider(search, &name, is_stack ? FIT_STACK : fit);
    return 0;
}

static herr_t count_part(hid_t group, const char *name, const H5L_info_t *link, void *user)
{
    (void)group;
    (void)link;
    struct fl_nexus_scan *scan = user;
    if (strlen(name) == strlen("data_000001") && strncmp(name, "data_", 5) == 0 &&
        strspn(name + 5, "0123456789") == 6) {
        const int number = (int)strtol(name + 5, NULL, 10);
        scan->first = scan->parts ? scan->first : FL_MIN(number, 1);
        scan->parts = number - scan->first + 1;
    }
    return 0;
}

/* Follows what a group names as its own: DECTRIS's numbered links, or NeXus's signal and default.
 */
/* NOLINTNEXTLINE(misc-no-recursion): down to MAX_DEPTH. */
static int follow(struct fl_nexus_scan *scan, hid_t file, const char *group, int depth,
                  struct fl_error *error)
{
    H5Literate_by_name(file, group, H5_INDEX_NAME, H5_ITER_INC, NULL, count_part, scan,
                       H5P_DEFAULT);
    if (scan->parts) {
        scan->kind = FL_SCAN_DECTRIS;
        scan->name = fl_hdf5_join(group, "");
        return 0;
    }
    char leaves[3][256] = {"", "", "data"};
    fl_hdf5_read_text(file, group, "signal", leaves[0], sizeof *leaves);
    fl_hdf5_read_text(file, group, "default", leaves[1], sizeof *leaves);

    int rc = NOT_FOUND;
    for (size_t i = 0; rc == NOT_FOUND && i < FL_COUNT(leaves); i++) {
        const struct fl_hdf5_name name = fl_hdf5_join(group, leaves[i]);
        if (!*leaves[i] || !fl_hdf5_has_link(file, name.text))
            continue;
        struct fl_axes axes;
        const hid_t object = H5Oopen(file, name.text, H5P_DEFAULT);
        if (object < 0) {
            rc = fl_hdf5_dead_link(file, name.text, error);
        } else if (image_rank(object, &axes)) {
            *scan = (struct fl_nexus_scan){FL_SCAN_DATASET, name, .parts = 1};
            rc = 0;
        } else if (H5Iget_type(object) == H5I_GROUP && depth < MAX_DEPTH) {
            rc = follow(scan, file, name.text, depth + 1, error);
        }
        fl_hdf5_release(object);
    }
    return rc;
}

static int find_pointed(struct fl_nexus_scan *scan, hid_t file, const char *group,
                        struct fl_error *error)
{
    static const char *const usual[] = {"/entry", "/exchange"};
    int rc = follow(scan, file, group, 0, error);
    for (size_t i = 0; rc == NOT_FOUND && strcmp(group, "/") == 0 && i < FL_COUNT(usual); i++)
        rc = follow(scan, file, usual[i], 0, error);
    return rc;
}

static int search_group(struct fl_nexus_scan *scan, hid_t file, const char *group,
                        enum fl_image_role role, struct fl_error *error)
{
    struct nexus_search search = {file, role, group};
    if (H5Lvisit_by_name(file, group, H5_INDEX_NAME, H5_ITER_INC, visit, &search, H5P_DEFAULT) < 0)
        return fl_hdf5_failed("the HDF5 file is damaged", error);

    /* A scan may point to a plot of something else, whose file may well have been left behind. */
    const bool is_keyed = search.fit == FIT_KEYED, is_only_keyed = is_keyed && search.count == 1;
    const bool is_open =
        FL_MAX(search.fit, search.lost_fit) < FIT_NAMED && (is_keyed || !search.is_scan);
    if (fl_role_is_exposure(role) && is_open && !is_only_keyed) {
        const int rc = find_pointed(scan, file, group, error);
        if (rc != NOT_FOUND)
            return rc;
    }
    if (search.lost_fit >= FIT_IMAGE && search.lost_fit >= search.fit + (search.fit > FIT_STACK))
        return fl_hdf5_dead_link(file, search.lost.text, error);
    if (search.count == 0 || (search.fit < FIT_KEYED && search.is_scan))
        return fl_fail(error, -ENOENT,
                       "no dataset holds images for this purpose; name one, as in FILE:/PATH");
    if (search.count > 1)
        return fl_fail(error, -EINVAL, "name one of its datasets, as in FILE:/PATH: %s%s",
                       search.names, search.list.cut ? "..." : "");
    *scan = (struct fl_nexus_scan){FL_SCAN_DATASET, search.first, .parts = 1};
    return 0;
}

static bool find_recording(struct fl_nexus_scan *scan, hid_t file)
{
    char format[32];
    fl_hdf5_read_text(file, "/", "format", format, sizeof format);
    if (strcmp(format, "fluorod recording") != 0)
        return false;

    const bool has_raw = fl_hdf5_has_link(file, "/entry/raw");
    *scan =
        (struct fl_nexus_scan){FL_SCAN_RECORDING, fl_hdf5_join(has_raw ? "raw" : "data", "data")};
    while (fl_hdf5_has_link(file, fl_nexus_part(scan, scan->parts).text))
        scan->parts++;
    return true;
}

static uint64_t read_count(hid_t file, const char *name, uint64_t otherwise)
{
    uint64_t count = otherwise;
    const hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT), space = H5Dget_space(dataset);
    if (H5Sget_simple_extent_npoints(space) == 1)
        H5Dread(dataset, H5T_NATIVE_UINT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, &count);
    fl_hdf5_release(space);
    fl_hdf5_release(dataset);
    return count;
}

/* What a DECTRIS master file says of the whole series. */
static uint64_t read_announced(const struct fl_nexus_scan *scan, hid_t file)
{
    if (scan->kind != FL_SCAN_DECTRIS && strcmp(scan->name.text, "/entry/data/data") != 0)
        return 0;
    return read_count(file, "/entry/instrument/detector/detectorSpecific/nimages", 0) *
           read_count(file, "/entry/instrument/detector/detectorSpecific/ntrigger", 1);
}

int fl_nexus_find(struct fl_nexus_scan *scan, hid_t file, const char *place,
                  enum fl_image_role role, struct fl_error *error)
{
    *scan = (struct fl_nexus_scan){0};
    if (!*place && find_recording(scan, file))
        return 0;

    const struct fl_hdf5_name name = fl_hdf5_join("", place);
    const hid_t object = H5Oopen(file, name.text, H5P_DEFAULT);
    if (object < 0)
        return fl_hdf5_dead_link(file, name.text, error);
    const bool is_group = H5Iget_type(object) == H5I_GROUP;
    fl_hdf5_release(object);

    if (is_group)
        FL_TRY(search_group(scan, file, name.text, role, error));
    else
        *scan = (struct fl_nexus_scan){FL_SCAN_DATASET, name, .parts = 1};
    scan->announced = read_announced(scan, file);
    return 0;
}

struct fl_hdf5_name fl_nexus_part(const struct fl_nexus_scan *scan, int index)
{
    char numbered[32];
    if (scan->kind == FL_SCAN_DATASET)
        return scan->name;
    if (scan->kind == FL_SCAN_DECTRIS) {
        snprintf(numbered, sizeof numbered, "data_%06d", scan->first + index);
        return fl_hdf5_join(scan->name.text, numbered);
    }
    snprintf(numbered, sizeof numbered, "/entry_%d", index + 1);
    return fl_hdf5_join(index ? numbered : "/entry", scan->name.text);
}

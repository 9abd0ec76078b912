/* What a file says of a dataset. NeXus links one to several places, and may say it at any. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "proto/files/nexus.h"

/** reference: files Scans
 *
 * A NeXus scan marks each frame with an `image_key`: 0 for a projection, 1 for a flat and 2 for a
 * dark.
 *
 * | Command | Frames that it takes |
 * |---|---|
 * | loading a dark or a flat | Those with key 2 or key 1. |
 * | `fluorod-client send` | All frames. Each has its key in `meta.image_key`. |
 * | `fluorod-client process` | The projections. It corrects each scan with its own darks and flats, also in the Data Exchange layout, unless a flag or `--set` gives others. |
 *
 * fluorod looks for the `image_key` next to every link to the dataset, and then for one of the
 * right length in the same entry. The keys apply even if you name the dataset yourself. A file is
 * refused if the `image_key` next to the dataset has the wrong length. It is also refused if no
 * keys fit a dataset called `data`, and the entry has keys of another length that belong to no
 * other `data`.
 */

enum {
    MAX_KEYS = 1 << 24
};

/* The entry that the dataset lies in, or else the whole file. */
static struct fl_hdf5_name scope_of(hid_t file, const char *name)
{
    struct fl_hdf5_name scope = fl_hdf5_join("", name);
    char *slash = strchr(scope.text + 1, '/'), class[16];
    if (slash)
        *slash = '\0';
    fl_hdf5_read_text(file, scope.text, "NX_class", class, sizeof class);
    if (!slash || (strncmp(scope.text, "/entry", 6) != 0 && strcmp(class, "NXentry") != 0))
        scope.text[1] = '\0';
    return scope;
}

static bool is_signal(hid_t file, const char *name)
{
    char signal[256];
    const char *leaf = fl_hdf5_leaf(name);
    if (fl_hdf5_read_text(file, fl_hdf5_sibling(name, ".").text, "signal", signal, sizeof signal) &&
        strcmp(signal, leaf) == 0)
        return true;
    return strncmp(leaf, "data", 4) == 0;
}

/* Returns whether anything is said at this place. */
static bool name_axes_at(struct fl_axes *axes, hid_t file, const char *name)
{
    char names[512];
    const bool named =
        fl_hdf5_read_text(file, name, "axes", names, sizeof names) ||
        fl_hdf5_read_text(file, name, "DIMENSION_LABELS", names, sizeof names) ||
        (is_signal(file, name) &&
         fl_hdf5_read_text(file, fl_hdf5_sibling(name, ".").text, "axes", names, sizeof names));
    fl_axes_name(axes, names);

    const struct fl_hdf5_name channels = fl_hdf5_sibling(name, "channel");
    fl_hdf5_read_text(file, channels.text, NULL, axes->channels, sizeof axes->channels);
    /* DECTRIS's thresholds are the second of four axes. */
    const bool has_thresholds =
        axes->rank == 4 && !memchr(axes->letters, 'c', sizeof axes->letters) &&
        (fl_hdf5_has_link(file, channels.text) || strncmp(fl_hdf5_leaf(name), "data_0", 6) == 0 ||
         H5Aexists_by_name(file, name, "image_nr_low", H5P_DEFAULT) > 0);
    if (has_thresholds)
        axes->letters[1] = 'c';
    return named || has_thresholds;
}

struct facts_reader {
    hid_t file;
    const char *name;
    struct fl_hdf5_name scope;

    struct fl_axes *axes;

    uint64_t frames;
    int *keys;
    bool conflict;             /* between keys that only their length ties to the dataset */
    struct fl_hdf5_name stray; /* keys of another length, which have no data beside them */
    int rc;
    struct fl_error *error;
};

static void ask_scope(struct facts_reader *reader, H5L_iterate_t visit)
{
    reader->scope = scope_of(reader->file, reader->name);
    H5Lvisit_by_name(reader->file, reader->scope.text, H5_INDEX_NAME, H5_ITER_INC, visit, reader,
                     H5P_DEFAULT);
}

static herr_t visit_for_axes(hid_t group, const char *relative, const H5L_info_t *link, void *user)
{
    (void)group;
    (void)link;
    struct facts_reader *reader = user;
    const struct fl_hdf5_name name = fl_hdf5_join(reader->scope.text, relative);
    return strcmp(fl_hdf5_leaf(relative), "data") == 0 &&
           fl_hdf5_is_same(reader->file, name.text, reader->name) &&
           name_axes_at(reader->axes, reader->file, name.text);
}

void fl_nexus_name_axes(struct fl_axes *axes, hid_t file, const char *name)
{
    if (axes->rank > 2 && !name_axes_at(axes, file, name))
        ask_scope(&(struct facts_reader){file, name, .axes = axes}, visit_for_axes);
}

/* Leaves `*keys` NULL for keys of another length, unless they are the dataset's `own`. */
static int read_keys(int **keys, const struct facts_reader *reader, const char *name, bool own)
{
    *keys = NULL;
    const hid_t dataset = H5Dopen2(reader->file, name, H5P_DEFAULT);
    if (dataset < 0)
        return fl_hdf5_dead_link(reader->file, name, reader->error);
    const hid_t space = H5Dget_space(dataset);
    const hssize_t count = H5Sget_simple_extent_npoints(space);
    fl_hdf5_release(space);

    int rc = 0;
    if (count != (hssize_t)reader->frames || count < 1 || count > MAX_KEYS) {
        if (own)
            rc = fl_fail(reader->error, -EINVAL,
                         "%.200s has %jd entries, expected one for each of %ju frames", name,
                         (intmax_t)count, (uintmax_t)reader->frames);
    } else if (!(*keys = calloc((size_t)count, sizeof **keys))) {
        rc = fl_fail(reader->error, -ENOMEM, "no memory for image_key");
    } else if (H5Dread(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, *keys) < 0) {
        rc = fl_hdf5_failed("image_key cannot be read", reader->error);
    }
    fl_hdf5_release(dataset);
    return rc;
}

/* Returns true when the search is over. */
static bool try_keys(struct facts_reader *reader, const char *name)
{
    const struct fl_hdf5_name data = fl_hdf5_sibling(name, "data");
    const bool own = fl_hdf5_is_same(reader->file, data.text, reader->name);
    int *keys;
    reader->rc = read_keys(&keys, reader, name, own);
    if (keys) {
        reader->conflict |=
            reader->keys && memcmp(keys, reader->keys, reader->frames * sizeof *keys) != 0;
        reader->conflict &= !own;
        free(reader->keys);
        reader->keys = keys;
    } else if (!fl_hdf5_has_link(reader->file, data.text)) {
        reader->stray = fl_hdf5_join("", name);
    }
    return own || reader->rc < 0;
}

static herr_t visit_for_keys(hid_t group, const char *relative, const H5L_info_t *link, void *user)
{
    (void)group;
    (void)link;
    struct facts_reader *reader = user;
    return strcmp(fl_hdf5_leaf(relative), "image_key") == 0 &&
           try_keys(reader, fl_hdf5_join(reader->scope.text, relative).text);
}

int fl_nexus_read_keys(int **keys, hid_t file, const char *name, uint64_t frames,
                       struct fl_error *error)
{
    struct facts_reader reader = {file, name, .frames = frames, .error = error};
    const struct fl_hdf5_name beside = fl_hdf5_sibling(name, "image_key");
    if (fl_hdf5_has_link(file, beside.text))
        try_keys(&reader, beside.text);
    if (!reader.keys && reader.rc == 0)
        ask_scope(&reader, visit_for_keys);
    /* If none fit, stray keys can only be meant for the entry's data. */
    if (!reader.keys && reader.rc == 0 && *reader.stray.text &&
        strcmp(fl_hdf5_leaf(name), "data") == 0)
        reader.rc = read_keys(&reader.keys, &reader, reader.stray.text, true);
    if (reader.conflict && reader.rc == 0)
        reader.rc =
            fl_fail(error, -EINVAL,
                    "several image_key fit its frames, and differ; ',key=all' ignores them");
    if (reader.rc < 0)
        free(reader.keys);
    *keys = reader.rc < 0 ? NULL : reader.keys;
    return reader.rc;
}

/* The frames of an HDF5 file, once nexus.h has said where they are. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "proto/files/formats.h"
#include "proto/files/hdf5_written.h"
#include "proto/files/nexus.h"

enum {
    CHUNK_CACHE_BYTES = 256 << 20,
    KEY_FLAT = 1,
    KEY_DARK = 2,
    /* In NeXus's pixel_mask, the upper bits only tag pixels that are good. */
    NEXUS_BAD_BITS = 0xffff,
};

struct hdf5_reader {
    hid_t file;
    const struct fl_spec *spec;
    struct fl_stack *stack;
    struct fl_nexus_scan scan;
    uint64_t frames; /* of the parts gone through */
    int *keys;       /* for the frames of all parts, or NULL */
    int wanted_key;
    struct fl_error *error;
};

/* One dataset. */
struct part {
    hid_t dataset;
    struct fl_layout layout;
    struct fl_frames frames;

    hid_t mapped; /* of a virtual one */
    bool may_have_gaps;
    hssize_t mapped_pixels; /* of the last frame */
};

static int describe(struct part *part, const struct hdf5_reader *reader, const char *name)
{
    struct fl_axes axes;
    struct fl_sample_type type;
    if (!fl_hdf5_read_sizes(part->dataset, &axes) || !fl_hdf5_read_type(part->dataset, &type))
        return fl_fail(reader->error, -EINVAL, "expected numbers, on up to %d axes", FL_MAX_RANK);
    fl_nexus_name_axes(&axes, reader->file, name);
    FL_TRY(fl_layout_make(&part->layout, &axes, reader->spec, reader->error));
    part->frames = fl_frames_of(&part->layout, type);
    part->frames.marks_all_ones =
        reader->scan.kind == FL_SCAN_DECTRIS || H5Aexists(part->dataset, "invalid") > 0;
    return 0;
}

static int count_part(struct hdf5_reader *reader, struct part *part)
{
    reader->frames += part->layout.frames;
    return 0;
}

static struct fl_hdf5_box box_of(const struct fl_layout *layout, uint64_t frame)
{
    struct fl_hdf5_box box = {0};
    for (int i = layout->rank; i-- > 0;) {
        box.count[i] = i == layout->y || i == layout->x ? layout->sizes[i] : 1;
        if (i == layout->c) {
            box.start[i] = layout->channel;
        } else if (i != layout->y && i != layout->x) {
            box.start[i] = frame % layout->sizes[i];
            frame /= layout->sizes[i];
        }
    }
    return box;
}

/* Gaps between modules pass if the file fills them with a marker, or the user says so. */
static void allow_gaps(struct part *part, const struct fl_spec *spec)
{
    double fill = 0;
    const hid_t creation = H5Dget_create_plist(part->dataset);
    H5Pget_fill_value(creation, H5T_NATIVE_DOUBLE, &fill);
    fl_hdf5_release(creation);
    const bool is_all_ones = fill == fl_sample_all_ones(part->frames.type);
    part->frames.marks_all_ones |= is_all_ones;
    part->may_have_gaps = spec->gaps || is_all_ones || isnan(fill);
}

static int check_frame(const struct hdf5_reader *reader, struct part *part,
                       const struct fl_hdf5_box *box)
{
    /* A map is often written only where it marks something. */
    if (part->mapped < 0)
        return reader->stack->marks ? 0 : fl_hdf5_check_written(part->dataset, box, reader->error);

    const hssize_t pixels = fl_hdf5_count_mapped(part->mapped, box);
    if (pixels <= 0 || (part->mapped_pixels && pixels != part->mapped_pixels))
        return fl_fail(reader->error, -EINVAL,
                       "a frame, or a part that other frames have, is mapped to no source");
    part->mapped_pixels = pixels;
    if (pixels == (hssize_t)fl_shape_pixels(reader->stack->shape) || part->may_have_gaps)
        return 0;
    return fl_fail(reader->error, -EINVAL,
                   "some pixels are mapped to no source; if those are gaps between modules, add "
                   "',gaps' and mask them");
}

static int read_frame(const struct hdf5_reader *reader, struct part *part, uint64_t index,
                      double *out)
{
    const struct fl_hdf5_box box = box_of(&part->layout, index);
    FL_TRY(check_frame(reader, part, &box));

    const hid_t space = H5Dget_space(part->dataset);
    const hid_t memory = H5Screate_simple(part->layout.rank, box.count, NULL);
    int rc = 0;
    if (H5Sselect_hyperslab(space, H5S_SELECT_SET, box.start, NULL, box.count, NULL) < 0 ||
        H5Dread(part->dataset, H5T_NATIVE_DOUBLE, memory, space, H5P_DEFAULT, out) < 0)
        rc = fl_hdf5_failed("the pixels cannot be read", reader->error);
    if (rc < 0 && strstr(reader->error->text, "required filter"))
        rc = fl_fail(reader->error, -ENOTSUP, "%s; fluorod-client load has more filters",
                     reader->error->text);
    fl_hdf5_release(memory);
    fl_hdf5_release(space);
    return rc;
}

static void add_frame(struct fl_stack *stack, const struct fl_layout *layout, size_t frame,
                      const double *pixels)
{
    const bool by_rows = layout->y < layout->x;
    const size_t width = layout->sizes[layout->x], height = layout->sizes[layout->y];
    const size_t length = by_rows ? width : height;
    for (size_t line = 0; line < (by_rows ? height : width); line++) {
        const struct fl_pixel_run run = {frame, by_rows ? line * width : line, by_rows ? 1 : width};
        fl_stack_add(stack, run, (struct fl_sample_type){'f', sizeof *pixels},
                     pixels + line * length, length);
    }
}

static bool is_wanted(const struct hdf5_reader *reader, uint64_t frame)
{
    return !reader->keys || reader->keys[reader->frames + frame] == reader->wanted_key;
}

static int add_frames(const struct hdf5_reader *reader, struct part *part)
{
    FL_TRY(fl_hdf5_check_sources(part->dataset, &part->mapped, reader->error));
    if (part->mapped >= 0)
        allow_gaps(part, reader->spec);
    FL_TRY(fl_stack_begin(reader->stack, &part->frames, reader->error));

    const size_t count = fl_shape_pixels(reader->stack->shape);
    if (count == 0)
        return 0;
    double *pixels = malloc(count * sizeof *pixels);
    int rc = pixels ? 0 : fl_fail(reader->error, -ENOMEM, "no memory for a frame");
    for (size_t i = 0, added = 0; rc == 0 && i < part->layout.frames; i++)
        if (is_wanted(reader, i) && (rc = read_frame(reader, part, i, pixels)) == 0)
            add_frame(reader->stack, &part->layout, added++, pixels);
    free(pixels);
    return rc;
}

static int add_part(struct hdf5_reader *reader, struct part *part)
{
    for (uint64_t i = 0; reader->keys && i < part->layout.frames; i++)
        part->frames.count -= !is_wanted(reader, i);
    const int rc = part->frames.count ? add_frames(reader, part) : 0;
    reader->frames += part->layout.frames;
    return rc;
}

/* A master file may link to more files than its series needed. */
static int for_each_part(struct hdf5_reader *reader,
                         int (*act)(struct hdf5_reader *, struct part *))
{
    const uint64_t announced = reader->scan.announced;
    /* A chunk that spans several frames should be unpacked only once. */
    const hid_t access = H5Pcreate(H5P_DATASET_ACCESS);
    H5Pset_chunk_cache(access, 65521, CHUNK_CACHE_BYTES, 1);

    int rc = 0;
    reader->frames = 0;
    for (int i = 0; rc == 0 && i < reader->scan.parts; i++) {
        const struct fl_hdf5_name name = fl_nexus_part(&reader->scan, i);
        struct part part = {H5Dopen2(reader->file, name.text, access), .mapped = H5I_INVALID_HID};
        if (part.dataset < 0 && (!announced || reader->frames < announced))
            rc = fl_hdf5_dead_link(reader->file, name.text, reader->error);
        if (part.dataset < 0)
            break;
        rc = describe(&part, reader, name.text);
        if (rc == 0)
            rc = act(reader, &part);
        if (rc < 0)
            fl_error_set(reader->error, "%.100s: %s", name.text, reader->error->text);
        fl_hdf5_release(part.mapped);
        fl_hdf5_release(part.dataset);
    }
    fl_hdf5_release(access);
    return rc;
}

static int choose_key(struct hdf5_reader *reader, const char *name)
{
    const enum fl_image_role role = reader->stack->role;
    const int asked = reader->spec->key;
    const bool by_role = fl_role_is_exposure(role) && !fl_nexus_is_reference(name);
    if (reader->spec->has_key ? asked == FL_ALL_KEYS : !by_role)
        return 0;

    reader->wanted_key = reader->spec->has_key ? asked : role == FL_ROLE_DARK ? KEY_DARK : KEY_FLAT;
    FL_TRY(fl_nexus_read_keys(&reader->keys, reader->file, name, reader->frames, reader->error));
    if (!reader->keys)
        return reader->spec->has_key
                   ? fl_fail(reader->error, -EINVAL, "%.200s has no image_key", name)
                   : 0;

    for (uint64_t i = 0; i < reader->frames; i++)
        if (reader->keys[i] == reader->wanted_key)
            return 0;
    return fl_fail(reader->error, -EINVAL, "image_key marks no frame as %s (%d)",
                   reader->spec->has_key  ? "asked"
                   : role == FL_ROLE_DARK ? "dark"
                                          : "flat",
                   reader->wanted_key);
}

static int read_scan(struct hdf5_reader *reader)
{
    struct fl_stack *stack = reader->stack;
    FL_TRY(fl_nexus_find(&reader->scan, reader->file, reader->spec->dataset, stack->role,
                         reader->error));
    FL_TRY(for_each_part(reader, count_part));
    if (reader->frames < reader->scan.announced)
        return fl_fail(reader->error, -EINVAL,
                       "it announces %ju frames, and has %ju; was the scan cut short?",
                       (uintmax_t)reader->scan.announced, (uintmax_t)reader->frames);
    if (reader->frames == 0)
        return fl_fail(reader->error, -EINVAL, "it holds no frames");

    const struct fl_hdf5_name name = fl_nexus_part(&reader->scan, 0);
    if (!stack->bits && strcmp(fl_hdf5_leaf(name.text), "pixel_mask") == 0)
        stack->bits = NEXUS_BAD_BITS;
    FL_TRY(choose_key(reader, name.text));
    return for_each_part(reader, add_part);
}

bool fl_hdf5_holds(const struct fl_file *file, const char *name)
{
    fl_hdf5_enter();
    const hid_t opened = H5Fopen(file->spec.path, H5F_ACC_RDONLY, H5P_DEFAULT);
    const bool holds = opened >= 0 && fl_hdf5_has_link(opened, name);
    fl_hdf5_release(opened);
    fl_hdf5_leave();
    return holds;
}

int fl_hdf5_read(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error)
{
    fl_hdf5_enter();
    struct hdf5_reader reader = {H5Fopen(file->spec.path, H5F_ACC_RDONLY, H5P_DEFAULT), &file->spec,
                                 stack, .error = error};
    const int rc =
        reader.file < 0
            ? fl_hdf5_failed("the HDF5 file is truncated, damaged or still being written", error)
            : read_scan(&reader);
    free(reader.keys);
    fl_hdf5_release(reader.file);
    fl_hdf5_leave();
    return rc;
}

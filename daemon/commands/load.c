/** reference: commands load
 * `fluorod-ctl` reads the [files](files.md) and sends their pixels; the daemon opens no path. A
 * reference that [looks wrong](calibration.md) is refused unless it is forced. To load one of
 * another shape, `unload all` first.
 *
 * A flat with `add` becomes a further level for the multi-point gain. It replaces a level whose
 * mean differs from its own by at most a tenth of its signal. A flat without `add` replaces all
 * levels.
 *
 * `plane:NAME` is an image that a [`formula`](stages.md#formula) reads as NAME. There can be 8.
 *
 * The request is followed by one binary part with the pixels, as `dtype` and `shape` describe them.
 * For `jungfrau-pedestal` and `jungfrau-gain` it has three such images: G0, G1 and G2.
 * A `uint16` gain is a compressed one. In `defects` and `mask`, a pixel that is not 0 is in the
 * set. With `list`, the part holds rectangles, as four little-endian int32 each: x, y, width and
 * height. A width or height of 0 reaches to the edge.
 *
 * With `patches`, the part ends with pieces of that many single frames of a dark or flat, in which
 * the daemon measures [the noise](calibration.md#the-noises-spectrum). They are little-endian
 * float32, with NaN for no data. Of a side of up to 256 pixels they have all. Of a longer one they
 * have 4 x 64: with s a quarter of the side, the k-th 64 start at k * s + (s - 64) / 2, from k = 0
 * and rounding down.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/commands/context.h"
#include "daemon/config/references.h"
#include "kernels/calibration/loaded.h"

struct members {
    const char *reference;
    const char *dtype;
    const json_t *shape;
    double frames;
    int64_t patches;
    bool highest, list, add, force;
};

static int read_list(struct fl_request *request, enum fl_reference_kind kind,
                     struct fl_reference **out, struct fl_error *error)
{
    const size_t bytes = request->part_bytes;
    if (!fl_reference_is_set(kind))
        return fl_fail(error, -EINVAL, "only defects and a mask can be a list");
    if (bytes % sizeof(struct fl_rect))
        return fl_fail(error, -EINVAL, "the list has %zu bytes, expected 16 a rectangle", bytes);
    return fl_reference_from_rects(out, kind, request->part, bytes / sizeof(struct fl_rect), error);
}

/* A reference is described like a frame, so the frames' parser reads it. */
static int read_form(const struct members *members, struct fl_header *header,
                     struct fl_error *error)
{
    json_t *form = json_pack("{ss* sO*}", "dtype", members->dtype, "shape", members->shape);
    char *text = json_dumps(form, JSON_COMPACT);
    const int rc = text ? fl_header_parse(header, text, strlen(text), error)
                        : fl_fail(error, -ENOMEM, "no memory for the request");
    free(text);
    json_decref(form);
    return rc;
}

static size_t patch_bytes(const struct members *members, struct fl_shape shape)
{
    return (size_t)members->patches * FL_PATCHES_PIXELS(shape) * sizeof(float);
}

/* Sets `*highest` if the request has that image too. */
static int read_image(struct fl_request *request, enum fl_reference_kind kind,
                      struct fl_reference **out, struct fl_reference **highest,
                      struct fl_error *error)
{
    const struct members *members = request->members;
    struct fl_header form;
    FL_TRY(read_form(members, &form, error));

    char *pixels = request->part;
    const size_t images = members->highest ? 2 : fl_reference_layers(kind);
    const size_t bytes = fl_header_pixel_bytes(&form);
    const size_t needed = images * bytes + patch_bytes(members, form.shape);
    if (request->part_bytes != needed)
        return fl_fail(error, -EINVAL,
                       "the pixels have %zu bytes, but " FL_SHAPE_FORMAT " of %s%s%s needs %zu",
                       request->part_bytes, FL_SHAPE_ARGS(form.shape), fl_dtype_names[form.dtype],
                       members->highest ? " with its highest values"
                       : images > 1     ? " in three gains"
                                        : "",
                       members->patches ? " and its patches" : "", needed);
    if (form.swapped)
        fl_dtype_swap(form.dtype, pixels, pixels, images * fl_shape_pixels(form.shape));

    FL_TRY(fl_reference_from_pixels(out, kind, form.shape, form.dtype, pixels,
                                    kind == FL_GAIN && form.dtype == FL_UINT16, error));
    (*out)->frames = (int64_t)members->frames;
    snprintf((*out)->name, sizeof(*out)->name, "%s", members->reference);
    return members->highest ? fl_reference_from_pixels(highest, kind, form.shape, form.dtype,
                                                       pixels + bytes, false, error)
                            : 0;
}

static int adopt(struct fl_reference *reference, bool add, struct fl_draft *draft,
                 struct fl_error *error)
{
    const int rc = fl_draft_take(draft, reference, add, error);
    /* A misfit is no fault of the request's form. */
    if (rc == -EINVAL)
        return fl_fail(error, -EDOM, "%s; %s", error->text,
                       reference->rects ? "does it count from 1, or give rows first?"
                                        : "to change the shape, unload the others first");
    draft->saves = true;
    return rc;
}

/* The patches are copied, since they need not be aligned in the part. */
static int measure(struct fl_reference *reference, const struct fl_request *request,
                   const struct fl_draft *draft, struct fl_error *error)
{
    const struct members *members = request->members;
    const size_t bytes = patch_bytes(members, reference->shape);
    float *pixels = malloc(bytes);
    if (!pixels)
        return fl_fail(error, -ENOMEM, "no memory for the patches");
    memcpy(pixels, (const char *)request->part + request->part_bytes - bytes, bytes);
    const int rc = fl_loaded_measure(reference, (struct fl_patches){pixels, (int)members->patches},
                                     &draft->calibration, error);
    free(pixels);
    return rc;
}

static int check(const struct fl_reference *reference, const struct fl_reference *highest,
                 double saturation, bool force, struct fl_draft *draft, struct fl_error *error)
{
    const int result = fl_loaded_check(reference, highest ? highest->values : NULL,
                                       &draft->calibration, saturation, error);
    if (result == 0 && reference->values && fl_calibration_responds(&draft->calibration, error) < 0)
        fl_draft_warn(draft, error->text);
    return fl_draft_check(draft, result, force, error);
}

static int edit(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const struct members *members = request->members;
    const int kind = fl_reference_check_name(members->reference, error);
    if (kind < 0)
        return kind;
    if (members->add && kind != FL_FLAT && !fl_reference_is_set(kind))
        return fl_fail(error, -EINVAL, "only a flat, defects or a mask can be added");
    if (members->highest && kind != FL_FLAT)
        return fl_fail(error, -EINVAL, "only a flat can have its highest values");
    if (members->patches && kind != FL_DARK && kind != FL_FLAT)
        return fl_fail(error, -EINVAL, "only a dark or a flat can have patches");
    if (request->part_count != 1)
        return fl_fail(error, -EINVAL, "the request has %d binary parts, expected 1 with the %s",
                       request->part_count, members->list ? "list" : "pixels");

    struct fl_reference *reference = NULL, *highest = NULL;
    int rc = members->list ? read_list(request, kind, &reference, error)
                           : read_image(request, kind, &reference, &highest, error);
    if (rc == 0) {
        fl_reference_drop_markers(reference, draft->invalid);
        rc = adopt(reference, members->add, draft, error);
    }
    if (rc == 0 && members->patches)
        rc = measure(reference, request, draft, error);
    if (rc == 0)
        rc = check(reference, highest, draft->saturation, members->force, draft, error);
    fl_reference_release(reference);
    fl_reference_release(highest);
    return rc;
}

static void run(struct fl_request *request)
{
    fl_changes_queue(request->context->changes, request, edit);
}

static const struct fl_member members[] = {
    {FL_MEMBER(struct members, reference),
     "the one to replace: dark, flat, gain, defects, mask, jungfrau-pedestal, jungfrau-gain or "
     "plane:NAME",
     .required = true, .usage = "REFERENCE"},
    {FL_MEMBER(struct members, dtype), "the pixels' type, as in a frame's header",
     .usage = FL_NO_USAGE},
    {FL_MEMBER(struct members, shape), "two numbers: the height and the width",
     .usage = FL_NO_USAGE},
    {FL_MEMBER(struct members, frames), "how many frames were averaged", .initial = 1, .min = 1,
     .max = 1e15, .usage = FL_NO_USAGE},
    {FL_MEMBER(struct members, highest),
     "flat: the part goes on with a second image, of each pixel's highest value in those frames",
     .usage = FL_NO_USAGE},
    {FL_MEMBER(struct members, patches),
     "dark, flat: the part ends with the patches of this many frames", .max = FL_PATCH_FRAMES,
     .usage = FL_NO_USAGE},
    {FL_MEMBER(struct members, list),
     "defects, mask: the part holds rectangles, and there is no dtype or shape",
     .usage = FL_NO_USAGE},
    {FL_MEMBER(struct members, add),
     "flat: add a level for the multi-point gain; defects, mask: keep those in use"},
    {FL_MEMBER(struct members, force), "take a dark, flat or gain even if it looks wrong"},
    {0},
};

const struct fl_command fl_command_load = {
    .name = "load",
    .summary = "Replace a reference between two frames, or add to it",
    .members = members,
    .members_size = sizeof(struct members),
    .waits = true,
    .run = run,
};

/** reference: commands image
 * `save` gives the image that a stage holds: the mask of `subtract`, the map of `roadmap`, or the
 * image of `peak` or `hold`. `load` gives the stage one, as after a restart.
 *
 * ```sh
 * fluorod-ctl image save roadmap map.tif
 * fluorod-ctl image load roadmap map.tif
 * ```
 *
 * The image is float32, with the shape and the values that pixels have where the stage stands in
 * the chain. So load it into a chain that is the same up to there. NaN marks a pixel that has had
 * no data. `hold` after `window` has its picture as it was before that stage. `fluorod-ctl` writes
 * TIFF or `.npy`, and reads one image from any [file](files.md) that `load` reads.
 *
 * `save` reads the memory of the [mode](calibration.md#modes) and source that had a frame last and
 * hold such an image, unless `mode` or `source` names another. Frames wait while it is copied from
 * the device. The reply has `stage`, `mode`, `dtype`, `shape`, and `frames`, the number that went
 * into the image. A binary part with the pixels follows.
 *
 * `load` is followed by one binary part with float32 pixels of that `shape`. The stage takes it up
 * with its next frame, in every source, and in every mode where it fits, unless `mode` names one.
 * It needs no frame to have come. If the shape at the stage is not known yet, the reply warns that
 * an image which does not fit will be passed over. From then on the image lasts [as one from the
 * stream does](stages.md#what-stages-remember): a mask with `take=series` for one series, and a
 * road map until the next cue. A loaded mask is complete, and a peak image or a map with
 * `phase=collect` goes on collecting.
 */
#include <errno.h>

#include "daemon/commands/context.h"
#include "daemon/pipeline/pump.h"

enum {
    SAVE,
    LOAD
};

struct members {
    int action;
    const char *stage, *mode, *source;
    const json_t *shape;
};

static int save(struct fl_request *request, const struct fl_stage *stage, struct fl_draft *draft,
                struct fl_error *error)
{
    const struct members *members = request->members;
    struct fl_held_image image = {members->stage, members->mode, members->source};
    draft->keeps_settings = true;
    FL_TRY(fl_pump_read_image(request->context->path->pump, &image, error));
    if (!image.pixels)
        return fl_fail(error, -ENOENT, "%s has no %s yet%s", members->stage, stage->image,
                       members->source ? " from that source" : "");

    fl_request_attach(request, image.pixels, fl_shape_pixels(image.shape) * sizeof(float));
    json_object_update_new(draft->reply,
                           json_pack("{ss ss? ss s[ii] sI}", "stage", members->stage, "mode",
                                     *image.found_mode ? image.found_mode : NULL, "dtype",
                                     "float32", "shape", image.shape.height, image.shape.width,
                                     "frames", (json_int_t)image.frames));
    return 0;
}

/* Only the plans know the shape of the pixels that reach the stage. */
static int check_fit(struct fl_draft *draft, const struct fl_modes *modes, struct fl_error *error)
{
    struct fl_shape other = {0};
    bool is_unknown = false;
    for (int i = -1; i < modes->count; i++) {
        const struct fl_mode *mode = i < 0 ? &modes->in_force : &modes->saved[i];
        const struct fl_chain *chain = mode->settings ? &mode->settings->recipe.chain : NULL;
        const int link = chain ? fl_draft_cued_link(draft, chain) : -1;
        if (link < 0 || chain->links[link].image != draft->image)
            continue;
        if (!mode->plan)
            is_unknown = true;
        else if (mode->plan->program->links[link].loaded)
            return 0;
        else
            other = mode->plan->program->links[link].image.shape;
    }
    if (other.width)
        fl_error_set(error,
                     "the image is " FL_SHAPE_FORMAT ", but the pixels that reach %s are %d x %d",
                     FL_SHAPE_ARGS(draft->image->shape), draft->cue, FL_SHAPE_ARGS(other));
    if (other.width && !is_unknown)
        return -EDOM;
    fl_draft_warnf(draft,
                   "the shape at %s is not known yet; unless it is " FL_SHAPE_FORMAT
                   ", the image will be passed over",
                   draft->cue, FL_SHAPE_ARGS(draft->image->shape));
    return 0;
}

static int load(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const struct members *members = request->members;
    json_int_t height = 0, width = 0;
    if (json_unpack((json_t *)members->shape, "[II!]", &height, &width) < 0 ||
        FL_MIN(height, width) < 1 || FL_MAX(height, width) > FL_MAX_SIDE)
        return fl_fail(error, -EINVAL, "expected \"shape\", as [height, width] from 1 to %d",
                       FL_MAX_SIDE);
    const struct fl_shape shape = {(int32_t)width, (int32_t)height};
    const size_t bytes = fl_shape_pixels(shape) * sizeof(float);
    if (request->part_count != 1 || request->part_bytes != bytes)
        return fl_fail(error, -EINVAL,
                       "expected one binary part of %zu bytes, for " FL_SHAPE_FORMAT " of float32",
                       bytes, FL_SHAPE_ARGS(shape));
    if (members->source)
        return fl_fail(error, -EINVAL, "an image is loaded for all sources");

    if (!(draft->image = fl_loaded_image_create(shape, request->part)))
        return fl_fail(error, -ENOMEM, "no memory for the image");
    draft->cue = members->stage;
    draft->check = check_fit;
    return 0;
}

static int edit(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const struct members *members = request->members;
    const struct fl_link *link;
    FL_TRY(fl_draft_find_link(draft, members->mode, members->stage, &link, error));
    if (!link->stage->image)
        return fl_fail(error, -EINVAL, "%s holds no image", link->stage->name);
    return members->action == SAVE ? save(request, link->stage, draft, error)
                                   : load(request, draft, error);
}

static void run(struct fl_request *request)
{
    fl_changes_queue(request->context->changes, request, edit);
}

static const struct fl_member members[] = {
    {FL_MEMBER(struct members, action), "what to do", .required = true,
     .choices = (const char *const[]){"save", "load", NULL}, .usage = "ACTION"},
    {FL_MEMBER(struct members, stage), "a stage that holds an image, or its name= if it has one",
     .required = true, .usage = "STAGE"},
    {FL_MEMBER(struct members, mode), "only in this mode", .usage = "--mode NAME"},
    {FL_MEMBER(struct members, source), "that of this source", .usage = "--source NAME",
     .only = "save"},
    {FL_MEMBER(struct members, shape), "load: two numbers, the height and the width",
     .usage = FL_NO_USAGE},
    {0},
};

const struct fl_command fl_command_image = {
    .name = "image",
    .summary = "Save or load what a stage holds: a mask, a road map, a peak or a held image",
    .members = members,
    .members_size = sizeof(struct members),
    .waits = true,
    .run = run,
};

#include "daemon/pipeline/modes.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "daemon/calibration/restore.h"

/** reference: calibration Modes
 *
 * A frame whose header has `"mode": "NAME"` is processed with the [saved
 * set](commands.md#sets) of that name, whatever the frames before and after it have. Its result
 * has `"set": "NAME"`. A frame without `mode` gets the calibration in use. A name that no set has
 * is rejected as `calibration`.
 *
 * | A frame with a mode gets | From |
 * |---|---|
 * | the references | the set, as it was saved. `load` and `calibrate` change only the calibration in use |
 * | the saturation level and the markers | the set; or `--saturation` and `--invalid` if it has none |
 * | the chain | the set, if it was saved with `--chain`; or else the chain in force |
 * | the [stages' memory](stages.md#what-stages-remember) | the earlier frames of its own mode and source |
 *
 * Frame numbers and series belong to the source, so modes may alternate within one count.
 *
 * Saving, importing or deleting a set takes effect between two frames, before the reply. Replacing
 * or deleting one starts a new generation. A file that is copied into `sets/` is found at the next
 * `sets` command or reload.
 *
 * ### Changing a mode
 *
 * `chain --mode NAME` and `set --mode NAME` change the chain of that mode alone, until its set is
 * replaced or the daemon restarts. Without `--mode`, they change the chain in force, and with it
 * the modes that have none of their own. If that chain lacks the stage, `set` changes the one mode
 * that has it. `cue` and `image load` go to every chain that has the stage, unless `--mode` names
 * one.
 *
 * `calibrate` takes frames whose mode has no set yet, or a set of another shape. Their results
 * have `"calibrated": false`. If modes alternate, `calibrate --mode NAME` picks the frames of one.
 *
 * ### Memory
 *
 * Sets are read, uploaded and compiled at start and when they are saved, so that a switch waits
 * for none of that. Only a result that is larger than any before waits for its buffers.
 * `--set-memory` limits what they take on the host and the device
 * together, and the sets that were saved last come first. `fluorod-ctl sets` marks the
 * others as not ready.
 *
 * The first frame of any other set waits until it is read, which holds up only its own input or
 * producer. A frame of another shape, type or `origin` than the mode's last waits for a new plan.
 * Such plans are kept within the same limit, up to 32, and the two
 * last in any case. After a change of the chain in force, the modes that have had no frame yet are
 * made ready after the reply.
 *
 * ### Parts of the sensor
 *
 * A frame with `"origin": [x, y]` is the part of the calibrated area that begins at column x and
 * row y, in the pixels of its set. It must lie within that area. `offset` and `gain` give each
 * pixel the value that it has in a whole frame. All other stages take the part for the frame: their
 * regions count from its corner, and a defect on its edge is repaired from the neighbours within.
 * The stages' memory starts afresh when a source's origin changes, so give each of several regions
 * its own `source`.
 */

static void hold_mode(const struct fl_mode *mode)
{
    if (mode->settings)
        fl_settings_hold(mode->settings);
    if (mode->plan)
        fl_plan_hold(mode->plan);
}

static void release_mode(const struct fl_mode *mode)
{
    fl_plan_release(mode->plan);
    fl_settings_release(mode->settings);
}

struct fl_modes *fl_modes_hold(struct fl_modes *modes)
{
    modes->holders++;
    return modes;
}

void fl_modes_release(struct fl_modes *modes)
{
    if (!modes || atomic_fetch_sub(&modes->holders, 1) > 1)
        return;
    release_mode(&modes->in_force);
    for (int i = 0; i < modes->count; i++)
        release_mode(&modes->saved[i]);
    free(modes);
}

/* With room for so many saved sets, and none yet. */
static int begin_table(struct fl_modes **out, const struct fl_modes *old, int room,
                       struct fl_error *error)
{
    struct fl_modes *modes = *out = malloc(sizeof *modes + room * sizeof *modes->saved);
    if (!modes)
        return fl_fail(error, -ENOMEM, "no memory for the modes");
    *modes = (struct fl_modes){1, old->generation, old->in_force};
    hold_mode(&modes->in_force);
    return 0;
}

static void keep(struct fl_modes *modes, const struct fl_mode *mode)
{
    hold_mode(mode);
    modes->saved[modes->count++] = *mode;
}

int fl_modes_copy(struct fl_modes **out, const struct fl_modes *old, struct fl_error *error)
{
    FL_TRY(begin_table(out, old, old->count, error));
    for (int i = 0; i < old->count; i++)
        keep(*out, &old->saved[i]);
    return 0;
}

static const struct fl_mode *find_saved(const struct fl_modes *modes, const char *name)
{
    for (int i = 0; i < modes->count; i++)
        if (strcmp(modes->saved[i].label.name, name) == 0)
            return &modes->saved[i];
    return NULL;
}

const struct fl_mode *fl_modes_find(const struct fl_modes *modes, const char *name,
                                    struct fl_error *error)
{
    const struct fl_mode *mode = name ? find_saved(modes, name) : &modes->in_force;
    if (mode && mode->settings)
        return mode;
    if (mode)
        fl_error_set(error, "the set '%s' cannot be used: %s", name, mode->trouble.text);
    else
        fl_error_set(error, "the mode is '%.80s', but no set is saved under that name", name);
    return NULL;
}

/* `before` is the mode that it replaces, whose cues have been acted on; or NULL. */
static struct fl_mode new_mode(const struct fl_modes *modes, const struct fl_stored_set *stored,
                               const struct fl_mode *before, const struct fl_mode_context *context)
{
    struct fl_mode mode = {.file = stored->stamp, .on_disk = true};
    snprintf(mode.label.name, sizeof mode.label.name, "%s", stored->name);
    struct fl_set set;
    if (fl_store_peek(context->store, stored->name, &set, &mode.trouble) < 0)
        return mode;

    const struct fl_set_settings *own = &set.settings;
    struct fl_recipe recipe = modes->in_force.settings->recipe;
    const char *chain = own->chain ? own->chain : recipe.chain.text;
    recipe.calibration = (struct fl_calibration){0};
    recipe.chain =
        before && before->settings ? before->settings->recipe.chain : (struct fl_chain){0};
    fl_set_levels(own, context->config, &recipe.saturation, &recipe.invalid);
    mode.is_due = fl_settings_create(&mode.settings, &recipe, chain, 0, &mode.trouble) == 0;
    mode.has_chain = own->chain;
    mode.shape = set.shape;
    if (own->frames.are_known)
        mode.spec =
            (struct fl_frame_spec){.dtype = own->frames.dtype, .levels = own->frames.levels};
    mode.knows_frames = own->frames.are_known;
    fl_set_release(&set);
    return mode;
}

static int newest_first(const void *a, const void *b)
{
    const int64_t x = ((const struct fl_stored_set *)a)->stamp.written_ns;
    const int64_t y = ((const struct fl_stored_set *)b)->stamp.written_ns;
    return (x < y) - (x > y);
}

int fl_modes_scan(struct fl_modes **out, const struct fl_modes *old,
                  const struct fl_mode_context *context, struct fl_error *error)
{
    struct fl_stored_set *stored = NULL;
    const int count = fl_store_scan(context->store, &stored, error);
    const int rc = count < 0 ? count : begin_table(out, old, count, error);
    if (count > 0)
        qsort(stored, count, sizeof *stored, newest_first);

    int kept = 0;
    for (int i = 0; rc == 0 && i < count; i++) {
        struct fl_modes *modes = *out;
        const struct fl_mode *before = find_saved(old, stored[i].name);
        const bool is_same =
            before && memcmp(&before->file, &stored[i].stamp, sizeof before->file) == 0;
        kept += is_same;
        /* What kept a set from being read may have passed. */
        if (is_same && before->settings)
            keep(modes, before);
        else
            modes->saved[modes->count++] = new_mode(modes, &stored[i], before, context);
    }
    free(stored);
    if (rc < 0 || kept == old->count)
        return rc;
    /* There may be room again. */
    for (struct fl_mode *mode = (*out)->saved; mode < (*out)->saved + count; mode++)
        mode->is_due |= mode->settings && mode->on_disk;
    return 1;
}

int fl_modes_create(struct fl_modes **out, struct fl_settings *settings,
                    const struct fl_set_label *label, struct fl_plan *plan,
                    const struct fl_mode_context *context, struct fl_error *error)
{
    const struct fl_modes bare = {.generation = settings->generation, {*label, settings, plan}};
    /* A store that cannot be read says so when it is used. */
    if (fl_modes_scan(out, &bare, context, error) < 0)
        return fl_modes_copy(out, &bare, error);

    const struct fl_frame_spec usual = {.dtype = FL_USUAL_DTYPE};
    for (struct fl_mode *mode = (*out)->saved; mode < (*out)->saved + (*out)->count; mode++)
        if (fl_mode_prepare(*out, mode, usual, context) == -EIO)
            return fl_fail(error, -EIO, "%s", mode->trouble.text);
    return 0;
}

static size_t host_bytes(const struct fl_mode *mode)
{
    return mode->settings ? fl_calibration_bytes(&mode->settings->recipe.calibration) : 0;
}

size_t fl_modes_bytes(const struct fl_modes *modes)
{
    size_t bytes = 0;
    for (const struct fl_mode *mode = modes->saved; mode < modes->saved + modes->count; mode++)
        bytes += host_bytes(mode) + (mode->plan ? mode->plan->program->device_bytes : 0);
    return bytes;
}

size_t fl_modes_host_budget(const struct fl_modes *modes, const struct fl_config *config)
{
    size_t all = 0, largest = 0;
    for (const struct fl_mode *mode = modes->saved; mode < modes->saved + modes->count; mode++) {
        const size_t bytes = FL_MAX(host_bytes(mode), (size_t)mode->file.bytes);
        all += bytes;
        largest = FL_MAX(largest, bytes);
    }
    /* Two are kept whatever the limit, and one that is being read or replaced is there twice. */
    return FL_MIN(all, (size_t)config->set_memory + 2 * largest) + 2 * largest;
}

void fl_mode_replace(struct fl_mode *mode, struct fl_settings *settings)
{
    release_mode(mode);
    mode->settings = settings;
    mode->plan = NULL;
    mode->is_due = true;
}

static int settings_with(struct fl_settings **out, const struct fl_mode *mode,
                         struct fl_calibration calibration, struct fl_error *error)
{
    struct fl_recipe recipe = mode->settings->recipe;
    recipe.calibration = calibration;
    return fl_settings_create(out, &recipe, recipe.chain.text, 0, error);
}

int fl_mode_strip(struct fl_settings **out, const struct fl_mode *mode, struct fl_error *error)
{
    return settings_with(out, mode, (struct fl_calibration){0}, error);
}

int fl_mode_check(const struct fl_mode *mode, struct fl_frame_spec spec, struct fl_error *error)
{
    /* A shape is all that is known of references on the disk, and spares reading them in vain. */
    struct fl_reference outline = {.kind = FL_DARK, .name = "calibration", .shape = mode->shape};
    const struct fl_calibration unread = {{mode->shape.width ? &outline : NULL}};
    const int rc =
        fl_spec_check(mode->on_disk ? &unread : &mode->settings->recipe.calibration, spec, error);
    return rc < 0 && mode->file.bytes
               ? fl_fail(error, rc, "in the mode '%s', %s", mode->label.name, error->text)
               : rc;
}

int fl_mode_load(struct fl_settings **out, const struct fl_mode *mode, const struct fl_store *store,
                 struct fl_error *error)
{
    struct fl_set set;
    if (fl_store_read(store, mode->label.name, &set, error) < 0)
        return -EINVAL;
    const int rc = settings_with(out, mode, set.calibration, error);
    fl_set_release(&set);
    return rc;
}

/* A part of the sensor stays what it was, if it still fits. */
static struct fl_frame_spec expected_spec(const struct fl_mode *mode, struct fl_frame_spec last)
{
    const struct fl_calibration *calibration = &mode->settings->recipe.calibration;
    struct fl_frame_spec spec = mode->spec;
    if (!mode->knows_frames)
        spec = (struct fl_frame_spec){.dtype = last.dtype, .levels = last.levels};
    return fl_spec_for_calibration(calibration, spec);
}

static int put_on_disk(struct fl_mode *mode)
{
    struct fl_settings *bare = NULL;
    FL_TRY(fl_mode_strip(&bare, mode, &mode->trouble));
    fl_mode_replace(mode, bare);
    mode->on_disk = true;
    return 0;
}

static int prepare(struct fl_modes *modes, struct fl_mode *mode, struct fl_frame_spec last,
                   const struct fl_mode_context *context)
{
    const size_t limit = context->config->set_memory;
    if (mode->on_disk) {
        if (fl_set_was_put_aside(mode->label.name) ||
            fl_modes_bytes(modes) + mode->file.bytes > limit)
            return 0;
        struct fl_settings *loaded = NULL;
        FL_TRY(fl_mode_load(&loaded, mode, context->store, &mode->trouble));
        fl_mode_replace(mode, loaded);
        mode->on_disk = false;
    }
    const struct fl_frame_spec spec = expected_spec(mode, last);
    if (spec.shape.width)
        FL_TRY(
            fl_plan_for_spec(&mode->plan, mode->settings, spec, context->memory, &mode->trouble));
    return fl_modes_bytes(modes) > limit ? put_on_disk(mode) : 0;
}

int fl_mode_prepare(struct fl_modes *modes, struct fl_mode *mode, struct fl_frame_spec last,
                    const struct fl_mode_context *context)
{
    if (!mode->is_due)
        return 0;
    const int rc = prepare(modes, mode, last, context);
    if (rc == 0)
        mode->trouble = (struct fl_error){""};
    mode->is_due = false;
    return rc;
}

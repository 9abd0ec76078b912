#include "daemon/control/change.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/accounting/ledger.h"
#include "daemon/calibration/report.h"
#include "daemon/calibration/restore.h"
#include "daemon/control/mode_change.h"
#include "daemon/log.h"
#include "daemon/shutdown.h"

struct fl_change {
    uv_work_t work;
    struct fl_changes *changes;
    struct fl_change *next;
    struct fl_request *request; /* NULL if it only prepares a mode */
    fl_edit *edit;

    /* The worker's, until it is done. */
    struct fl_draft draft;
    struct fl_modes *modes;
    int rc;
    struct fl_error error;
};

static struct fl_mode_context mode_context(const struct fl_changes *changes)
{
    return (struct fl_mode_context){changes->path->config, &changes->current->store,
                                    changes->path->memory};
}

/* Neither is a reason to refuse, since the detector may be about to change its mode. */
static void warn_of_last_frame(struct fl_draft *draft, const struct fl_recent_frame *last)
{
    struct fl_error why;
    if (!*last->mode && last->spec.shape.width &&
        fl_spec_check(&draft->calibration, last->spec, &why) < 0)
        fl_draft_warnf(draft, "frames like the last will be rejected: %s", why.text);
    if (*last->mode && !draft->is_as_saved && fl_modes_find(draft->old, last->mode, NULL))
        fl_draft_warnf(draft,
                       "frames of the mode '%s' keep its saved set, until sets save replaces that",
                       last->mode);
}

/* Makes the settings in force of the draft, and their plan if the frames' shape is known. */
static int prepare_in_force(struct fl_change *change, const struct fl_recent_frames *recent)
{
    struct fl_draft *draft = &change->draft;
    struct fl_mode *mode = &change->modes->in_force;
    struct fl_recipe recipe = mode->settings->recipe;
    if (!fl_calibration_equal(&draft->calibration, &recipe.calibration))
        warn_of_last_frame(draft, recent->each);
    recipe.calibration = draft->calibration;
    recipe.pedestal = draft->pedestal;
    recipe.saturation = draft->saturation;
    recipe.invalid = draft->invalid;
    snprintf(recipe.recorded_tap.name, sizeof recipe.recorded_tap.name, "%s", draft->recorded_tap);

    struct fl_settings *settings = NULL;
    FL_TRY(fl_settings_create(&settings, &recipe, draft->mode ? recipe.chain.text : draft->chain,
                              ++change->modes->generation, &change->error));
    if (!draft->mode)
        fl_draft_cue(draft, &settings->recipe.chain);
    const bool is_new_chain = strcmp(settings->recipe.chain.text, recipe.chain.text) != 0;
    fl_mode_replace(mode, settings);
    if (is_new_chain)
        FL_TRY(fl_recipe_check_planes(&settings->recipe, &change->error));

    const struct fl_frame_spec *own = fl_recent_spec(recent, ""), *last = &recent->each[0].spec;
    const struct fl_frame_spec spec = fl_spec_for_calibration(
        &draft->calibration,
        own ? *own : (struct fl_frame_spec){.dtype = last->dtype, .levels = last->levels});
    return spec.shape.width ? fl_plan_for_spec(&mode->plan, settings, spec,
                                               change->changes->path->memory, &change->error)
                            : 0;
}

static int prepare_modes(struct fl_change *change)
{
    struct fl_draft *draft = &change->draft;
    struct fl_error *error = &change->error;
    const struct fl_mode_context context = mode_context(change->changes);
    const struct fl_recent_frames recent = fl_planner_recent(change->changes->path->planner);

    const int replaced =
        draft->rescans ? fl_modes_scan(&change->modes, draft->old, &context, error) : -1;
    if (replaced < 0 && draft->rescans && draft->old->count)
        fl_draft_warnf(draft, "the modes stay as they were: %s", error->text);
    if (replaced < 0)
        FL_TRY(fl_modes_copy(&change->modes, draft->old, error));
    draft->keeps_settings &= replaced <= 0;
    if (!draft->keeps_settings) {
        FL_TRY(prepare_in_force(change, &recent));
        FL_TRY(fl_modes_follow(change->modes, draft, error));
    }
    FL_TRY(fl_modes_prepare(change->modes, draft, &recent, &context, error));
    return draft->check ? draft->check(draft, change->modes, error) : 0;
}

static void prepare(uv_work_t *work)
{
    struct fl_change *change = (struct fl_change *)work;
    const struct fl_current *current = change->changes->current;
    const struct fl_recipe *old = &current->settings->recipe;
    change->draft = (struct fl_draft){fl_modes_hold(current->modes),
                                      old->chain.text,
                                      fl_calibration_share(&old->calibration),
                                      json_object(),
                                      current->label,
                                      old->pedestal,
                                      old->saturation,
                                      old->invalid,
                                      old->recorded_tap.name};
    change->rc = change->edit(change->request, &change->draft, &change->error);
    if (change->rc >= 0)
        change->rc = prepare_modes(change);
}

static void install(struct fl_change *change)
{
    struct fl_current *current = change->changes->current;
    change->modes->in_force.label = current->label;
    fl_planner_offer(change->changes->path->planner, change->modes);
    fl_modes_release(current->modes);
    fl_settings_release(current->settings);
    current->modes = fl_modes_hold(change->modes);
    current->settings = fl_settings_hold(change->modes->in_force.settings);
}

static void announce(struct fl_change *change)
{
    const struct fl_modes *modes = change->modes;
    const char *mode = change->draft.mode;
    const char *chain = fl_modes_find(modes, mode, NULL)->settings->recipe.chain.text;
    fl_log(FL_LOG_INFO, "generation %" PRId64 ", after %s%s%s: %s", modes->generation,
           json_string_value(json_object_get(change->request->json, "command")),
           mode ? " in the mode " : "", mode ? mode : "", chain);
    json_object_update_new(
        change->draft.reply,
        json_pack("{sI ss so}", "generation", modes->generation, "chain", chain, "calibration",
                  fl_calibration_json(&modes->in_force.settings->recipe.calibration)));
}

static void start_next(struct fl_changes *changes);

static void finish(struct fl_change *change)
{
    struct fl_changes *changes = change->changes;
    changes->first = change->next;
    fl_modes_release(change->modes);
    fl_modes_release(change->draft.old);
    fl_loaded_image_release(change->draft.image);
    fl_calibration_release(&change->draft.calibration);
    json_decref(change->draft.reply);
    free(change);
    start_next(changes);
}

static void write_copy(uv_work_t *work)
{
    struct fl_change *change = (struct fl_change *)work;
    struct fl_current *current = change->changes->current;
    struct fl_set copy = {change->draft.calibration, change->draft.label};
    copy.label.configured = fl_calibration_checksum(&current->configured);
    change->rc = fl_store_write(&current->store, FL_WORKING_COPY, &copy, &change->error);
}

static void answer(uv_work_t *work, int status)
{
    (void)status;
    struct fl_change *change = (struct fl_change *)work;
    if (change->rc < 0) {
        fl_error_set(&change->error,
                     "the calibration is in force, but will not come back after a restart: %s",
                     change->error.text);
        fl_ledger_error(change->changes->path->ledger, "%s", change->error.text);
        fl_draft_warn(&change->draft, change->error.text);
    }
    json_object_set_new(change->draft.reply, "set", fl_set_json(change->changes->current));
    fl_request_answer(change->request, json_incref(change->draft.reply));
    finish(change);
}

static void conclude(uv_work_t *work, int status)
{
    struct fl_change *change = (struct fl_change *)work;
    const struct fl_frame_path *path = change->changes->path;
    struct fl_current *current = change->changes->current;
    struct fl_draft *draft = &change->draft;

    if (change->rc == -EIO)
        fl_ledger_abandon(path->ledger, &change->error);
    if (change->rc < 0) {
        if (draft->done)
            draft->done(change->request, draft, &change->error);
        fl_request_fail(change->request, change->rc, "%s", change->error.text);
        finish(change);
        return;
    }

    const bool recalibrated =
        !fl_calibration_equal(&draft->calibration, &current->settings->recipe.calibration);
    draft->label.modified |= recalibrated && !draft->is_as_saved;
    const bool relabelled = !fl_set_label_equal(&draft->label, &current->label);
    current->label = draft->label;
    install(change);
    if (!draft->keeps_settings)
        announce(change);
    if (draft->done)
        draft->done(change->request, draft, NULL);

    if (draft->saves || ((recalibrated || relabelled) && current->store.copy == FL_COPY_IN_USE))
        uv_queue_work(change->changes->loop, work, write_copy, answer);
    else
        answer(work, status);
}

static void prepare_due_mode(uv_work_t *work)
{
    struct fl_change *change = (struct fl_change *)work;
    const struct fl_changes *changes = change->changes;
    change->rc = fl_modes_copy(&change->modes, changes->current->modes, &change->error);
    if (change->rc < 0)
        return;
    const struct fl_mode_context context = mode_context(changes);
    struct fl_mode *mode = &change->modes->saved[fl_modes_first_due(change->modes)];
    if (fl_mode_prepare(change->modes, mode, fl_planner_recent(changes->path->planner).each[0].spec,
                        &context) == -EIO)
        fl_ledger_abandon(changes->path->ledger, &mode->trouble);
}

static void conclude_due_mode(uv_work_t *work, int status)
{
    (void)status;
    struct fl_change *change = (struct fl_change *)work;
    if (change->rc == 0)
        install(change);
    finish(change);
}

static void start_next(struct fl_changes *changes)
{
    if (changes->first) {
        uv_queue_work(changes->loop, &changes->first->work, prepare, conclude);
    } else if (!changes->is_cancelled && fl_modes_first_due(changes->current->modes) >= 0 &&
               (changes->first = calloc(1, sizeof *changes->first))) {
        changes->first->changes = changes;
        uv_queue_work(changes->loop, &changes->first->work, prepare_due_mode, conclude_due_mode);
    }
}

void fl_changes_queue(struct fl_changes *changes, struct fl_request *request, fl_edit *edit)
{
    struct fl_change *change = malloc(sizeof *change);
    if (!change) {
        fl_request_fail(request, -ENOMEM, "no memory for the change");
        return;
    }
    *change = (struct fl_change){.changes = changes, .request = request, .edit = edit};

    struct fl_change **link = &changes->first;
    while (*link)
        link = &(*link)->next;
    *link = change;
    if (change == changes->first)
        start_next(changes);
}

void fl_changes_cancel(struct fl_changes *changes)
{
    changes->is_cancelled = true;
    struct fl_change *first = changes->first;
    while (first && first->next) {
        struct fl_change *waiting = first->next;
        first->next = waiting->next;
        fl_request_fail(waiting->request, -ECANCELED, FL_STOPPING);
        free(waiting);
    }
}

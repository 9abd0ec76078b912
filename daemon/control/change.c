#include "daemon/control/change.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/accounting/ledger.h"
#include "daemon/calibration/report.h"
#include "daemon/calibration/restore.h"
#include "daemon/log.h"
#include "daemon/pipeline/pump.h"
#include "daemon/pipeline/spec.h"
#include "daemon/record/recorder.h"
#include "daemon/shutdown.h"

struct fl_change {
    uv_work_t work;
    struct fl_changes *changes;
    struct fl_change *next;
    struct fl_request *request;
    fl_edit *edit;

    /* The worker's, until it is done. */
    struct fl_draft draft;
    struct fl_settings *settings;
    struct fl_plan *plan;
    int rc;
    struct fl_error error;
};

void fl_draft_warn(struct fl_draft *draft, const char *sentence)
{
    if (!json_object_get(draft->reply, "warnings"))
        json_object_set_new(draft->reply, "warnings", json_array());
    json_array_append_new(json_object_get(draft->reply, "warnings"), json_string(sentence));
}

int fl_draft_check(struct fl_draft *draft, int result, bool forced, struct fl_error *error)
{
    if (result != -EDOM)
        return result;
    if (!forced)
        return fl_fail(error, result, "%s. Nothing was changed; --force overrides this",
                       error->text);
    fl_draft_warn(draft, error->text);
    return 0;
}

int fl_draft_take(struct fl_draft *draft, struct fl_reference *reference, bool add,
                  struct fl_error *error)
{
    struct fl_calibration *calibration = &draft->calibration;
    const bool had_levels = fl_calibration_flat_count(calibration) > 1;
    const int rc = (add ? fl_calibration_add : fl_calibration_put)(calibration, reference, error);
    if (had_levels && !add && fl_calibration_flat_count(calibration) <= 1)
        fl_draft_warn(draft, "all earlier flat levels were replaced; a flat with --add keeps them");
    return rc;
}

/* It is no reason to refuse, since the detector may be about to change its mode. */
static void warn_of_misfit(struct fl_draft *draft, struct fl_shape last)
{
    struct fl_error why;
    if (last.width && fl_calibration_fits(&draft->calibration, last, &why) < 0) {
        fl_error_set(&why, "frames like the last will be rejected: %s", why.text);
        fl_draft_warn(draft, why.text);
    }
}

static void prepare(uv_work_t *work)
{
    struct fl_change *change = (struct fl_change *)work;
    const struct fl_frame_path *path = change->changes->path;
    const struct fl_current *current = change->changes->current;
    const struct fl_settings *old = current->settings;
    struct fl_draft *draft = &change->draft;

    *draft =
        (struct fl_draft){old->recipe.chain.text, fl_calibration_share(&old->recipe.calibration),
                          json_object(), current->label, old->recipe.pedestal};
    change->rc = change->edit(change->request, draft, &change->error);
    if (change->rc < 0 || draft->keeps_settings)
        return;

    struct fl_recipe recipe = old->recipe;
    recipe.calibration = draft->calibration;
    recipe.pedestal = draft->pedestal;
    change->rc = fl_settings_create(&change->settings, &recipe, draft->chain, old->generation + 1,
                                    &change->error);
    for (int i = 0; change->rc == 0 && i < change->settings->recipe.chain.count; i++)
        change->settings->recipe.chain.links[i].cues += draft->cued >> i & 1;

    struct fl_frame_spec form = fl_pump_spec(path->pump);
    if (!fl_calibration_equal(&draft->calibration, &old->recipe.calibration))
        warn_of_misfit(draft, form.shape);
    const struct fl_shape calibrated = fl_calibration_shape(&draft->calibration);
    if (calibrated.width)
        form.shape = calibrated;
    if (change->rc == 0 && form.shape.width &&
        fl_calibration_fits(&draft->calibration, form.shape, NULL) == 0)
        change->rc =
            fl_plan_for_spec(&change->plan, change->settings, form, path->memory, &change->error);
}

static void install(struct fl_change *change)
{
    struct fl_current *current = change->changes->current;
    fl_pump_offer(change->changes->path->pump, change->settings, change->plan);
    fl_settings_release(current->settings);
    current->settings = fl_settings_hold(change->settings);

    const struct fl_settings *settings = current->settings;
    fl_log(FL_LOG_INFO, "generation %" PRId64 ", after %s: %s", settings->generation,
           json_string_value(json_object_get(change->request->json, "command")),
           settings->recipe.chain.text);
    json_object_update_new(change->draft.reply,
                           json_pack("{sI ss so}", "generation", settings->generation, "chain",
                                     settings->recipe.chain.text, "calibration",
                                     fl_calibration_json(&settings->recipe.calibration)));
}

static void start_next(struct fl_changes *changes);

static void finish(struct fl_change *change)
{
    struct fl_changes *changes = change->changes;
    changes->first = change->next;
    fl_plan_release(change->plan);
    fl_settings_release(change->settings);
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
    fl_recorder_label(path->recorder,
                      (change->settings ? change->settings : current->settings)->generation,
                      &current->label);
    if (change->settings)
        install(change);
    if (draft->done)
        draft->done(change->request, draft, NULL);

    if (draft->saves || ((recalibrated || relabelled) && current->store.copy == FL_COPY_IN_USE))
        uv_queue_work(change->changes->loop, work, write_copy, answer);
    else
        answer(work, status);
}

static void start_next(struct fl_changes *changes)
{
    if (changes->first)
        uv_queue_work(changes->loop, &changes->first->work, prepare, conclude);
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
    struct fl_change *first = changes->first;
    while (first && first->next) {
        struct fl_change *waiting = first->next;
        first->next = waiting->next;
        fl_request_fail(waiting->request, -ECANCELED, FL_STOPPING);
        free(waiting);
    }
}

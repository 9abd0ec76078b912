#include "daemon/control/change.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/calibration/report.h"
#include "daemon/calibration/restore.h"
#include "daemon/control/commands.h"
#include "daemon/control/control.h"
#include "daemon/log.h"
#include "daemon/pipeline/spec.h"

struct fl_change {
    uv_work_t work;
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

int fl_draft_heed(struct fl_draft *draft, int verdict, bool forced, struct fl_error *error)
{
    if (verdict != -EDOM)
        return verdict;
    if (!forced)
        return fl_fail(error, verdict, "%s. Nothing was changed; --force overrides this",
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

/* The daemon's settings stay as they are meanwhile, since only the end of a change replaces them.
 */
static void prepare(uv_work_t *work)
{
    struct fl_change *change = (struct fl_change *)work;
    struct fl_daemon *daemon = change->request->control->daemon;
    const struct fl_settings *old = daemon->settings;
    struct fl_draft *draft = &change->draft;

    *draft =
        (struct fl_draft){old->recipe.chain.text, fl_calibration_share(&old->recipe.calibration),
                          json_object(), daemon->label, old->recipe.pedestal};
    change->rc = change->edit(change->request, draft, &change->error);
    if (change->rc < 0 || draft->only_looks)
        return;

    struct fl_recipe recipe = old->recipe;
    recipe.calibration = draft->calibration;
    recipe.pedestal = draft->pedestal;
    change->rc = fl_settings_create(&change->settings, &recipe, draft->chain, old->generation + 1,
                                    &change->error);
    for (int i = 0; change->rc == 0 && i < change->settings->recipe.chain.count; i++)
        change->settings->recipe.chain.links[i].cues += draft->cued >> i & 1;

    struct fl_frame_spec form = fl_pump_spec(daemon->pump);
    if (!fl_calibration_equal(&draft->calibration, &old->recipe.calibration))
        warn_of_misfit(draft, form.shape);
    const struct fl_shape calibrated = fl_calibration_shape(&draft->calibration);
    if (calibrated.width)
        form.shape = calibrated;
    if (change->rc == 0 && form.shape.width &&
        fl_calibration_fits(&draft->calibration, form.shape, NULL) == 0)
        change->rc =
            fl_plan_for_spec(&change->plan, change->settings, form, daemon->memory, &change->error);
}

static void install(struct fl_daemon *daemon, struct fl_change *change)
{
    fl_pump_offer(daemon->pump, change->settings, change->plan);
    fl_settings_release(daemon->settings);
    daemon->settings = fl_settings_hold(change->settings);

    const struct fl_settings *settings = daemon->settings;
    fl_log(FL_LOG_INFO, "generation %" PRId64 ", after %s: %s", settings->generation,
           json_string_value(json_object_get(change->request->json, "command")),
           settings->recipe.chain.text);
    json_object_update_new(change->draft.reply,
                           json_pack("{sI ss so}", "generation", settings->generation, "chain",
                                     settings->recipe.chain.text, "calibration",
                                     fl_calibration_json(&settings->recipe.calibration)));
}

static void start_next(struct fl_control *control);

static void finish(struct fl_control *control, struct fl_change *change)
{
    control->changes.first = change->next;
    fl_plan_release(change->plan);
    fl_settings_release(change->settings);
    fl_calibration_release(&change->draft.calibration);
    json_decref(change->draft.reply);
    free(change);
    start_next(control);
}

static void write_copy(uv_work_t *work)
{
    struct fl_change *change = (struct fl_change *)work;
    struct fl_control *control = change->request->control;
    struct fl_set_label label = change->draft.label;
    label.configured = fl_calibration_checksum(&control->reload.last.calibration);
    change->rc = fl_store_write(&control->daemon->store, FL_WORKING_COPY,
                                &change->draft.calibration, &label, &change->error);
}

static void answer(uv_work_t *work, int status)
{
    (void)status;
    struct fl_change *change = (struct fl_change *)work;
    struct fl_control *control = change->request->control;

    if (change->rc < 0) {
        fl_error_set(&change->error,
                     "the calibration is in force, but will not come back after a restart: %s",
                     change->error.text);
        fl_ledger_error(&control->daemon->ledger, "%s", change->error.text);
        fl_draft_warn(&change->draft, change->error.text);
    }
    json_object_set_new(change->draft.reply, "set", fl_set_json(control->daemon));
    fl_request_answer(change->request, json_incref(change->draft.reply));
    finish(control, change);
}

static void conclude(uv_work_t *work, int status)
{
    struct fl_change *change = (struct fl_change *)work;
    struct fl_control *control = change->request->control;
    struct fl_daemon *daemon = control->daemon;
    struct fl_draft *draft = &change->draft;

    if (change->rc == -EIO)
        fl_ledger_abandon(&daemon->ledger, &change->error);
    if (change->rc < 0) {
        if (draft->settle)
            draft->settle(control, draft, &change->error);
        fl_request_fail(change->request, change->rc, "%s", change->error.text);
        finish(control, change);
        return;
    }

    const bool recalibrated =
        !fl_calibration_equal(&draft->calibration, &daemon->settings->recipe.calibration);
    draft->label.modified |= recalibrated && !draft->is_as_saved;
    const bool relabelled = !fl_set_label_equal(&draft->label, &daemon->label);
    daemon->label = draft->label;
    fl_recorder_label(daemon->recorder,
                      (change->settings ? change->settings : daemon->settings)->generation,
                      &daemon->label);
    if (change->settings)
        install(daemon, change);
    if (draft->settle)
        draft->settle(control, draft, NULL);

    if (draft->keeps || ((recalibrated || relabelled) && daemon->store.copy == FL_COPY_IN_USE))
        uv_queue_work(&control->loop, work, write_copy, answer);
    else
        answer(work, status);
}

static void start_next(struct fl_control *control)
{
    if (control->changes.first)
        uv_queue_work(&control->loop, &control->changes.first->work, prepare, conclude);
}

void fl_change_queue(struct fl_request *request, fl_edit *edit)
{
    struct fl_change *change = malloc(sizeof *change);
    if (!change) {
        fl_request_fail(request, -ENOMEM, "no memory for the change");
        return;
    }
    *change = (struct fl_change){.request = request, .edit = edit};

    struct fl_change **link = &request->control->changes.first;
    while (*link)
        link = &(*link)->next;
    *link = change;
    if (change == request->control->changes.first)
        start_next(request->control);
}

void fl_changes_cancel(struct fl_control *control)
{
    struct fl_change *first = control->changes.first;
    while (first && first->next) {
        struct fl_change *waiting = first->next;
        first->next = waiting->next;
        fl_request_fail(waiting->request, -ECANCELED, FL_STOPPING);
        free(waiting);
    }
}

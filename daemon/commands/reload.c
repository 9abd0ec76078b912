/** reference: commands reload
 * The daemon reads its configuration and the reference files again, as it does on SIGHUP and on
 * `systemctl reload`. What has changed comes into force between two frames, and no frame is lost.
 * The reply lists the keys that have `changed`, and has a `generation` if there is a new one.
 *
 * | Keys | On a reload |
 * |---|---|
 * | `chain`, `dark`, `flat`, `gain`, `defects`, `mask`, `jungfrau-pedestal`, `jungfrau-gain`, `plane`, `pedestal`, `deadline-ms`, `stuck-ms` | are applied. A reference has changed if its pixels have, whatever its file is called |
 * | `allow-keys=` of an endpoint | its keys are read again. Another path takes a restart |
 * | all others | take a restart. If one has changed, the reload fails and names it |
 *
 * - A reload happens wholly or not at all. After a signal, the cause of a failure is in the log.
 * - Flags still win over the file.
 * - A chain or reference that was set through control stays until its own key changes. A reference
 *   whose key is removed goes, unless control has replaced it.
 * - A new reference marks the calibration set in use as modified, as `load` does. No set is
 *   written.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/access/auth.h"
#include "daemon/commands/context.h"
#include "daemon/config/references.h"
#include "daemon/log.h"
#include "daemon/shutdown.h"

/* The configuration as it is now. */
struct next_config {
    struct fl_config *config;
    struct fl_calibration calibration;
    char *chain; /* from malloc, if it has changed */
};

static int read_again(struct next_config *next, const struct fl_config *running,
                      struct fl_error *error)
{
    /* A pipe has been read to its end, and would now pass for an empty file. */
    struct stat status;
    if (running->file && stat(running->file, &status) == 0 && !S_ISREG(status.st_mode))
        return fl_fail(error, -EINVAL, "%s is not a regular file", running->file);

    next->config = malloc(sizeof *next->config);
    if (!next->config)
        return fl_fail(error, -ENOMEM, "no memory for the configuration");
    FL_TRY(fl_config_read(next->config, running->argc, running->argv, error));
    FL_TRY(fl_config_can_follow(running, next->config, error));
    return fl_references_read(&next->calibration, next->config, error);
}

static void note_change(struct fl_draft *draft, const char *key)
{
    json_array_append_new(json_object_get(draft->reply, "changed"), json_string(key));
}

/* Takes the reference of this name out of the draft, if the configuration has changed it. */
static void retire(const char *name, const struct fl_calibration *last, struct fl_calibration *next,
                   struct fl_draft *draft)
{
    struct fl_reference *before = fl_calibration_find(last, name);
    struct fl_reference *now = fl_calibration_find(next, name);
    if (fl_references_match(before, now)) {
        /* Whether a reference is still the configured one is told by its address. */
        before->holders++;
        next->references[fl_calibration_slot(next, name)] = before;
        fl_reference_release(now);
        return;
    }
    note_change(draft, name);
    if (!now && fl_calibration_find(&draft->calibration, name) != before)
        return;
    if ((now ? now : before)->kind == FL_FLAT && fl_calibration_flat_count(&draft->calibration) > 1)
        fl_draft_warn(draft, "all earlier flat levels went with the configured flat");
    fl_calibration_remove_named(&draft->calibration, name);
}

static int edit_references(const struct fl_calibration *last, struct fl_calibration *next,
                           struct fl_draft *draft, struct fl_error *error)
{
    /* The old ones all go first, since the new ones may have another shape. */
    for (int slot = 0; slot < FL_NAMED_SLOTS; slot++) {
        const struct fl_reference *before = last->references[slot], *now = next->references[slot];
        if (now && !fl_calibration_find(last, now->name))
            retire(now->name, last, next, draft);
        if (before)
            retire(before->name, last, next, draft);
    }
    for (int slot = 0; slot < FL_NAMED_SLOTS; slot++) {
        struct fl_reference *now = next->references[slot];
        if (now && now != fl_calibration_find(last, now->name) &&
            fl_draft_take(draft, now, false, error) < 0)
            return fl_fail_in(error, -EDOM, now->name);
    }
    return 0;
}

static void log_changes(const json_t *reply)
{
    const json_t *changed = json_object_get(reply, "changed");
    const json_t *warnings = json_object_get(reply, "warnings");
    char words[200];
    struct fl_text list = fl_text_over(words, sizeof words);
    for (size_t i = 0; i < json_array_size(changed); i++)
        fl_text_add(&list, "%s%s", i ? ", " : "", json_string_value(json_array_get(changed, i)));
    fl_log(FL_LOG_INFO, "reloaded; changed: %s", list.length ? words : "nothing");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        fl_log(FL_LOG_WARNING, "%s", json_string_value(json_array_get(warnings, i)));
}

static void done(struct fl_request *request, struct fl_draft *draft, struct fl_error *failure)
{
    struct next_config *next = request->members;
    const struct fl_context *context = request->context;
    struct fl_current *current = context->current;
    context->systemd->reload_failed = failure != NULL;
    fl_auth_settle_keys(context->path->auth, !failure);
    if (failure) {
        fl_error_set(failure, "not reloaded, and nothing has changed: %s", failure->text);
        return;
    }
    fl_calibration_release(&current->configured);
    current->configured = fl_calibration_share(&next->calibration);
    if (next->chain) {
        free(current->reloaded_chain);
        current->reloaded_chain = next->chain;
        next->chain = NULL;
    }
    *context->path->deadline_ms = next->config->deadline_ms;
    context->monitoring->health.stuck_ms = next->config->stuck_ms;
    log_changes(draft->reply);
}

static int edit(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    struct next_config *next = request->members;
    const struct fl_frame_path *path = request->context->path;
    const struct fl_current *current = request->context->current;

    draft->done = done;
    draft->rescans = true;
    json_object_set_new(draft->reply, "changed", json_array());
    /* Whatever a file answers, it is no fault of the request or of the device. */
    if (read_again(next, path->config, error) < 0 ||
        edit_references(&current->configured, &next->calibration, draft, error) < 0)
        return -ECANCELED;
    /* The working copy says which references were configured. */
    draft->saves = current->store.copy == FL_COPY_IN_USE &&
                   json_array_size(json_object_get(draft->reply, "changed"));
    const int keys_changed = fl_auth_read_keys(path->auth, error);
    if (keys_changed < 0)
        return -ECANCELED;

    const struct fl_config *config = next->config;
    const char *chain = current->reloaded_chain ? current->reloaded_chain : path->config->chain;
    if (strcmp(config->chain, chain) != 0) {
        note_change(draft, "chain");
        draft->chain = next->chain = strdup(config->chain);
        if (!next->chain)
            return fl_fail(error, -ENOMEM, "no memory for the chain");
    }
    if (config->pedestal != draft->pedestal) {
        note_change(draft, "pedestal");
        draft->pedestal = config->pedestal;
    }
    draft->keeps_settings = json_array_size(json_object_get(draft->reply, "changed")) == 0;
    if (keys_changed)
        note_change(draft, "allow-keys");
    if (config->deadline_ms != *path->deadline_ms)
        note_change(draft, "deadline-ms");
    if (config->stuck_ms != request->context->monitoring->health.stuck_ms)
        note_change(draft, "stuck-ms");
    return 0;
}

static void ended(struct fl_request *request)
{
    struct next_config *next = request->members;
    if (next->config)
        fl_config_free(next->config);
    free(next->config);
    free(next->chain);
    fl_calibration_release(&next->calibration);
    fl_systemd_reloaded(request->context->systemd);
}

static void run(struct fl_request *request)
{
    if (request->context->stopping) {
        fl_request_fail(request, -ECANCELED, FL_STOPPING);
        return;
    }
    fl_systemd_reloading(request->context->systemd);
    request->ended = ended;
    fl_changes_queue(request->context->changes, request, edit);
}

const struct fl_command fl_command_reload = {
    .name = "reload",
    .summary = "Apply what has changed in the configuration and its references",
    .members_size = sizeof(struct next_config),
    .waits = true,
    .run = run,
};

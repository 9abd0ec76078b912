#include "daemon/commands/reload.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/config/references.h"
#include "daemon/control/commands.h"
#include "daemon/control/control.h"
#include "daemon/log.h"
#include "proto/wire/hangup.h"

static void forget(struct fl_configured *configured)
{
    if (configured->config)
        fl_config_free(configured->config);
    free(configured->config);
    configured->config = NULL;
    fl_calibration_release(&configured->calibration);
}

static int read_again(struct fl_configured *next, const struct fl_config *running,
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

static int edit_references(const struct fl_calibration *last, struct fl_calibration *next,
                           struct fl_draft *draft, struct fl_error *error)
{
    /* The old ones all go first, since the new ones may have another shape. */
    for (int kind = 0; kind < FL_REFERENCE_KINDS; kind++) {
        struct fl_reference *before = last->references[kind], **now = &next->references[kind];
        if (fl_references_match(before, *now)) {
            /* Whether a reference is still the configured one is told by its address. */
            fl_reference_release(*now);
            *now = before;
            if (before)
                before->holders++;
            continue;
        }
        note_change(draft, fl_reference_names[kind]);
        if (!*now && draft->calibration.references[kind] != before)
            continue;
        if (kind == FL_FLAT && fl_calibration_flat_count(&draft->calibration) > 1)
            fl_draft_warn(draft, "all earlier flat levels went with the configured flat");
        fl_calibration_remove(&draft->calibration, kind);
    }
    for (int kind = 0; kind < FL_REFERENCE_KINDS; kind++) {
        struct fl_reference *now = next->references[kind];
        if (now && now != last->references[kind] && fl_draft_take(draft, now, false, error) < 0)
            return fl_fail_in(error, -EDOM, fl_reference_names[kind]);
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

static void settle(struct fl_control *control, const struct fl_draft *draft,
                   struct fl_error *failure)
{
    struct fl_reload *reload = &control->reload;
    reload->failed = failure != NULL;
    fl_auth_settle_keys(&control->daemon->auth, !failure);
    if (failure) {
        fl_error_set(failure, "not reloaded, and nothing has changed: %s", failure->text);
        forget(&reload->next);
        return;
    }
    forget(&reload->last);
    reload->last = reload->next;
    reload->next = (struct fl_configured){0};
    control->daemon->deadline_ms = reload->last.config->deadline_ms;
    control->daemon->stuck_ms = reload->last.config->stuck_ms;
    log_changes(draft->reply);
}

static int edit(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    struct fl_daemon *daemon = request->control->daemon;
    struct fl_reload *reload = &request->control->reload;
    const struct fl_config *last = reload->last.config ? reload->last.config : daemon->config;

    draft->settle = settle;
    json_object_set_new(draft->reply, "changed", json_array());
    /* Whatever a file answers, it is no fault of the request or of the device. */
    if (read_again(&reload->next, daemon->config, error) < 0 ||
        edit_references(&reload->last.calibration, &reload->next.calibration, draft, error) < 0)
        return -ECANCELED;
    /* The working copy says which references were configured. */
    draft->keeps = daemon->store.copy == FL_COPY_IN_USE &&
                   json_array_size(json_object_get(draft->reply, "changed"));
    const int keys_changed = fl_auth_read_keys(&daemon->auth, error);
    if (keys_changed < 0)
        return -ECANCELED;

    const struct fl_config *next = reload->next.config;
    if (strcmp(next->chain, last->chain) != 0) {
        note_change(draft, "chain");
        draft->chain = next->chain;
    }
    if (next->pedestal != last->pedestal) {
        note_change(draft, "pedestal");
        draft->pedestal = next->pedestal;
    }
    draft->only_looks = json_array_size(json_object_get(draft->reply, "changed")) == 0;
    if (keys_changed)
        note_change(draft, "allow-keys");
    if (next->deadline_ms != last->deadline_ms)
        note_change(draft, "deadline-ms");
    if (next->stuck_ms != last->stuck_ms)
        note_change(draft, "stuck-ms");
    return 0;
}

static void tell_end(struct fl_request *request)
{
    fl_service_reloaded(request->control);
}

void fl_command_reload(struct fl_request *request)
{
    if (request->control->terminating) {
        fl_request_fail(request, -ECANCELED, FL_STOPPING);
        return;
    }
    fl_service_reloading(request->control);
    request->ended = tell_end;
    fl_change_queue(request, edit);
}

/* The context is the id of the process that waits for the verdict, or 0. */
static void answer_hangup(void *context, const char *reply)
{
    json_t *json = json_loads(reply, 0, NULL);
    const bool succeeded = json_is_true(json_object_get(json, "ok"));
    const char *failure = json_string_value(json_object_get(json, "error"));
    if (failure)
        fl_log(FL_LOG_ERROR, "%s", failure);
    json_decref(json);
    if (context)
        sigqueue((pid_t)(intptr_t)context, FL_HANGUP_ANSWER,
                 (union sigval){.sival_int = succeeded});
}

static void on_hangup(uv_poll_t *handle, int status, int events)
{
    (void)status, (void)events;
    struct fl_control *control = handle->loop->data;
    struct signalfd_siginfo hangup;
    if (read(control->reload.hangups, &hangup, sizeof hangup) != sizeof hangup)
        return;
    const intptr_t waiting = hangup.ssi_code == SI_QUEUE ? hangup.ssi_pid : 0;
    fl_server_call(control, json_pack("{ss}", "command", "reload"), answer_hangup,
                   (void *)waiting); // NOLINT(performance-no-int-to-ptr)
}

static sigset_t only_hangup(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    return set;
}

void fl_reload_hold_signal(void)
{
    const sigset_t set = only_hangup();
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

int fl_reload_open(struct fl_control *control, struct fl_error *error)
{
    struct fl_reload *reload = &control->reload;
    reload->last.calibration = control->daemon->configured;
    control->daemon->configured = (struct fl_calibration){0};

    /* libuv's signals do not tell who sent them. */
    const sigset_t set = only_hangup();
    reload->hangups = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    int rc =
        reload->hangups < 0 ? -errno : uv_poll_init(&control->loop, &reload->poll, reload->hangups);
    if (rc == 0)
        rc = uv_poll_start(&reload->poll, UV_READABLE, on_hangup);
    return rc < 0 ? fl_fail(error, rc, "cannot catch SIGHUP: %s", uv_strerror(rc)) : 0;
}

void fl_reload_close(struct fl_control *control)
{
    if (control->reload.hangups >= 0)
        close(control->reload.hangups);
    forget(&control->reload.last);
}

#include "daemon/control/recorded_tap.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/log.h"
#include "daemon/shutdown.h"

/* A request of the daemon's own, since a change answers the one that it is given. */
struct tap_request {
    struct fl_request request;
    const struct fl_changes *changes;
    const char *name;
    fl_tap_listener *listener;
    void *context;
    int rc;
    struct fl_error error;
};

static void note_outcome(struct fl_request *request, struct fl_draft *draft,
                         struct fl_error *failure)
{
    (void)draft;
    struct tap_request *tap = (struct tap_request *)request;
    if (failure)
        tap->error = *failure;
    else if (!tap->changes->is_cancelled)
        tap->rc = 0;
}

static int edit(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    struct tap_request *tap = (struct tap_request *)request;
    draft->recorded_tap = tap->name;
    draft->done = note_outcome;
    if (!*tap->name)
        return 0;

    const struct fl_link *link;
    struct fl_recipe trial = draft->old->in_force.settings->recipe;
    if (fl_draft_find_link(draft, NULL, tap->name, &link, error) < 0 ||
        fl_recipe_add_outlet(&trial, tap->name, trial.output_type, error) < 0)
        return tap->rc = -EINVAL;
    return 0;
}

static void tell_outcome(struct fl_request *request, const char *reply)
{
    (void)reply;
    const struct tap_request *tap = (struct tap_request *)request;
    tap->listener(tap->context, tap->rc, tap->error.text);
}

void fl_recorded_tap_add(struct fl_changes *changes, const char *name, fl_tap_listener *listener,
                         void *context)
{
    json_t *json = json_pack("{ss}", "command", "record");
    struct tap_request *tap = json ? malloc(sizeof *tap) : NULL;
    if (!tap) {
        json_decref(json);
        listener(context, -ENOMEM, "no memory for the change");
        return;
    }
    *tap = (struct tap_request){{json, .deliver = tell_outcome},
                                changes,
                                name,
                                listener,
                                context,
                                -ECANCELED,
                                {FL_STOPPING}};
    fl_changes_queue(changes, &tap->request, edit);
}

static void log_failure(void *context, int rc, const char *failure)
{
    const struct fl_changes *changes = context;
    if (rc < 0 && !changes->is_cancelled)
        fl_log(FL_LOG_WARNING, "the tap that was recorded is still computed: %s", failure);
}

void fl_recorded_tap_remove(struct fl_changes *changes)
{
    if (!changes->is_cancelled)
        fl_recorded_tap_add(changes, "", log_failure, changes);
}

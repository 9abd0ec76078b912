/** reference: commands unload
 * `all` removes every reference, and the daemon no longer counts a calibration set as in use. The
 * saturation level and the markers go back to those of the flags. Saved sets stay.
 */
#include "daemon/commands/context.h"

struct members {
    const char *reference;
};

static int edit(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const struct members *members = request->members;
    if (strcmp(members->reference, "lag") == 0) {
        draft->calibration.lag = (struct fl_lag){0};
        return 0;
    }
    if (strcmp(members->reference, "all") != 0) {
        FL_TRY(fl_reference_kind_of(members->reference, error));
        fl_calibration_remove_named(&draft->calibration, members->reference);
        return 0;
    }
    fl_calibration_release(&draft->calibration);
    draft->label = (struct fl_set_label){0};
    draft->saturation = request->context->path->config->saturation;
    draft->invalid = request->context->path->config->invalid;
    draft->is_as_saved = true;
    return 0;
}

static void run(struct fl_request *request)
{
    fl_changes_queue(request->context->changes, request, edit);
}

static const struct fl_member members[] = {
    {FL_MEMBER(struct members, reference), "the one to remove, as load names it, or lag, or all",
     .required = true, .usage = "REFERENCE"},
    {0},
};

const struct fl_command fl_command_unload = {
    .name = "unload",
    .summary = "Remove a reference, as is needed before loading one of another shape",
    .members = members,
    .members_size = sizeof(struct members),
    .waits = true,
    .run = run,
};

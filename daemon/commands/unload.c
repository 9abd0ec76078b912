/** reference: commands unload
 * `all` removes every reference, and the daemon no longer counts a calibration set as in use. Saved
 * sets stay.
 */
#include "daemon/commands/context.h"

struct members {
    int reference;
};

static int edit(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    (void)error;
    const struct members *members = request->members;
    if (members->reference < FL_REFERENCE_KINDS) {
        fl_calibration_remove(&draft->calibration, members->reference);
        return 0;
    }
    fl_calibration_release(&draft->calibration);
    draft->label = (struct fl_set_label){0};
    draft->is_as_saved = true;
    return 0;
}

static void run(struct fl_request *request)
{
    fl_changes_queue(request->context->changes, request, edit);
}

static const char *const references[] = {[FL_DARK] = "dark",
                                         [FL_FLAT] = "flat",
                                         [FL_GAIN] = "gain",
                                         [FL_DEFECTS] = "defects",
                                         [FL_MASK] = "mask",
                                         [FL_REFERENCE_KINDS] = "all",
                                         NULL};

static const struct fl_member members[] = {
    {FL_MEMBER(struct members, reference), "the one to remove", .required = true,
     .choices = references, .usage = "REFERENCE"},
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

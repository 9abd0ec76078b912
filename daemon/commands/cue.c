/** reference: commands cue
 * A cue is a one-time signal to a stage, like a foot switch. [Stages](stages.md) says for each
 * stage whether it takes one, and what it then does. The cue applies from the first result that has
 * the reply's `generation`. It goes to the stage in every [mode](calibration.md#modes), each with
 * its next frame, unless `mode` names one.
 */
#include <errno.h>

#include "daemon/commands/context.h"

struct members {
    const char *stage, *mode;
};

static int edit(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const struct members *members = request->members;
    const struct fl_link *link;
    FL_TRY(fl_draft_find_link(draft, members->mode, members->stage, &link, error));
    if (!link->stage->cue)
        return fl_fail(error, -EINVAL, "%s has nothing to do on a cue", link->stage->name);
    draft->cue = members->stage;
    return 0;
}

static void run(struct fl_request *request)
{
    fl_changes_queue(request->context->changes, request, edit);
}

static const struct fl_member members[] = {
    {FL_MEMBER(struct members, stage), "a stage of the running chain, or its name= if it has one",
     .required = true, .usage = "STAGE"},
    {FL_MEMBER(struct members, mode), "only in this mode", .usage = "--mode NAME"},
    {0},
};

const struct fl_command fl_command_cue = {
    .name = "cue",
    .summary = "Tell a stage to act on the next frame, as by taking a new mask or starting afresh",
    .members = members,
    .members_size = sizeof(struct members),
    .waits = true,
    .http_post = true,
    .run = run,
};

/** reference: commands cue
 * A cue is a one-time signal to a stage, like a foot switch. [Stages](stages.md) says for each
 * stage whether it takes one, and what it then does. The cue applies from the first result that has
 * the reply's `generation`.
 */
#include <errno.h>

#include "daemon/commands/context.h"

struct members {
    const char *stage;
};

static int edit(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const struct members *members = request->members;
    const struct fl_chain *chain = &request->context->current->settings->recipe.chain;
    const int index = fl_chain_find(chain, members->stage, error);
    if (index < 0)
        return index;
    const struct fl_stage *stage = chain->links[index].stage;
    if (!stage->cue)
        return fl_fail(error, -EINVAL, "%s has nothing to do on a cue", stage->name);
    draft->cued = UINT64_C(1) << index;
    return 0;
}

static void run(struct fl_request *request)
{
    fl_changes_queue(request->context->changes, request, edit);
}

static const struct fl_member members[] = {
    {FL_MEMBER(struct members, stage), "a stage of the running chain, or its name= if it has one",
     .required = true, .usage = "STAGE"},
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

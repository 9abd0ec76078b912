/** reference: commands chain
 * The reply has `chain` and `generation`. A chain with a mistake is refused, and the old one stays.
 * [Stages](stages.md) describes how a chain is written. A [mode](calibration.md#modes) whose set
 * has a chain keeps that, unless `mode` names it.
 */
#include <errno.h>

#include "daemon/commands/context.h"

struct members {
    const char *chain, *mode;
};

static int edit(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const struct members *members = request->members;
    const struct fl_chain *running;
    FL_TRY(fl_draft_aim(draft, members->mode, &running, error));
    draft->chain = members->chain;
    return 0;
}

static void run(struct fl_request *request)
{
    const struct members *members = request->members;
    if (members->chain) {
        fl_changes_queue(request->context->changes, request, edit);
        return;
    }
    struct fl_error error;
    const struct fl_modes *modes = request->context->current->modes;
    const struct fl_mode *mode = fl_modes_find(modes, members->mode, &error);
    if (mode)
        fl_request_answer(request, json_pack("{sI ss}", "generation", modes->generation, "chain",
                                             mode->settings->recipe.chain.text));
    else
        fl_request_fail(request, -ENOENT, "%s", error.text);
}

static const struct fl_member members[] = {
    {FL_MEMBER(struct members, chain), "the new chain", .usage = "TEXT"},
    {FL_MEMBER(struct members, mode), "that of this mode, in place of the chain in force",
     .usage = "--mode NAME"},
    {0},
};

const struct fl_command fl_command_chain = {
    .name = "chain",
    .summary = "Show the chain, or replace it between two frames",
    .members = members,
    .members_size = sizeof(struct members),
    .waits = true,
    .http_post = true,
    .run = run,
};

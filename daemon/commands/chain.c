/** reference: commands chain
 * The reply has `chain` and `generation`. A chain with a mistake is refused, and the old one stays.
 * [Stages](stages.md) describes how a chain is written.
 */
#include "daemon/commands/context.h"

struct members {
    const char *chain;
};

static int edit(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    (void)error;
    const struct members *members = request->members;
    draft->chain = members->chain;
    return 0;
}

static void run(struct fl_request *request)
{
    const struct members *members = request->members;
    const struct fl_settings *settings = request->context->current->settings;
    if (members->chain)
        fl_changes_queue(request->context->changes, request, edit);
    else
        fl_request_answer(request, json_pack("{sI ss}", "generation", settings->generation, "chain",
                                             settings->recipe.chain.text));
}

static const struct fl_member members[] = {
    {FL_MEMBER(struct members, chain), "the new chain", .usage = "TEXT"},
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

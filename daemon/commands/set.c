/** reference: commands set
 * STAGE is a stage of the running chain, or its `name=` if it has one. If any value is refused,
 * nothing changes. A stage keeps what it remembers of earlier frames when its own options change.
 * [Modes](calibration.md#changing-a-mode) says which chain is meant if sets have their own.
 *
 * ```sh
 * fluorod-ctl set window.low=200 window.high=900    # both between the same two frames
 * fluorod-ctl set window.low=                       # back to the default
 * fluorod-ctl set window.table=@monitor.txt         # the numbers in a text file
 * ```
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/commands/context.h"
#include "daemon/pipeline/planner.h"

struct members {
    const json_t *values;
    const char *mode;
    char *chain; /* the new text, from malloc */
};

static bool has_stage(const struct fl_mode *mode, const char *stage)
{
    return mode && mode->settings && fl_chain_find(&mode->settings->recipe.chain, stage, NULL) >= 0;
}

/* The chain in force comes first, since that is where the chain of a next set is put together. */
static int choose_mode(const char **mode, const char *stage, const struct fl_request *request,
                       struct fl_draft *draft, struct fl_error *error)
{
    const struct fl_modes *modes = draft->old;
    if (has_stage(&modes->in_force, stage)) {
        const struct fl_recent_frames recent = fl_planner_recent(request->context->path->planner);
        const struct fl_mode *last = fl_modes_find(modes, recent.each[0].mode, NULL);
        if (last && last->has_chain)
            fl_draft_warnf(
                draft, "frames like the last have the chain of their mode; --mode %s changes that",
                last->label.name);
        return 0;
    }
    for (const struct fl_mode *each = modes->saved; each < modes->saved + modes->count; each++) {
        if (!has_stage(each, stage))
            continue;
        if (*mode)
            return fl_fail(error, -EINVAL, "the modes '%s' and '%s' both have %s; --mode picks one",
                           *mode, each->label.name, stage);
        *mode = each->label.name;
    }
    return 0;
}

static int edit(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    struct members *members = request->members;
    const char *first = json_string_value(json_array_get(members->values, 0));
    char stage[sizeof((struct fl_link){0}.name)];
    snprintf(stage, sizeof stage, "%.*s", (int)strcspn(first, "."), first);
    const char *mode = members->mode;
    if (!mode)
        FL_TRY(choose_mode(&mode, stage, request, draft, error));

    const struct fl_chain *running;
    FL_TRY(fl_draft_aim(draft, mode, &running, error));
    if (!(members->chain = strdup(draft->chain)))
        return fl_fail(error, -ENOMEM, "no memory for the chain");
    for (size_t i = 0; i < json_array_size(members->values); i++)
        FL_TRY(fl_chain_set(running, &members->chain,
                            json_string_value(json_array_get(members->values, i)), error));
    draft->chain = members->chain;
    return 0;
}

static void ended(struct fl_request *request)
{
    const struct members *members = request->members;
    free(members->chain);
}

static void run(struct fl_request *request)
{
    const struct members *members = request->members;
    bool valid = json_array_size(members->values) > 0;
    for (size_t i = 0; i < json_array_size(members->values); i++)
        valid &= json_is_string(json_array_get(members->values, i));

    request->ended = ended;
    if (valid)
        fl_changes_queue(request->context->changes, request, edit);
    else
        fl_request_fail(request, -EINVAL, "expected \"values\", a list of \"STAGE.OPTION=VALUE\"");
}

static const struct fl_member members[] = {
    {FL_MEMBER(struct members, values), "strings of the form STAGE.OPTION=VALUE", .required = true,
     .usage = "STAGE.OPTION=VALUE..."},
    {FL_MEMBER(struct members, mode), "in the chain of this mode", .usage = "--mode NAME"},
    {0},
};

const struct fl_command fl_command_set = {
    .name = "set",
    .summary = "Change options of the running chain, all between the same two frames",
    .members = members,
    .members_size = sizeof(struct members),
    .waits = true,
    .http_post = true,
    .run = run,
};

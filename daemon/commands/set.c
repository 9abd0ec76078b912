/** reference: commands set
 * STAGE is a stage of the running chain, or its `name=` if it has one. If any value is refused,
 * nothing changes. A stage keeps what it remembers of earlier frames when its own options change.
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

struct members {
    const json_t *values;
    char *chain; /* the new text, from malloc */
};

static int edit(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    struct members *members = request->members;
    const struct fl_chain *running = &request->context->current->settings->recipe.chain;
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

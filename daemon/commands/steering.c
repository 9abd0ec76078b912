/* The commands that reach one stage of the running chain. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/control/commands.h"
#include "daemon/control/control.h"

static const struct fl_chain *running_chain(const struct fl_request *request)
{
    return &request->control->daemon->settings->recipe.chain;
}

static int edit_set(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const json_t *values = json_object_get(request->json, "values");
    bool valid = json_array_size(values) > 0;
    for (size_t i = 0; i < json_array_size(values); i++)
        valid &= json_is_string(json_array_get(values, i));
    if (!valid)
        return fl_fail(error, -EINVAL, "expected \"values\", a list of \"STAGE.OPTION=VALUE\"");

    char *text = strdup(draft->chain);
    int rc = text ? 0 : fl_fail(error, -ENOMEM, "no memory for the chain");
    for (size_t i = 0; rc == 0 && i < json_array_size(values); i++)
        rc = fl_chain_set(running_chain(request), &text,
                          json_string_value(json_array_get(values, i)), error);
    /* The request keeps the text for as long as the draft needs it. */
    if (rc == 0 && json_object_set_new(request->json, "chain", json_string(text)) < 0)
        rc = fl_fail(error, -ENOMEM, "no memory for the chain");
    free(text);
    return rc < 0 ? rc : fl_member_text(request, "chain", &draft->chain, error);
}

void fl_command_set(struct fl_request *request)
{
    fl_change_queue(request, edit_set);
}

static int edit_cue(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const char *name = NULL;
    const int rc = fl_member_text(request, "stage", &name, error);
    if (rc < 0 || !name)
        return rc < 0 ? rc : fl_fail(error, -EINVAL, "\"stage\" is missing, expected a name");

    const int index = fl_chain_find(running_chain(request), name, error);
    if (index < 0)
        return index;
    const struct fl_stage *stage = running_chain(request)->links[index].stage;
    if (!stage->cue)
        return fl_fail(error, -EINVAL, "%s has nothing to do on a cue", stage->name);
    draft->cued = UINT64_C(1) << index;
    return 0;
}

void fl_command_cue(struct fl_request *request)
{
    fl_change_queue(request, edit_cue);
}

#include <stdio.h>

#include "clients/ctl/members.h"
#include "clients/ctl/table.h"

/* The daemon's own timeout must come first: its reply names what holds the frames. */
static enum fl_exit run(struct fl_call *call)
{
    const json_t *member = fl_members_find(call->command->members, "timeout_ms");
    json_t *request = json_pack("{sO}", "timeout_ms", json_object_get(member, "default"));
    json_object_update(request, call->request);
    const json_int_t timeout_ms = json_integer_value(json_object_get(request, "timeout_ms"));
    return fl_call_ask(
        call, (struct fl_control_request){request, .timeout_ms = timeout_ms + FL_QUERY_TIMEOUT_MS});
}

static void print(const json_t *reply)
{
    printf("drained: %s processed\n", fl_shown_member(reply, "processed").text);
}

const struct fl_ctl_command fl_ctl_drain = {
    .name = "drain",
    .run = run,
    .print = print,
};

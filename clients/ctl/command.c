#include "clients/ctl/command.h"

#include <stdlib.h>
#include <string.h>

const char *fl_call_flag(const struct fl_call *call, const char *name)
{
    for (int i = call->flag_count; i--;)
        if (strcmp(call->flags[i].name, name) == 0)
            return call->flags[i].value;
    return NULL;
}

enum fl_exit fl_call_connect(struct fl_call *call)
{
    if (call->link.socket)
        return FL_EXIT_SUCCESS;

    const char *flag = fl_call_flag(call, "control"), *variable = getenv("FLUOROD_CONTROL");
    if (flag || (variable && *variable)) {
        if (fl_control_address(call->link.address, flag ? flag : variable, &call->error) < 0)
            return fl_fail_in(&call->error, FL_EXIT_USAGE, flag ? "--control" : "FLUOROD_CONTROL");
    } else {
        struct fl_runtime_dir dirs[FL_MAX_RUNTIME_DIRS];
        const int count = fl_runtime_dirs(dirs);
        if (fl_link_find(&call->link, dirs, count, &call->error) < 0)
            return FL_EXIT_FAILURE;
    }
    return fl_link_open(&call->link, &call->error) < 0 ? FL_EXIT_FAILURE : FL_EXIT_SUCCESS;
}

static enum fl_exit judge_reply(struct fl_call *call)
{
    if (json_is_true(json_object_get(call->reply, "ok")))
        return FL_EXIT_SUCCESS;
    const char *cause = json_string_value(json_object_get(call->reply, "error"));
    fl_error_set(&call->error, "%s", cause ? cause : "the daemon refused, and gave no reason");
    return json_is_true(json_object_get(call->reply, "usage")) ? FL_EXIT_USAGE : FL_EXIT_FAILURE;
}

enum fl_exit fl_call_ask(struct fl_call *call, struct fl_request request)
{
    json_decref(call->reply);
    call->reply = NULL;
    json_object_set_new(request.header, "command", json_string(call->command->name));

    enum fl_exit status = fl_call_connect(call);
    if (status == FL_EXIT_SUCCESS)
        status = fl_link_ask(&call->link, &request, &call->reply, &call->error) < 0
                     ? FL_EXIT_FAILURE
                     : judge_reply(call);
    json_decref(request.header);
    return status;
}

enum fl_exit fl_call_query(struct fl_call *call)
{
    return fl_call_ask(call, (struct fl_request){json_object(), .timeout_ms = FL_QUERY_TIMEOUT_MS});
}

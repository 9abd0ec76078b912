#include "daemon/control/dispatch.h"

#include <errno.h>
#include <stdlib.h>

struct call {
    struct fl_request request;
    fl_listener *listener;
    void *context;
};

static int prepare(const struct fl_command *command, struct fl_request *request, bool may_wait,
                   struct fl_error *error)
{
    if (command->waits && !may_wait)
        return fl_fail(error, -EBUSY, "too many requests are waiting; try again");
    if (command->members_size && !(request->members = calloc(1, command->members_size)))
        return fl_fail(error, -ENOMEM, "no memory for the request");
    return fl_command_parse(command, request->json, request->members, error);
}

static void run(struct fl_dispatcher *dispatcher, struct fl_request *request, int max_unanswered)
{
    request->context = dispatcher->context;
    request->unanswered = &dispatcher->unanswered;
    const bool may_wait = ++dispatcher->unanswered <= max_unanswered;

    struct fl_error error;
    const struct fl_command *command =
        fl_command_find(dispatcher->commands, request->json, false, &error);
    const int rc = command ? prepare(command, request, may_wait, &error) : -EINVAL;
    if (rc < 0)
        fl_request_fail(request, rc, "%s", error.text);
    else
        command->run(request);
}

void fl_dispatch(struct fl_dispatcher *dispatcher, struct fl_request *request)
{
    run(dispatcher, request, FL_MAX_UNANSWERED);
}

static void tell_listener(struct fl_request *request, const char *reply)
{
    const struct call *call = (struct call *)request;
    call->listener(call->context, reply);
}

void fl_dispatch_call(struct fl_dispatcher *dispatcher, json_t *json, fl_listener *listener,
                      void *context)
{
    struct call *call = json ? malloc(sizeof *call) : NULL;
    if (!call) {
        json_decref(json);
        listener(context, FL_NO_MEMORY_REPLY);
        return;
    }
    *call = (struct call){{json, .deliver = tell_listener}, listener, context};
    /* The other places are kept for the socket's requests. */
    run(dispatcher, &call->request, FL_MAX_UNANSWERED / 2);
}

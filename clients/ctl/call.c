#include "clients/ctl/call.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

const char *fl_call_flag(const struct fl_call *call, const char *name)
{
    for (int i = call->flag_count; i--;)
        if (strcmp(call->flags[i].name, name) == 0)
            return call->flags[i].value;
    return NULL;
}

enum fl_exit fl_call_refuse_flag(struct fl_call *call, const char *name)
{
    return fl_fail(&call->error, FL_EXIT_USAGE, "%s %s has no option --%s", call->command->name,
                   call->arguments[0], name);
}

const void *fl_call_part(struct fl_call *call, int index, size_t bytes)
{
    const struct fluorod_part part = fl_control_part(call->control, (size_t)index);
    if (bytes && part.bytes == bytes)
        return part.data;
    return fl_fail(&call->error, NULL,
                   "part %d of the daemon's reply is missing or of another size", index + 1);
}

struct fl_shape fl_shape_of(json_t *pair)
{
    struct fl_shape shape;
    const bool valid = json_unpack(pair, "[ii!]", &shape.height, &shape.width) == 0 &&
                       shape.width > 0 && shape.width <= FL_MAX_SIDE && shape.height > 0 &&
                       shape.height <= FL_MAX_SIDE;
    return valid ? shape : (struct fl_shape){0};
}

static enum fl_exit take_library_error(struct fl_call *call, enum fl_exit status)
{
    call->error = *fl_last_error();
    return status;
}

enum fl_exit fl_call_connect(struct fl_call *call)
{
    if (call->control)
        return FL_EXIT_SUCCESS;

    const char *flag = fl_call_flag(call, "control"), *variable = getenv("FLUOROD_CONTROL");
    const char *instance = fl_call_flag(call, "instance");
    if (flag && instance)
        return fl_fail(&call->error, FL_EXIT_USAGE,
                       "--control and --instance are both given, expected only one");
    if (instance && fl_instance_check(instance, &call->error) < 0)
        return fl_fail_in(&call->error, FL_EXIT_USAGE, "--instance");

    if (flag || (!instance && variable && *variable)) {
        if (fl_control_address(call->address, flag ? flag : variable, &call->error) < 0)
            return fl_fail_in(&call->error, FL_EXIT_USAGE, flag ? "--control" : "FLUOROD_CONTROL");
    } else {
        struct fl_runtime_dir dirs[FL_MAX_RUNTIME_DIRS];
        const int count = fl_runtime_dirs(dirs, instance);
        if (fl_control_find(call->address, dirs, count) < 0)
            return fl_fail(&call->error, FL_EXIT_FAILURE, "%s with --control",
                           fluorod_last_error());
    }
    return fluorod_control_open(&call->control, call->address, FL_CONNECT_TIMEOUT_MS) < 0
               ? take_library_error(call, FL_EXIT_FAILURE)
               : FL_EXIT_SUCCESS;
}

enum fl_exit fl_call_ask(struct fl_call *call, struct fl_control_request request)
{
    json_decref(call->reply);
    call->reply = NULL;
    if (!json_object_get(request.header, "command"))
        json_object_set_new(request.header, "command", json_string(call->command->name));

    enum fl_exit status = fl_call_connect(call);
    const int rc = status ? 0 : fl_control_ask(call->control, &request, &call->reply);
    if (rc < 0)
        status = take_library_error(call, rc == -EINVAL ? FL_EXIT_USAGE : FL_EXIT_FAILURE);
    json_decref(request.header);
    return status;
}

enum fl_exit fl_call_send_part(struct fl_call *call, const void *part, size_t bytes)
{
    return fl_call_ask(call, (struct fl_control_request){json_incref(call->request), part, bytes,
                                                         call->command->timeout_ms});
}

enum fl_exit fl_call_send(struct fl_call *call)
{
    return fl_call_send_part(call, NULL, 0);
}

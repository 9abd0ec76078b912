#include "daemon/control/commands.h"

#include <errno.h>

#include "base/common.h"

static const struct {
    const char *name;
    void (*run)(struct fl_request *request);
    bool waits;
} commands[] = {
    {"status", fl_command_status},           {"timing", fl_command_timing},
    {"stages", fl_command_stages},           {"chain", fl_command_chain, true},
    {"load", fl_command_load, true},         {"unload", fl_command_unload, true},
    {"drain", fl_command_drain, true},       {"calibrate", fl_command_calibrate, true},
    {"cancel", fl_command_cancel},           {"sets", fl_command_sets, true},
    {"snapshot", fl_command_snapshot, true}, {"set", fl_command_set, true},
    {"cue", fl_command_cue, true},           {"page", fl_command_page},
    {"record", fl_command_record, true},     {"trace", fl_command_trace},
    {"reload", fl_command_reload, true},
};

void fl_command_run(struct fl_request *request, bool may_wait)
{
    const char *names[FL_COUNT(commands) + 1] = {0};
    for (size_t i = 0; i < FL_COUNT(commands); i++)
        names[i] = commands[i].name;

    struct fl_error error;
    const int index = fl_member_choice(request, "command", names, &error);
    if (index < 0)
        fl_request_fail(request, index, "%s", error.text);
    else if (commands[index].waits && !may_wait)
        fl_request_fail(request, -EBUSY, "too many requests are waiting; try again");
    else
        commands[index].run(request);
}

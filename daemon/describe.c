#include "daemon/describe.h"

#include "base/common.h"
#include "daemon/commands/list.h"
#include "daemon/commands/stages.h"
#include "daemon/http/routes.h"
#include "daemon/json.h"
#include "daemon/monitor/figures.h"
#include "daemon/monitor/metrics.h"

static json_t *commands_json(void)
{
    json_t *commands = json_array();
    for (const struct fl_command *const *command = fl_commands; *command; command++)
        json_array_append_new(commands, fl_command_describe(*command));
    return commands;
}

bool fl_describe(FILE *out)
{
    const struct fl_json_member tables[] = {
        {"version", json_string(FL_VERSION)},        {"commands", commands_json()},
        {"figures", fl_figures_describe()},          {"metrics", fl_metrics_describe()},
        {"routes", fl_routes_describe(fl_commands)},
    };
    json_t *description = fl_json_object(tables, FL_COUNT(tables));
    const bool written = json_object_update_new(description, fl_stages_json()) == 0 &&
                         json_dumpf(description, out, JSON_REAL_PRECISION(15)) == 0 &&
                         fputc('\n', out) != EOF && fflush(out) == 0;
    json_decref(description);
    return written;
}

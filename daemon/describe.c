#include "daemon/describe.h"

#include "base/common.h"
#include "daemon/commands/list.h"
#include "daemon/commands/stages.h"
#include "daemon/config/key.h"
#include "daemon/http/routes.h"
#include "daemon/json.h"
#include "daemon/monitor/figures.h"
#include "daemon/monitor/metrics.h"
#include "proto/dialects/dialect.h"

static json_t *commands_json(void)
{
    json_t *commands = json_array();
    for (const struct fl_command *const *command = fl_commands; *command; command++)
        json_array_append_new(commands, fl_command_describe(*command));
    return commands;
}

static json_t *flag_json(const struct fl_flag *flag, const char *group)
{
    json_t *json = json_pack(
        "{ss ss? ss ss ss? sb sb sb sb}", "name", flag->name, "value", flag->value, "help",
        flag->help, "group", group, "default", flag->initial, "repeats",
        flag->traits & FL_FLAG_REPEATS, "reloads", flag->traits & FL_FLAG_RELOADS, "as_flag",
        !(flag->traits & FL_FLAG_ONLY_IN_FILE), "in_file", !(flag->traits & FL_FLAG_NOT_IN_FILE));
    if (flag->max > 0)
        json_object_update_new(json, json_pack("{sf sf}", "min", flag->min, "max", flag->max));
    if (flag->choices)
        json_object_set_new(json, "choices", fl_json_words(flag->choices));
    return json;
}

static json_t *flags_json(void)
{
    json_t *flags = json_array();
    const char *group = "";
    for (const struct fl_flag *flag = fl_config_keys; flag->help; flag++) {
        if (flag->name)
            json_array_append_new(flags, flag_json(flag, group));
        else
            group = flag->help;
    }
    return flags;
}

static json_t *endpoint_options_json(void)
{
    static const char *const kinds[FL_DIRECTIONS] = {"input", "output", "regulation", "control"};
    json_t *options = json_array();
    for (const struct fl_endpoint_option *option = fl_endpoint_options; option->name; option++) {
        json_t *uses = json_array();
        for (int i = 0; i < FL_DIRECTIONS; i++)
            if (option->directions & 1U << i)
                json_array_append_new(uses, json_string(kinds[i]));
        json_array_append_new(options, json_pack("{ss ss? so ss}", "name", option->name, "value",
                                                 option->value, "for", uses, "help", option->help));
    }
    return options;
}

static json_t *header_keys_json(void)
{
    json_t *keys = json_array();
    const char *group = "";
    for (const struct fl_header_key *key = fl_header_keys; key->help; key++) {
        if (key->name)
            json_array_append_new(keys, json_pack("{ss ss ss ss}", "name", key->name, "type",
                                                  key->type, "help", key->help, "group", group));
        else
            group = key->help;
    }
    return keys;
}

static json_t *dialects_json(void)
{
    json_t *dialects = json_array();
    for (const struct fl_dialect *const *each = fl_dialects; *each; each++)
        json_array_append_new(dialects,
                              json_pack("{ss ss sb}", "name", (*each)->name, "summary",
                                        (*each)->summary, "output", (*each)->write_header != NULL));
    return dialects;
}

bool fl_describe(FILE *out)
{
    const struct fl_json_member tables[] = {
        {"version", json_string(FL_VERSION)},
        {"commands", commands_json()},
        {"figures", fl_figures_describe()},
        {"metrics", fl_metrics_describe()},
        {"flags", flags_json()},
        {"endpoint_options", endpoint_options_json()},
        {"header_keys", header_keys_json()},
        {"dialects", dialects_json()},
        {"routes", fl_routes_describe(fl_commands)},
    };
    json_t *description = fl_json_object(tables, FL_COUNT(tables));
    const bool written = json_object_update_new(description, fl_stages_json()) == 0 &&
                         json_dumpf(description, out, JSON_REAL_PRECISION(15)) == 0 &&
                         fputc('\n', out) != EOF && fflush(out) == 0;
    json_decref(description);
    return written;
}

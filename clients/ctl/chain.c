/* chain and stages. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "clients/ctl/command.h"
#include "clients/ctl/table.h"

static enum fl_exit run_chain(struct fl_call *call)
{
    if (call->argument_count == 0)
        return fl_call_query(call);

    char chain[FL_MAX_CHAIN_TEXT + 1];
    struct fl_text text = fl_text_over(chain, sizeof chain);
    for (int i = 0; i < call->argument_count; i++)
        fl_text_add(&text, "%s%s", i ? " " : "", call->arguments[i]);
    json_t *header = text.cut ? NULL : json_pack("{s:s}", "chain", chain);
    if (!header)
        return fl_fail(&call->error, FL_EXIT_USAGE, "a chain is UTF-8 of at most %zu bytes",
                       sizeof chain - 1);
    return fl_call_ask(call,
                       (struct fl_control_request){header, .timeout_ms = FL_CHANGE_TIMEOUT_MS});
}

/* Only the chain, so that a script can keep it and set it again. */
static void print_chain(const json_t *reply)
{
    struct fl_table table = fl_table_begin("l");
    fl_table_add_value(&table, json_object_get(reply, "chain"));
    fl_table_end(&table);
}

static void add_values(struct fl_table *table, const json_t *option)
{
    const json_t *choices = json_object_get(option, "choices");
    char values[400];
    struct fl_text text = fl_text_over(values, sizeof values);

    for (size_t i = 0; i < json_array_size(choices); i++)
        fl_text_add(&text, "%s%s", i ? "|" : "", fl_shown(json_array_get(choices, i)).text);
    if (text.length == 0) {
        fl_text_add(&text, "%s", fl_shown_member(option, "type").text);
        if (json_is_number(json_object_get(option, "min")))
            fl_text_add(&text, ", %s to %s", fl_shown_member(option, "min").text,
                        fl_shown_member(option, "max").text);
    }
    fl_table_add(table, "%s", values);
}

static void print_options(const json_t *options)
{
    struct fl_table table = fl_table_begin("llll");
    size_t i;
    json_t *option;
    json_array_foreach (options, i, option) {
        const json_t *initial = json_object_get(option, "default");
        fl_table_add(&table, "  %s", fl_shown_member(option, "name").text);
        add_values(&table, option);
        if (json_is_true(json_object_get(option, "required")))
            fl_table_add(&table, "required");
        else if (initial && !json_is_null(initial))
            fl_table_add(&table, "default %s", fl_shown(initial).text);
        else
            fl_table_add(&table, "optional");
        fl_table_add_value(&table, json_object_get(option, "help"));
    }
    fl_table_end(&table);
}

static void print_stages(const json_t *reply)
{
    size_t i;
    json_t *stage;
    json_array_foreach (json_object_get(reply, "stages"), i, stage) {
        printf("%s%s: %s\n", i ? "\n" : "", fl_shown_member(stage, "name").text,
               fl_shown_member(stage, "summary").text);
        print_options(json_object_get(stage, "options"));
        if (json_is_string(json_object_get(stage, "cue")))
            printf("  On a cue it %s.\n", fl_shown_member(stage, "cue").text);
    }
    json_t *preset;
    json_array_foreach (json_object_get(reply, "presets"), i, preset)
        printf("\npreset %s: %s\n  %s\n", fl_shown_member(preset, "name").text,
               fl_shown_member(preset, "summary").text, fl_shown_member(preset, "chain").text);
}

const struct fl_command fl_command_chain = {
    .name = "chain",
    .arguments = "[TEXT]",
    .summary = "Show the chain, or replace it between two frames",
    .details = "A bad chain is refused, and the old one stays. Quote it from the shell:\n\n"
               "  fluorod-ctl chain 'offset | gain | defect | median size=3'\n",
    .max_arguments = INT_MAX,
    .run = run_chain,
    .print = print_chain,
};

const struct fl_command fl_command_stages = {
    .name = "stages",
    .arguments = "",
    .summary = "List every stage with its options, ranges and defaults, and the presets",
    .run = fl_call_query,
    .print = print_stages,
};

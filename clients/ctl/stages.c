#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "clients/ctl/call.h"
#include "clients/ctl/description.h"
#include "clients/ctl/table.h"

/* A daemon that answers may be of another version, and its own list is the one that counts. */
static enum fl_exit run(struct fl_call *call)
{
    const enum fl_exit status = fl_call_connect(call);
    if (status != FL_EXIT_FAILURE)
        return status ? status : fl_call_send(call);

    const char *variable = getenv("FLUOROD_CONTROL");
    const bool named =
        fl_call_flag(call, "control") || fl_call_flag(call, "instance") || (variable && *variable);
    call->reply = json_pack("{sb sO sO}", "ok", true, "stages", fl_description("stages"), "presets",
                            fl_description("presets"));
    if (named)
        json_object_set_new(
            call->reply, "warnings",
            json_pack("[s+]", call->error.text, "; these are the stages of version " FL_VERSION));
    return FL_EXIT_SUCCESS;
}

static void add_values(struct fl_text_table *table, const json_t *option)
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
    struct fl_text_table table = fl_table_begin("llll");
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

static void print(const json_t *reply)
{
    size_t i;
    json_t *stage;
    json_array_foreach (json_object_get(reply, "stages"), i, stage) {
        printf("%s%s: %s\n", i ? "\n" : "", fl_shown_member(stage, "name").text,
               fl_shown_member(stage, "summary").text);
        print_options(json_object_get(stage, "options"));
        if (json_is_string(json_object_get(stage, "cue")))
            printf("  On a cue it %s.\n", fl_shown_member(stage, "cue").text);
        if (json_is_string(json_object_get(stage, "image")))
            printf("  Its %s can be saved and loaded.\n", fl_shown_member(stage, "image").text);
    }
    json_t *preset;
    json_array_foreach (json_object_get(reply, "presets"), i, preset)
        printf("\npreset %s: %s\n  %s\n", fl_shown_member(preset, "name").text,
               fl_shown_member(preset, "summary").text, fl_shown_member(preset, "chain").text);
}

const struct fl_ctl_command fl_ctl_stages = {
    .name = "stages",
    .details = "It needs no daemon.\n",
    .run = run,
    .print = print,
};

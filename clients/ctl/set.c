/* set and cue. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "clients/ctl/call.h"
#include "clients/ctl/numbers.h"
#include "clients/ctl/table.h"

static enum fl_exit add_value(json_t *values, const char *argument, struct fl_error *error)
{
    char value[FL_MAX_CHAIN_TEXT + 1];
    struct fl_text text = fl_text_over(value, sizeof value);
    const char *equals = strchr(argument, '=');
    const char *path = equals && equals[1] == '@' ? equals + 2 : NULL;
    fl_text_add(&text, "%.*s", (int)(path ? path - 1 - argument : INT_MAX), argument);
    if (path && fl_numbers_read(&text, path, error) < 0)
        return FL_EXIT_FAILURE;
    if (text.cut || json_array_append_new(values, json_string(value)) < 0)
        return fl_fail(error, FL_EXIT_USAGE, "a value is UTF-8 of at most %d bytes",
                       FL_MAX_CHAIN_TEXT);
    return FL_EXIT_SUCCESS;
}

static enum fl_exit run_set(struct fl_call *call)
{
    json_t *values = json_object_get(call->request, "values");
    json_array_clear(values);
    enum fl_exit status = FL_EXIT_SUCCESS;
    for (int i = 0; !status && i < call->argument_count; i++)
        status = add_value(values, call->arguments[i], &call->error);
    return status ? status : fl_call_send(call);
}

static void print_generation(const json_t *reply)
{
    printf("in force from generation %s\n", fl_shown_member(reply, "generation").text);
}

const struct fl_ctl_command fl_ctl_set = {
    .name = "set",
    .details = "Without a VALUE the option goes back to its default. @FILE stands for the numbers\n"
               "in a text file:\n\n"
               "  fluorod-ctl set regulate.target=4000\n"
               "  fluorod-ctl set window.low= window.high= window.table=@monitor.txt\n",
    .run = run_set,
    .print = print_generation,
};

const struct fl_ctl_command fl_ctl_cue = {
    .name = "cue",
    .print = print_generation,
};

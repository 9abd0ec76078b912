/* set and cue. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "clients/ctl/command.h"
#include "clients/ctl/table.h"

enum {
    MAX_VALUE_BYTES = 32 * 1024 /* as much as a whole chain */
};

/* Adds the file's words with commas between them, and leaves judging them to the daemon. */
static void add_words(struct fl_text *text, FILE *file)
{
    bool comment = false, gap = false, any = false;
    for (int c; !text->cut && (c = getc(file)) != EOF;) {
        comment = c == '#' || (comment && c != '\n');
        const bool byte_order_mark = !any && (c == 0xef || c == 0xbb || c == 0xbf);
        if (comment || byte_order_mark || (c && strchr(" \t\r\n,;", c))) {
            gap = any;
            continue;
        }
        fl_text_add(text, "%s%c", gap ? "," : "", c >= ' ' && c <= '~' ? c : '?');
        gap = false;
        any = true;
    }
    if (!any)
        fl_text_add(text, ","); /* or an empty file would remove the option */
}

static enum fl_exit add_value(json_t *values, const char *argument, struct fl_error *error)
{
    char value[MAX_VALUE_BYTES];
    struct fl_text text = fl_text_over(value, sizeof value);
    const char *equals = strchr(argument, '=');
    if (equals && equals[1] == '@') {
        FILE *file = fopen(equals + 2, "re");
        fl_text_add(&text, "%.*s=", (int)(equals - argument), argument);
        if (file)
            add_words(&text, file);
        const int failure = !file || ferror(file) ? errno : 0;
        if (file)
            fclose(file);
        if (failure)
            return fl_fail(error, FL_EXIT_FAILURE, "cannot read %s: %s", equals + 2,
                           strerror(failure));
    } else {
        fl_text_add(&text, "%s", argument);
    }
    if (text.cut || json_array_append_new(values, json_string(value)) < 0)
        return fl_fail(error, FL_EXIT_USAGE, "a value is UTF-8 of less than %d bytes",
                       MAX_VALUE_BYTES);
    return FL_EXIT_SUCCESS;
}

static enum fl_exit run_set(struct fl_call *call)
{
    json_t *values = json_array();
    for (int i = 0; i < call->argument_count; i++) {
        const enum fl_exit status = add_value(values, call->arguments[i], &call->error);
        if (status != FL_EXIT_SUCCESS) {
            json_decref(values);
            return status;
        }
    }
    return fl_call_ask(call, (struct fl_request){json_pack("{s:o}", "values", values),
                                                 .timeout_ms = FL_CHANGE_TIMEOUT_MS});
}

static enum fl_exit run_cue(struct fl_call *call)
{
    json_t *header = json_pack("{s:s}", "stage", call->arguments[0]);
    if (!header)
        return fl_fail(&call->error, FL_EXIT_USAGE, "a stage's name is UTF-8");
    return fl_call_ask(call, (struct fl_request){header, .timeout_ms = FL_CHANGE_TIMEOUT_MS});
}

static void print_generation(const json_t *reply)
{
    printf("in force from generation %s\n", fl_shown_member(reply, "generation").text);
}

const struct fl_command fl_command_set = {
    .name = "set",
    .arguments = "STAGE.OPTION=VALUE...",
    .summary = "Change options of the running chain, all between the same two frames",
    .details = "Without a VALUE the option goes back to its default. @FILE stands for the numbers\n"
               "in a text file:\n\n"
               "  fluorod-ctl set regulate.target=4000\n"
               "  fluorod-ctl set window.low= window.high= window.table=@monitor.txt\n",
    .min_arguments = 1,
    .max_arguments = INT_MAX,
    .run = run_set,
    .print = print_generation,
};

const struct fl_command fl_command_cue = {
    .name = "cue",
    .arguments = "STAGE",
    .summary = "Make subtract take a new mask, or peak or roadmap start afresh",
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run_cue,
    .print = print_generation,
};

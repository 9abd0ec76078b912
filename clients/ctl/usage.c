#include "clients/ctl/usage.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/common.h"
#include "base/text.h"
#include "clients/ctl/table.h"

static const struct fl_command *const commands[] = {
    &fl_command_status, &fl_command_timing, &fl_command_top,      &fl_command_trace,
    &fl_command_chain,  &fl_command_set,    &fl_command_cue,      &fl_command_stages,
    &fl_command_drain,  &fl_command_load,   &fl_command_unload,   &fl_command_calibrate,
    &fl_command_cancel, &fl_command_sets,   &fl_command_snapshot, &fl_command_page,
    &fl_command_record, &fl_command_reload, &fl_command_keygen,
};

static const struct fl_flag common_flags[] = {
    {"control", "ADDRESS", "the daemon's control socket: ipc://PATH, a path or tcp://HOST:PORT"},
    {"instance", "NAME", "the daemon that was started with this --instance, or fluorod@NAME"},
    {"json", NULL, "print the daemon's reply as JSON"},
    {"help", NULL, "show this help"},
    {"version", NULL, "show the version"},
    {0},
};

static bool has_flag(const struct fl_flag *table, const char *name)
{
    FL_EACH_FLAG (flag, table)
        if (strcmp(flag->name, name) == 0)
            return true;
    return false;
}

struct words {
    struct fl_call *call;
    char **arguments; /* the command first; they take the place of those words that are read */
    int count;
};

static int take_word(void *context, const struct fl_flag *flag, const char *text,
                     struct fl_error *error)
{
    struct words *words = context;
    struct fl_call *call = words->call;
    if (!flag) {
        words->arguments[words->count++] = (char *)text;
        return 0;
    }
    if (call->flag_count == FL_MAX_FLAGS)
        return fl_fail(error, -EINVAL, "there are more than %d options", FL_MAX_FLAGS);
    call->flags[call->flag_count].name = flag->name;
    call->flags[call->flag_count++].value = text;
    return 0;
}

static enum fl_exit find_command(struct fl_call *call, const char *name, struct fl_error *error)
{
    const char *names[FL_COUNT(commands) + 1] = {0};
    for (size_t i = 0; i < FL_COUNT(commands); i++)
        names[i] = commands[i]->name;
    const int index = name ? fl_choice_find(names, name) : -1;
    call->command = index < 0 ? NULL : commands[index];
    if (call->command)
        return FL_EXIT_SUCCESS;

    char choices[300];
    struct fl_text text = fl_text_over(choices, sizeof choices);
    fl_text_add_choices(&text, names);
    if (!name)
        return fl_fail(error, FL_EXIT_USAGE, "expected a command: %s; see --help", choices);
    return fl_fail(error, FL_EXIT_USAGE, "unknown command '%.80s', expected %s", name, choices);
}

static enum fl_exit check_call(struct fl_call *call)
{
    const struct fl_command *command = call->command;
    for (int i = 0; i < call->flag_count; i++) {
        const char *name = call->flags[i].name;
        if (!has_flag(common_flags, name) && !has_flag(command->flags, name))
            return fl_fail(&call->error, FL_EXIT_USAGE, "%s has no option --%s", command->name,
                           name);
    }
    if (call->argument_count > command->max_arguments)
        return fl_fail(&call->error, FL_EXIT_USAGE, "'%s' is one argument too many for %s",
                       call->arguments[command->max_arguments], command->name);
    if (call->argument_count < command->min_arguments)
        return fl_fail(&call->error, FL_EXIT_USAGE, "expected %s %s", command->name,
                       command->arguments);
    return FL_EXIT_SUCCESS;
}

enum fl_exit fl_usage_parse(struct fl_call *call, int argc, char **argv)
{
    const struct fl_flag *tables[FL_COUNT(commands) + 2] = {common_flags}, **next = tables + 1;
    for (size_t i = 0; i < FL_COUNT(commands); i++)
        if (commands[i]->flags)
            *next++ = commands[i]->flags;

    struct words words = {call, argv};
    const enum fl_exit status =
        fl_flags_parse(tables, argc, argv, take_word, &words, &call->error) < 0 ? FL_EXIT_USAGE
                                                                                : FL_EXIT_SUCCESS;
    const int count = words.count;
    const bool only_asks = fl_call_flag(call, "help") || fl_call_flag(call, "version");
    if (count == 0 && only_asks)
        return FL_EXIT_SUCCESS;
    if (find_command(call, count ? argv[0] : NULL, status ? NULL : &call->error))
        return FL_EXIT_USAGE;
    if (only_asks)
        return FL_EXIT_SUCCESS;

    call->arguments = (const char *const *)argv + 1;
    call->argument_count = count - 1;
    return status ? status : check_call(call);
}

static void print_commands(void)
{
    printf("Usage: fluorod-ctl [OPTION...] COMMAND [ARGUMENT...]\n\n"
           "Shows and changes what a running fluorod does.\n\nCommands:\n");
    struct fl_table table = fl_table_begin("ll");
    for (size_t i = 0; i < FL_COUNT(commands); i++) {
        fl_table_add(&table, "  %s", commands[i]->name);
        fl_table_add(&table, "%s", commands[i]->summary);
    }
    fl_table_end(&table);
}

void fl_usage_print(const struct fl_command *command)
{
    if (command)
        printf("Usage: fluorod-ctl [OPTION...] %s%s%s\n\n%s.\n%s", command->name,
               *command->arguments ? " " : "", command->arguments, command->summary,
               command->details ? command->details : "");
    else
        print_commands();

    printf("\nOptions:\n");
    fl_flags_print(command ? command->flags : NULL, stdout);
    fl_flags_print(common_flags, stdout);

    if (!command)
        printf("\n'fluorod-ctl COMMAND --help' tells more. Without --control, the address is that "
               "of\nFLUOROD_CONTROL, or else the daemon's default. The exit status is 0 for "
               "success,\n1 for failure and 2 for wrong usage. For a daemon that wants keys, add\n"
               ",key=SECRET_FILE,daemon-key=PUBLIC_FILE to the address.\n");
}

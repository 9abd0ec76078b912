#include "clients/ctl/usage.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "clients/ctl/commands.h"
#include "clients/ctl/members.h"
#include "clients/ctl/table.h"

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
    const struct fl_ctl_command *commands = fl_ctl_commands();
    const char *names[FL_CTL_MAX_COMMANDS + 1] = {0};
    for (int i = 0; commands[i].name; i++)
        names[i] = commands[i].name;
    const int index = name ? fl_choice_find(names, name) : -1;
    call->command = index < 0 ? NULL : &commands[index];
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
    const struct fl_ctl_command *command = call->command;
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
    return fl_members_read(call);
}

static int take_name(void *context, const struct fl_flag *flag, const char *text,
                     struct fl_error *error)
{
    (void)error;
    const char **name = context;
    if (!flag && !*name)
        *name = text;
    return 0;
}

/* Flags may precede their command, so all commands' are known. Those of the one that is named come
 * first, since another may have a flag of the same name that differs in taking a value. */
static void list_flags(const struct fl_flag **tables, int argc, char **argv)
{
    static const struct fl_flag none[] = {{0}};
    const struct fl_ctl_command *commands = fl_ctl_commands();
    int count = 0;
    tables[count++] = common_flags;
    tables[count++] = none;
    for (int i = 0; commands[i].name; i++)
        if (commands[i].flags)
            tables[count++] = commands[i].flags;
    tables[count] = NULL;

    const char *name = NULL;
    struct fl_error unshown;
    fl_flags_parse(tables, argc, argv, take_name, (void *)&name, &unshown);
    for (int i = 0; name && commands[i].name; i++)
        if (commands[i].flags && strcmp(commands[i].name, name) == 0)
            tables[1] = commands[i].flags;
}

enum fl_exit fl_usage_parse(struct fl_call *call, int argc, char **argv)
{
    const struct fl_flag *tables[FL_CTL_MAX_COMMANDS + 3];
    list_flags(tables, argc, argv);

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
    struct fl_text_table table = fl_table_begin("ll");
    for (const struct fl_ctl_command *command = fl_ctl_commands(); command->name; command++) {
        fl_table_add(&table, "  %s", command->name);
        fl_table_add(&table, "%s", command->summary);
    }
    fl_table_end(&table);
}

void fl_usage_print(const struct fl_ctl_command *command)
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

#include "clients/ctl/commands.h"

#include <limits.h>
#include <string.h>

#include "base/common.h"
#include "base/text.h"
#include "clients/ctl/description.h"
#include "clients/ctl/members.h"
#include "clients/ctl/table.h"

/* clang-format off */
#define HANDLERS(X) \
    X(status) X(timing) X(trace) X(chain) X(set) X(cue) X(image) X(stages) X(drain) X(load) X(unload) \
    X(calibrate) X(cancel) X(sets) X(snapshot) X(page) X(record) X(reload) X(top) X(keygen)
/* clang-format on */

#define DECLARE(name) extern const struct fl_ctl_command fl_ctl_##name;
HANDLERS(DECLARE)
#define ADDRESS(name) &fl_ctl_##name,
static const struct fl_ctl_command *const handlers[] = {HANDLERS(ADDRESS)};

/* What a command of the daemon's points to. */
struct storage {
    char arguments[200];
    struct fl_flag flags[FL_MAX_FLAGS + 1];
    struct fl_member_flag texts[FL_MAX_FLAGS];
};

static struct fl_ctl_command handler_of(const char *name)
{
    for (size_t i = 0; i < FL_COUNT(handlers); i++)
        if (strcmp(handlers[i]->name, name) == 0)
            return *handlers[i];
    return (struct fl_ctl_command){name};
}

static void derive_arguments(struct fl_ctl_command *command, struct storage *storage)
{
    struct fl_text text = fl_text_over(storage->arguments, sizeof storage->arguments);
    size_t i;
    json_t *member;
    json_array_foreach (command->members, i, member) {
        if (!fl_member_is_argument(member))
            continue;
        const bool required = json_is_true(json_object_get(member, "required"));
        fl_text_add(&text, "%s%s", text.length ? " " : "", required ? "" : "[");
        fl_member_show_argument(member, &text);
        fl_text_add(&text, "%s", required ? "" : "]");
        command->min_arguments += required;
        if (command->max_arguments < INT_MAX)
            command->max_arguments =
                fl_member_is_list(member) ? INT_MAX : command->max_arguments + 1;
    }
    command->arguments = storage->arguments;
}

static void derive_flags(struct fl_ctl_command *command, struct storage *storage)
{
    int count = 0;
    size_t i;
    json_t *member;
    json_array_foreach (command->members, i, member) {
        if (fl_member_is_flag(member) && count < FL_MAX_FLAGS) {
            storage->flags[count] = fl_member_as_flag(member, &storage->texts[count]);
            count++;
        }
    }
    FL_EACH_FLAG (flag, command->flags)
        if (count < FL_MAX_FLAGS)
            storage->flags[count++] = *flag;
    command->flags = storage->flags;
}

static struct fl_ctl_command complete(const json_t *described, struct storage *storage)
{
    struct fl_ctl_command command = handler_of(fl_described(described, "name"));
    command.summary = fl_described(described, "summary");
    command.members = json_object_get(described, "members");
    command.timeout_ms = json_is_true(json_object_get(described, "waits")) ? FL_CHANGE_TIMEOUT_MS
                                                                           : FL_QUERY_TIMEOUT_MS;
    if (fl_members_find(command.members, "timeout_ms"))
        command.timeout_ms = FL_NO_TIMEOUT_MS;
    if (!command.arguments)
        derive_arguments(&command, storage);
    derive_flags(&command, storage);
    command.run = command.run ? command.run : fl_call_send;
    command.print = command.print ? command.print : fl_reply_print;
    return command;
}

const struct fl_ctl_command *fl_ctl_commands(void)
{
    static struct fl_ctl_command commands[FL_CTL_MAX_COMMANDS + 1];
    static struct storage storage[FL_CTL_MAX_COMMANDS];
    if (commands->name)
        return commands;

    const json_t *described = fl_description("commands");
    size_t count = 0;
    for (; count < json_array_size(described); count++)
        commands[count] = complete(json_array_get(described, count), &storage[count]);
    for (size_t i = 0; i < FL_COUNT(handlers); i++)
        if (handlers[i]->summary)
            commands[count++] = *handlers[i];
    return commands;
}

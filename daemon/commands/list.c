#include "daemon/commands/list.h"

#include "base/common.h"
#include "daemon/commands/names.h"

#define DECLARE(name) extern const struct fl_command fl_command_##name;
FL_COMMAND_NAMES(DECLARE)

#define ADDRESS(name) &fl_command_##name,
const struct fl_command *const fl_commands[] = {FL_COMMAND_NAMES(ADDRESS) NULL};
_Static_assert(FL_COUNT(fl_commands) <= FL_MAX_COMMANDS, "raise FL_MAX_COMMANDS");

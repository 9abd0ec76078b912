/* Every command. The list itself is in meson.build. */
#ifndef FL_DAEMON_COMMANDS_LIST_H
#define FL_DAEMON_COMMANDS_LIST_H

#include "daemon/control/command.h"

/* Up to NULL. */
extern const struct fl_command *const fl_commands[];

#endif

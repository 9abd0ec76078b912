/* The program's commands: the daemon's, from its description, and a few of its own. */
#ifndef FL_CLIENTS_CTL_COMMANDS_H
#define FL_CLIENTS_CTL_COMMANDS_H

#include "clients/ctl/call.h"

enum {
    FL_CTL_MAX_COMMANDS = 96
};

/* Each is complete: what its handler leaves out, or all if it has none, follows from the
 * description. The list ends with one that has no name. */
const struct fl_ctl_command *fl_ctl_commands(void);

#endif

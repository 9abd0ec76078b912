/* The command line, and the help that describes it. */
#ifndef FL_CLIENTS_CTL_USAGE_H
#define FL_CLIENTS_CTL_USAGE_H

#include "clients/ctl/call.h"

/* Fills in the call, reordering main()'s `argv`. It reads every flag even after a mistake, so that
 * --json and --help are heeded. The command may stay NULL if help or the version is asked for. */
enum fl_exit fl_usage_parse(struct fl_call *call, int argc, char **argv);

/* Prints the help of a command, or of the program if that is NULL. */
void fl_usage_print(const struct fl_ctl_command *command);

#endif

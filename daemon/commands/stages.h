#ifndef FL_DAEMON_COMMANDS_STAGES_H
#define FL_DAEMON_COMMANDS_STAGES_H

#include <jansson.h>

/* The reply to `stages`, which needs no running daemon. */
json_t *fl_stages_json(void);

#endif

/* Whether settings that are each valid also fit together. */
#ifndef FL_DAEMON_CONFIG_CHECK_H
#define FL_DAEMON_CONFIG_CHECK_H

#include "daemon/config/config.h"

/* Returns as fl_config_read() does. With --check, it also looks at the sockets' paths. */
int fl_config_check(const struct fl_config *config, struct fl_error *error);

#endif

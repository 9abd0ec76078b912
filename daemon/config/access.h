/* What may be offered to whom, as far as the settings tell. daemon/access has the reasons. */
#ifndef FL_DAEMON_CONFIG_ACCESS_H
#define FL_DAEMON_CONFIG_ACCESS_H

#include "daemon/config/config.h"

/* Reads no file. Returns 0 or -EINVAL. */
int fl_access_check(const struct fl_config *config, struct fl_error *error);

/* Logs what is permitted, but more open than its owner may think. */
void fl_access_warn(const struct fl_config *config);

#endif

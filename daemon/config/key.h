/* The table of keys, from which flags, the file and --help are all read. */
#ifndef FL_DAEMON_CONFIG_KEY_H
#define FL_DAEMON_CONFIG_KEY_H

#include "base/flags.h"
#include "daemon/config/config.h"

/* Has at most FL_MAX_KEYS rows, besides its end. */
extern const struct fl_flag fl_config_keys[];

int fl_config_key_set(const struct fl_flag *key, struct fl_config *config, const char *text,
                      struct fl_error *error);
/* Numbers, choices and switches agree however they were spelt, and the rest by their text. */
bool fl_config_key_agrees(const struct fl_flag *key, const struct fl_config *a,
                          const struct fl_config *b);

#endif

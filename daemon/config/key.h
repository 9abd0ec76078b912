/* The table of keys, from which flags, the file and --help are all read. */
#ifndef FL_DAEMON_CONFIG_KEY_H
#define FL_DAEMON_CONFIG_KEY_H

#include "daemon/config/config.h"

enum fl_key_trait {
    FL_KEY_REPEATS = 1,
    FL_KEY_IS_PATH = 2, /* in a file, it is relative to that file */
    FL_KEY_FLAG_ONLY = 4,
    FL_KEY_FILE_ONLY = 8,
    FL_KEY_RELOADS = 16,     /* control/reload.c applies a new value; any other takes a restart */
    FL_KEY_IS_ENDPOINT = 32, /* in a file, its allow-keys is relative to that file */
};

struct fl_key {
    const char *name;
    const char *argument; /* for --help; NULL for a switch */
    const char *help;
    /* Returns 0, -EINVAL or -ENOMEM. The error's sentence goes behind the key's name. */
    int (*set)(const struct fl_key *key, void *field, const char *text, struct fl_error *error);
    size_t offset;
    const char *initial;
    double min, max;
    const char *const *choices;
    unsigned traits;
};

/* Ends with an empty entry, and has at most FL_MAX_KEYS others. */
extern const struct fl_key fl_keys[];

int fl_key_set(const struct fl_key *key, struct fl_config *config, const char *text,
               struct fl_error *error);
/* Numbers, choices and switches agree however they were spelt, and the rest by their text. */
bool fl_key_agrees(const struct fl_key *key, const struct fl_config *a, const struct fl_config *b);

#endif

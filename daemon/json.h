/* What jansson lacks for making replies and descriptions. Any thread. */
#ifndef FL_DAEMON_JSON_H
#define FL_DAEMON_JSON_H

#include <jansson.h>

struct fl_json_member {
    const char *key;
    json_t *value;
};

/* Takes the values. Returns NULL if one is, or memory runs out. */
json_t *fl_json_object(const struct fl_json_member *members, size_t count);

/* Null for NaN. */
json_t *fl_json_number(double value);
/* Null for "". A path need not be UTF-8, so it is made printable. */
json_t *fl_json_path(const char *path);
/* An array, from a NULL-terminated list. */
json_t *fl_json_words(const char *const *words);

#endif

/* Loads a part that is JSON as senders really write it. */
#ifndef FL_PROTO_DIALECTS_JSON_PART_H
#define FL_PROTO_DIALECTS_JSON_PART_H

#include "proto/dialects/dialect.h"

/* Gives the object in a part, or fails with -EINVAL and `name` in the sentence. */
int fl_part_load(json_t **object, struct fl_part part, const char *name, struct fl_error *error);

/* Returns the end of the first `key` in quotes, or NULL. It looks at the text, not the structure.
 */
const char *fl_part_find_key(struct fl_part part, const char *key);

/* Returns the object as far as `key`, whose value becomes null; or NULL. */
json_t *fl_part_load_up_to(struct fl_part part, const char *key);

#endif

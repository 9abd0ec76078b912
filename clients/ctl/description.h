/* What `fluorod --describe` printed when this program was built. */
#ifndef FL_CLIENTS_CTL_DESCRIPTION_H
#define FL_CLIENTS_CTL_DESCRIPTION_H

#include <jansson.h>

/* One of its tables, such as "commands". It lasts as long as the program. */
json_t *fl_description(const char *table);

/* A string of one of a table's objects, or NULL. */
const char *fl_described(const json_t *object, const char *key);

#endif

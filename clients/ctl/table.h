/* Aligned columns on standard output. Everything that the daemon says to a person passes through
 * here, and is made harmless to a terminal. */
#ifndef FL_CLIENTS_CTL_TABLE_H
#define FL_CLIENTS_CTL_TABLE_H

#include <jansson.h>

#include "base/error.h"

enum {
    FL_MAX_COLUMNS = 32,
    FL_MAX_CHAIN_TEXT = 64 * 1024, /* the longest text that the daemon takes, or tells */
};

struct fl_text_table {
    const char *align; /* 'l' or 'r' for each column */
    json_t *cells;     /* strings, row after row */
};

struct fl_text_table fl_table_begin(const char *align);
void fl_table_add(struct fl_text_table *table, const char *format, ...) FL_PRINTF(2);
/* Adds a value as it stands, or "-" for null and NULL. */
void fl_table_add_value(struct fl_text_table *table, const json_t *value);
/* Adds a cell for each word of a NULL-terminated list. */
void fl_table_add_words(struct fl_text_table *table, const char *const *words);
/* Prints the table and frees it. */
void fl_table_end(struct fl_text_table *table);

/* Prints any reply: a row for each value, under the path of keys that leads to it. */
void fl_reply_print(const json_t *reply);

/* A value in a few words: a string without quotes, "yes" or "no", a number, or "-". It lives to
 * the end of the expression, as in printf("%s", fl_shown(value).text). */
struct fl_shown {
    char text[512];
};

struct fl_shown fl_shown(const json_t *value);
struct fl_shown fl_shown_member(const json_t *object, const char *key);
/* As "1:02:05". */
struct fl_shown fl_shown_duration(double seconds);
/* The members of an object that are not 0, as "3 overload, 1 memory"; "" if there are none. */
struct fl_shown fl_shown_counts(json_t *object);

#endif

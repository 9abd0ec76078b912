/* Reading what people type, and writing text of bounded length. */
#ifndef FL_BASE_TEXT_H
#define FL_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Each takes the whole string or nothing. Numbers are decimal and finite. */
bool fl_parse_integer(const char *text, int64_t *value);
bool fl_parse_number(const char *text, double *value);
/* A count of bytes, with an optional unit: K, M or G (also KiB, MB, ...), all powers of 1024. */
bool fl_parse_bytes(const char *text, int64_t *value);

/* The length of the name, as C has them, that the text starts with; or 0. */
size_t fl_identifier_length(const char *text);

/* Cuts white space from both ends, in place. Returns the new start. */
char *fl_text_trim(char *text);

/* Copies as much of `text` as fits, with '?' for control characters and broken UTF-8. */
void fl_text_printable(char *out, size_t size, const char *text);

/* A string that grows within the caller's array. It is always terminated. */
struct fl_text {
    char *data;
    size_t size, length;
    bool cut; /* something did not fit */
};

struct fl_text fl_text_over(char *array, size_t size);
void fl_text_add(struct fl_text *text, const char *format, ...) FL_PRINTF(2);
/* Adds "a, b or c" from a NULL-terminated list. */
void fl_text_add_choices(struct fl_text *text, const char *const *choices);

/* Returns the index of `word` in a NULL-terminated list, or -1. */
int fl_choice_find(const char *const *choices, const char *word);

#endif

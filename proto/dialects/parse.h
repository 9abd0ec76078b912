/* What the readers of the dialects share: from a message's keys and parts to its reading. */
#ifndef FL_PROTO_DIALECTS_PARSE_H
#define FL_PROTO_DIALECTS_PARSE_H

#include <errno.h>

#include "proto/dialects/read.h"

/* A message that is being read. */
struct fl_parse {
    const struct fl_dialect_reader *reader;
    const struct fl_parts *parts;
    struct fl_reading *reading;
    struct fl_header *header; /* the reading's */
    struct fl_error *error;
};

/* Fails with -EINVAL, quoting the member. */
int fl_key_refuse(const struct fl_parse *parse, const json_t *object, const char *key,
                  const char *expected);
/* Empty if it is no string. */
const char *fl_key_text(const json_t *object, const char *key);
struct fl_optional_integer fl_key_integer(const json_t *object, const char *key);
/* The same, but only an absent or null member may be no integer. */
int fl_key_read_integer(const struct fl_parse *parse, const json_t *object, const char *key,
                        struct fl_optional_integer *integer);
int fl_key_read_dtype(const struct fl_parse *parse, const json_t *object, const char *key);
/* Also takes a single row, and a third side of 1. */
int fl_key_read_shape(const struct fl_parse *parse, const json_t *object, bool width_first,
                      struct fl_shape *shape);

/* Looks from part `first` on for one that starts another message, and returns the number of parts
 * before it. */
size_t fl_parse_own_parts(const struct fl_parse *parse, size_t first,
                          bool (*starts_message)(struct fl_part part));
/* Takes the second of exactly two parts for the pixels. */
int fl_parse_two_parts(const struct fl_parse *parse);
/* Takes over `meta`. One that is NULL, empty or too long is left out. */
void fl_parse_set_meta(const struct fl_parse *parse, json_t *meta);
void fl_parse_set_series(const struct fl_parse *parse, struct fl_optional_integer number);
/* A text that is NULL or too long leaves the name absent. */
void fl_name_set(struct fl_optional_name *name, const char *text);

#endif

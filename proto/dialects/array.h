/* The reader of array-1.0, for its variants. */
#ifndef FL_PROTO_DIALECTS_ARRAY_H
#define FL_PROTO_DIALECTS_ARRAY_H

#include "proto/dialects/parse.h"

int fl_array_read(const struct fl_parse *parse, const json_t *first, bool width_first);

#endif

/* JSON as senders really write it, and as every reader can take it.
 *
 * Python writes NaN and Infinity, printf writes nan and inf, and both let through strings that are
 * no Unicode. Parsers refuse those, and numbers or nesting past their own limits. */
#ifndef FL_PROTO_WIRE_JSON_TEXT_H
#define FL_PROTO_WIRE_JSON_TEXT_H

#include "base/text.h"

enum {
    FL_MAX_JSON_BYTES = 64 * 1024,
    FL_MAX_JSON_DEPTH = 100, /* well within what the parsers of other languages take */
};

/* Steps over the value that starts at `*at`, of FL_MAX_JSON_BYTES at most. Returns NULL, or what
 * was expected at `*at` instead.
 *
 * Unless `repaired` is NULL, adds the value to it in the sender's spelling, but for these: a number
 * that is no finite double becomes null, a broken character '?' or U+FFFD, a control character its
 * escape, and an array or object deeper than FL_MAX_JSON_DEPTH a string that says so. */
const char *fl_json_text_read(const char **at, const char *end, struct fl_text *repaired);

#endif

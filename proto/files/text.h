/* From the bytes of a text file to the text. */
#ifndef FL_PROTO_FILES_TEXT_H
#define FL_PROTO_FILES_TEXT_H

#include <stddef.h>

#include "base/error.h"

/* `encoding` is a name that iconv knows, or NULL for UTF-8 or what a byte-order mark declares.
 * `*text` is UTF-8 from malloc, with LF for every line ending and spaces for no-break ones.
 * Returns -EILSEQ if the bytes are no such text. */
int fl_text_decode(char **text, const void *bytes, size_t count, const char *encoding,
                   struct fl_error *error);

#endif

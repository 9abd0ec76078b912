/* Our own dialect, read in two steps so that detection can look at the header in between. */
#ifndef FL_PROTO_DIALECTS_NATIVE_H
#define FL_PROTO_DIALECTS_NATIVE_H

#include "proto/dialects/parse.h"

int fl_native_read_header(const struct fl_parse *parse);
int fl_native_read_parts(const struct fl_parse *parse);

/* For a dialect that only adds keys to ours. */
void fl_native_write_header(struct fl_text *text, const struct fl_header *header,
                            struct fl_part own);

#endif

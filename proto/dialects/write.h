/* A result's header as an output's readers want it. */
#ifndef FL_PROTO_DIALECTS_WRITE_H
#define FL_PROTO_DIALECTS_WRITE_H

#include "proto/dialects/dialect.h"

enum {
    FL_MAX_OUTPUT_HEADER_BYTES = FL_MAX_RESULT_HEADER_BYTES + 2048,
};

static inline bool fl_output_changes_header(const struct fl_endpoint *output)
{
    return output->foreign || output->compression != FL_CODEC_NONE;
}

/* `output` is from fl_dialect_parse_endpoint(). `own` is the whole header in our form, and `header`
 * is what it says. */
void fl_dialect_write_header(struct fl_text *text, const struct fl_endpoint *output,
                             const struct fl_header *header, const char *own, size_t own_length);

#endif

/* A result's header as an output's readers want it. */
#ifndef FL_PROTO_DIALECTS_DRESS_H
#define FL_PROTO_DIALECTS_DRESS_H

#include "proto/wire/endpoint.h"
#include "proto/wire/header.h"

enum {
    FL_MAX_DRESSED_BYTES = FL_MAX_RESULT_HEADER_BYTES + 2048,
};

static inline bool fl_endpoint_dresses(const struct fl_endpoint *output)
{
    return output->format > FL_FORMAT_NATIVE || output->compression != FL_CODEC_NONE;
}

/* `own` is the whole header in our form, and `header` what it says. */
void fl_dress(struct fl_text *text, const struct fl_endpoint *output,
              const struct fl_header *header, const char *own, size_t own_length);

#endif

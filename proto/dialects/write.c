#include "proto/dialects/write.h"

void fl_dialect_write_header(struct fl_text *text, const struct fl_endpoint *output,
                             const struct fl_header *header, const char *own, size_t own_length)
{
    const struct fl_dialect *dialect = output->foreign ? fl_dialect_of(output) : &fl_dialect_native;
    dialect->write_header(text, header, (struct fl_part){own, own_length - 1});
    if (output->compression != FL_CODEC_NONE)
        fl_text_add(text, ",\"compression\":\"%s\"", fl_codec_names[output->compression]);
    fl_text_add(text, "}");
}

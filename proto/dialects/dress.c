#include "proto/dialects/dress.h"

enum {
    /* ADZMQ's driver copies the header, unchecked, into 1024 bytes. */
    MAX_ARRAY_HEADER_BYTES = 1023,
};

static void dress_as_array(struct fl_text *text, const struct fl_header *header)
{
    struct fl_header brief = *header;
    brief.meta = NULL;
    if (!brief.frame.present)
        brief.frame = brief.seq;

    for (;;) {
        (void)fl_header_open(text, &brief);
        fl_text_add(text, ",\"htype\":\"array-1.0\",\"type\":\"%s\"}", fl_dtype_names[brief.dtype]);
        if (text->length <= MAX_ARRAY_HEADER_BYTES)
            return;
        /* Only names that are mostly escapes can be too long. */
        *text = fl_text_over(text->data, text->size);
        brief.series.present = brief.source.present = false;
    }
}

void fl_dress(struct fl_text *text, const struct fl_endpoint *output,
              const struct fl_header *header, const char *own, size_t own_length)
{
    if (output->format == FL_FORMAT_ARRAY) {
        dress_as_array(text, header);
        return;
    }

    static const struct fl_optional_name ours = {"fluorod", true};
    fl_text_add(text, "%.*s", (int)own_length - 1, own);
    if (output->format == FL_FORMAT_IMAGEZMQ)
        (void)fl_header_add_name(text, "msg", header->source.present ? &header->source : &ours);
    if (output->compression != FL_CODEC_NONE)
        fl_text_add(text, ",\"compression\":\"%s\"", fl_codec_names[output->compression]);
    fl_text_add(text, "}");
}

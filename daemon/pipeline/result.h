/* A result, or an end of series, as the sinks get it. */
#ifndef FL_DAEMON_PIPELINE_RESULT_H
#define FL_DAEMON_PIPELINE_RESULT_H

#include "daemon/pipeline/message.h"
#include "proto/codec/codec.h"

/* Valid during the call that gives it. A sink that needs the pixels longer holds the buffer. */
struct fl_result {
    const char *header;
    size_t header_length;
    struct fl_buffer *buffer; /* NULL for an end */
    size_t pixel_bytes;
    size_t offset;           /* of the pixels in the buffer */
    struct fl_header fields; /* what the header says of the frame */
    bool held;               /* as in its `stats` */
    enum fl_codec codec;     /* that the `pixel_bytes` are compressed with */
};

/* The one way to a frame's pixels, for a sink that has decided to take it. */
static inline void *fl_result_pixels(const struct fl_result *result)
{
    return result->buffer->data + result->offset;
}

/* These write the header into `array`, which has FL_MAX_RESULT_HEADER_BYTES. */
struct fl_result fl_result_of_frame(char *array, const struct fl_message *frame, int picture,
                                    int64_t seq, const struct fl_frame_record *record);
struct fl_result fl_result_of_end(char *array, const struct fl_message *end, int64_t next_seq);

#endif

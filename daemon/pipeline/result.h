/* A result, or an end of series, as the sinks get it. */
#ifndef FL_DAEMON_PIPELINE_RESULT_H
#define FL_DAEMON_PIPELINE_RESULT_H

#include "daemon/pipeline/download.h"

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
    const struct fl_message *frame;
    int picture;
};

/* The pixels may still be on the device, so a sink that has decided to take a result gets them with
 * this. The result that it returns has them in `codec`, or else plain. Egress thread. */
struct fl_result fl_result_fetch(const struct fl_result *result, enum fl_codec codec);

/* Of a result that is fetched. */
static inline void *fl_result_pixels(const struct fl_result *result)
{
    return result->buffer->data + result->offset;
}

/* These write the header into `array`, which has FL_MAX_RESULT_HEADER_BYTES. */
struct fl_result fl_result_of_frame(char *array, const struct fl_message *frame, int picture,
                                    int64_t seq, const struct fl_frame_record *record);
struct fl_result fl_result_of_end(char *array, const struct fl_message *end, int64_t next_seq);

#endif

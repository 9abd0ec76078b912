/* A result, or an end of series, as the outputs get it. */
#ifndef FL_DAEMON_FRAMES_RESULT_H
#define FL_DAEMON_FRAMES_RESULT_H

#include "daemon/frames/item.h"

/* Valid during the call that gives it. An output that needs the pixels longer holds the buffer. */
struct fl_result {
    const char *header;
    size_t header_length;
    struct fl_buffer *buffer; /* NULL for an end */
    size_t pixel_bytes;       /* at FL_RESULT_OFFSET */
};

/* Writes the header into `array`, which has FL_MAX_RESULT_HEADER_BYTES. `record` is NULL for an
 * end. */
struct fl_result fl_result_make(char *array, const struct fl_item *item, int64_t seq,
                                const struct fl_frame_record *record);

#endif

/* The most memory that the sources and sinks take. Each adds its own part. */
#ifndef FL_DAEMON_PIPELINE_FOOTPRINT_H
#define FL_DAEMON_PIPELINE_FOOTPRINT_H

#include <stddef.h>

struct fl_footprint {
    size_t frame_bytes, result_bytes; /* given: of one frame, and of its pictures */

    size_t result_buffers; /* a count */
    size_t pinned;         /* bytes beside those buffers, as are the rest */
    size_t queues, recording, other;
    size_t device; /* beside the slots, for frames and results that stay there */
};

#endif

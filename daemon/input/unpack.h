/* Brings a frame's pixels from the form in which they came into a buffer. */
#ifndef FL_DAEMON_INPUT_UNPACK_H
#define FL_DAEMON_INPUT_UNPACK_H

#include "daemon/sockets/codec_threads.h"
#include "proto/dialects/mask.h"
#include "proto/dialects/read.h"
#include "streams/buffer.h"

/* Whether they can be used as they came. `mask` may be NULL, here and below. */
bool fl_pixels_are_ready(const struct fl_reading *reading, const struct fl_mask *mask);

/* `blocks` are the reading's pixels. If they are compressed or masked, the area's rows must lie
 * without gaps. Returns like fl_decode(). */
int fl_unpack(struct fl_area area, const struct fl_reading *reading, struct fl_blocks blocks,
              const struct fl_mask *mask, struct fl_thread_pool *threads, struct fl_error *error);

#endif

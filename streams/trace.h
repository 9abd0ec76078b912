/* Brings the device's spans onto the host's clock. docs/reference/commands.md gives the method. */
#ifndef FL_STREAMS_TRACE_H
#define FL_STREAMS_TRACE_H

#include "streams/timeline.h"

/* Moves the excerpt's spans, and keeps their lengths. With `synchronous`, a frame's work was done
 * when its submission returned. Returns the most by which a span can be out of place, in ns. */
int64_t fl_trace_align(struct fl_excerpt *excerpt, bool synchronous);

#endif

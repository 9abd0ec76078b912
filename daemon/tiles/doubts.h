/* Reports tiles that may have gone into the wrong frame. Where neither names nor a counter tell
 * series apart, a module that is late looks like one that has missed a series, until it ends up
 * with a series too few or too many. */
#ifndef FL_DAEMON_TILES_DOUBTS_H
#define FL_DAEMON_TILES_DOUBTS_H

#include "daemon/tiles/matcher.h"

/* Of a series that is being closed. `before` is that of its source which was closed last, or NULL.
 */
void fl_doubts_review(struct fl_matcher *matcher, struct fl_tiled_series *series,
                      const struct fl_tiled_series *before);
/* Of a module that has begun a series after this one, which no other has joined. */
void fl_doubts_note_surplus(struct fl_matcher *matcher, struct fl_tiled_series *series, int tile);
/* Of a module whose counter has proved to run ahead by so many frames. */
void fl_doubts_note_lead(struct fl_matcher *matcher, struct fl_tiled_series *series, int tile,
                         int64_t lead);

#endif

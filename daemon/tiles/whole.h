/* Makes a whole frame of the tiles that have come: its header, its pixels and its counts. */
#ifndef FL_DAEMON_TILES_WHOLE_H
#define FL_DAEMON_TILES_WHOLE_H

#include "daemon/pipeline/source.h"
#include "daemon/tiles/matcher.h"

/* Of the frame that this is a tile of. Returns 0, or -EFBIG for one that is past a limit. */
int fl_whole_bytes(const struct fl_header *tile, const struct fl_config *config, size_t *bytes,
                   struct fl_error *why);

/* Hands what the matcher has released to the intake, and frees the rest of it. */
void fl_release_pass_on(const struct fl_release *release, const struct fl_source_context *context);

#endif

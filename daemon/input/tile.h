/* Brings a tile that a socket or the ring has read into its frame. On the thread that read it. */
#ifndef FL_DAEMON_INPUT_TILE_H
#define FL_DAEMON_INPUT_TILE_H

#include "daemon/input/backlog.h"
#include "daemon/pipeline/source.h"
#include "daemon/sockets/codec_threads.h"

/* Starts zeroed, but for the first three. */
struct fl_tile_taker {
    const struct fl_source_context *context;
    struct fl_backlog *backlog;     /* to fill while it waits; NULL on the ring */
    struct fl_thread_pool *threads; /* NULL on the ring, whose pixels are plain */

    char *scratch; /* for a compressed tile that is narrower than its frame */
    size_t scratch_bytes;
};

/* Whether a frame's header, sound or not, says that it is one of several tiles. */
static inline bool fl_is_tile(const struct fl_header *header)
{
    return header->tiling.rows && !(header->tiling.rows == 1 && header->tiling.columns == 1);
}

/* `fault` and `why` are those of fl_dialect_read(). Returns false, and says why, if the tile is
 * lost. It is counted then. */
bool fl_tile_take(struct fl_tile_taker *taker, const struct fl_reading *reading,
                  struct fl_origin origin, int fault, struct fl_error *why);
void fl_tile_taker_destroy(struct fl_tile_taker *taker);

#endif

/* Puts the tiles of all sources together, and hands the whole frames to the intake. The thread that
 * reads a tile copies it into its frame's buffer; the assembler's own only keeps the time.
 *
 * A source asks fl_assembler_claim() about each tile. If that gives it a place, it fills that and
 * ends with fl_assembler_finish(). Any thread, unless it says otherwise. */
#ifndef FL_DAEMON_TILES_ASSEMBLER_H
#define FL_DAEMON_TILES_ASSEMBLER_H

#include "daemon/pipeline/source.h"

struct fl_assembler;

struct fl_claim {
    struct fl_assembly *assembly;
    int tile;
    struct fl_area area; /* without a buffer if the frame is lost already */
};

/* These three belong to the control thread. Its source is to be stopped after all others. */
int fl_assembler_start(struct fl_assembler **out, const struct fl_source_context *context,
                       struct fl_error *error);
struct fl_source *fl_assembler_source(struct fl_assembler *assembler);
/* All its frames must have left. */
void fl_assembler_destroy(struct fl_assembler *assembler);

/* Returns 0; -EAGAIN if there was no room by the deadline; or another errno for a tile that is
 * discarded and counted, which `why` explains. */
int fl_assembler_claim(struct fl_assembler *assembler, const struct fl_header *header,
                       struct fl_origin origin, int64_t deadline_ns, struct fl_claim *claim,
                       struct fl_error *why);
/* `loss` is FL_LOSS_KINDS if the place is filled, and else `reason` says why it is not. */
void fl_assembler_finish(struct fl_assembler *assembler, const struct fl_claim *claim,
                         enum fl_loss loss, const char *reason);

/* Takes any end from a connection whose last frame did not come whole. It reaches the intake after
 * the frames that it ends. */
void fl_assembler_end(struct fl_assembler *assembler, const struct fl_header *header,
                      struct fl_origin origin);

/* Whether all that came before this time is in the intake. Takes no lock. */
bool fl_assembler_has_passed(const struct fl_assembler *assembler, int64_t time_ns);

#endif

/* Places tiles by a detector's frame counter.
 *
 * A port numbers its frames from the first that reached it, and says what the counter showed then:
 * its base. The modules normally share the counter, so the base tells the series, and how many of
 * its first frames the port has lost. A module whose counter is out of step gets an offset. */
#ifndef FL_DAEMON_TILES_COUNTER_H
#define FL_DAEMON_TILES_COUNTER_H

#include "daemon/tiles/series.h"

/* Starts zeroed. */
struct fl_counters {
    int64_t offsets[FL_MAX_TILES];                  /* by which each module's counter runs ahead */
    struct fl_optional_integer bases[FL_MAX_TILES]; /* of each module, in its last series */
    bool are_ignored; /* since they have split a series, and until one has had all its modules */
};

/* How many frames after the series the tile's port began to count; 0 without a counter. */
int64_t fl_counter_lead(const struct fl_counters *counters, const struct fl_tiled_series *series,
                        const struct fl_header *tile);
/* Whether the tile can be of the series. Without a counter, any can. */
bool fl_counter_fits(const struct fl_counters *counters, const struct fl_tiled_series *series,
                     const struct fl_header *tile);
/* Of a tile that does not fit: whether it is of another acquisition, and not out of step. */
bool fl_counter_adjoins(const struct fl_counters *counters, const struct fl_tiled_series *series,
                        const struct fl_header *tile);

/* For each tile, once its series is chosen. Gives a port that joins its shift, or its offset if it
 * does not fit. If the series was begun by a port that lost frames, its numbers move up instead. */
void fl_counter_line_up(struct fl_counters *counters, struct fl_tiled_series *series,
                        const struct fl_header *tile);

/* A port that seemed to have lost its first frames has a counter that runs ahead instead, if this
 * tile lies beyond the last frame; or if no other has reached its first by a time that is given. */
bool fl_counter_overruns(const struct fl_tiled_series *series, const struct fl_header *tile);
bool fl_counter_is_early(const struct fl_tiled_series *series, int tile, int64_t due_ns);
/* Then makes its shift an offset, and moves its tiles in the open frames back. Returns how many of
 * those have no frame to go to. */
int fl_counter_take_back(struct fl_counters *counters, struct fl_tiled_series *series, int tile);

#endif

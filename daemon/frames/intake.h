/* Where the inputs meet: judges what they bring, and lines it up for the pump.
 *
 * An input reads a header with fl_intake_judge(). If that admits a frame, the input gets its pixels
 * ready and ends with fl_intake_put(), or with fl_intake_lose(). Any thread. */
#ifndef FL_DAEMON_FRAMES_INTAKE_H
#define FL_DAEMON_FRAMES_INTAKE_H

#include "daemon/config/config.h"
#include "daemon/frames/item.h"
#include "daemon/frames/ledger.h"

struct fl_intake;

/* A message as it came, before it is understood. */
struct fl_arrival {
    struct fl_origin origin;
    const char *header;
    size_t header_length;
    size_t parts;
    size_t pixel_bytes;        /* of the second part */
    _Atomic int64_t *received; /* if the input keeps its own count of frames */
};

int fl_intake_create(struct fl_intake **out, const struct fl_config *config,
                     struct fl_ledger *ledger, struct fl_error *error);
void fl_intake_destroy(struct fl_intake *intake);

/* Returns a frame that is admitted, and is the caller's. Anything else is dealt with: an end is
 * queued, and a message that is bad or finds no room is counted. */
struct fl_item *fl_intake_judge(struct fl_intake *intake, const struct fl_arrival *arrival);
void fl_intake_put(struct fl_intake *intake, struct fl_item *frame);
void fl_intake_lose(struct fl_intake *intake, struct fl_item *frame, enum fl_loss loss,
                    const char *reason);

/* Counts a message that has no header to go by. */
void fl_intake_reject(struct fl_intake *intake, struct fl_origin origin, enum fl_loss loss,
                      const char *reason);

/* The pump's. Waits for the next item, and sets its task's `more_waiting`; of an end it gives the
 * series' tally. After fl_intake_close() nothing is awaited any more, and NULL follows the last. */
struct fl_item *fl_intake_next(struct fl_intake *intake, struct fl_series_tally *tally);
void fl_intake_close(struct fl_intake *intake);

bool fl_intake_has_items(struct fl_intake *intake);
/* Whether the first item in line waits for a frame that has not come. */
bool fl_intake_is_waiting(struct fl_intake *intake);

#endif

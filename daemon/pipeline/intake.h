/* The queue between the sources and the pump. It admits frames, has the tracker count them, and
 * puts them in order.
 *
 * A source asks fl_intake_admit() about each frame. If that admits it, the source gets its pixels
 * ready and ends with fl_intake_put(), or with fl_intake_lose(). Any thread. */
#ifndef FL_DAEMON_PIPELINE_INTAKE_H
#define FL_DAEMON_PIPELINE_INTAKE_H

#include "daemon/accounting/ledger.h"
#include "daemon/config/config.h"
#include "daemon/pipeline/planner.h"

/* How a message stands to the series of a sender that has one at a time. */
enum fl_series_role {
    FL_IN_OTHER_SERIES, /* also for any other sender, and for an end */
    FL_BEGINS_SERIES,
    FL_IN_LATEST_SERIES, /* the one that its input began last */
};

struct fl_intake;

int fl_intake_create(struct fl_intake **out, const struct fl_config *config,
                     struct fl_ledger *ledger, struct fl_planner *planner, struct fl_error *error);
void fl_intake_destroy(struct fl_intake *intake);

/* For each message that a dialect has read, first of all. If it begins a series, the one before
 * gets an end if it had none. May name the series. */
enum fl_series_role fl_intake_follow(struct fl_intake *intake, struct fl_header *header,
                                     struct fl_origin origin);

/* Returns a frame that is admitted, and is the caller's. One that finds no room is counted, and
 * `why` says so. So is one with a `fault` from fl_dialect_read(), which `why` has to explain. */
struct fl_message *fl_intake_admit(struct fl_intake *intake, const struct fl_header *header,
                                   struct fl_origin origin, int fault, struct fl_error *why);
void fl_intake_end(struct fl_intake *intake, const struct fl_header *header,
                   struct fl_origin origin);
/* Waits for the set of the frame's mode, if that has to be read. */
void fl_intake_put(struct fl_intake *intake, struct fl_message *frame);
void fl_intake_lose(struct fl_intake *intake, struct fl_message *frame, enum fl_loss loss,
                    const char *reason);

/* The parts of fl_intake_admit(), for a source that opens a frame in the ledger itself. The first
 * gives FL_LOSS_KINDS for no fault. */
enum fl_loss fl_loss_of_fault(int fault);
bool fl_intake_would_drop(struct fl_intake *intake, struct fl_error *why);

/* Counts a message that has no header to go by. */
void fl_intake_reject(struct fl_intake *intake, struct fl_origin origin, enum fl_loss loss,
                      const char *reason);

/* The pump's. Waits for the next message, and sets its task's `more_waiting`; of an end it sets the
 * series' `tally`. After fl_intake_close() nothing is awaited any more, and NULL follows the last.
 * Meanwhile it calls `prepare`, just before a steady detector's frame is due, and once after each
 * fl_intake_wake(). */
struct fl_message *fl_intake_next(struct fl_intake *intake, void (*prepare)(void *context),
                                  void *context);
/* The same without waiting: NULL if no message is ready. */
struct fl_message *fl_intake_take(struct fl_intake *intake);
/* For a frame from there that cannot be submitted, before the next is asked for. */
void fl_intake_lose_taken(struct fl_intake *intake, struct fl_message *frame, enum fl_loss loss,
                          const char *reason);
void fl_intake_wake(struct fl_intake *intake);
void fl_intake_close(struct fl_intake *intake);

bool fl_intake_has_messages(struct fl_intake *intake);
/* Whether the first message in line waits for a frame that has not come. */
bool fl_intake_is_waiting(struct fl_intake *intake);

#endif

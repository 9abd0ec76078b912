/* Where the inputs meet: judges what they bring, and lines it up for the pump.
 *
 * An input asks fl_intake_admit() about each frame. If that admits it, the input gets its pixels
 * ready and ends with fl_intake_put(), or with fl_intake_lose(). Any thread. */
#ifndef FL_DAEMON_PIPELINE_INTAKE_H
#define FL_DAEMON_PIPELINE_INTAKE_H

#include "daemon/accounting/ledger.h"
#include "daemon/config/config.h"
#include "daemon/pipeline/message.h"
#include "proto/dialects/dialect.h"

struct fl_intake;

int fl_intake_create(struct fl_intake **out, const struct fl_config *config,
                     struct fl_ledger *ledger, struct fl_error *error);
void fl_intake_destroy(struct fl_intake *intake);

/* For each message that a dialect has read, first of all. Returns whether it begins the next series
 * of a sender that has one at a time; the last gets an end if it had none. May name the series. */
bool fl_intake_begins(struct fl_intake *intake, struct fl_header *header, struct fl_origin origin);

/* Returns a frame that is admitted, and is the caller's. One that finds no room is counted, and
 * `why` says so. So is one with a `fault` from fl_dialect_read(), which `why` has to explain. */
struct fl_message *fl_intake_admit(struct fl_intake *intake, const struct fl_header *header,
                                   struct fl_origin origin, int fault, struct fl_error *why);
void fl_intake_end(struct fl_intake *intake, const struct fl_header *header,
                   struct fl_origin origin);
void fl_intake_put(struct fl_intake *intake, struct fl_message *frame);
void fl_intake_lose(struct fl_intake *intake, struct fl_message *frame, enum fl_loss loss,
                    const char *reason);

/* Counts a message that has no header to go by. */
void fl_intake_reject(struct fl_intake *intake, struct fl_origin origin, enum fl_loss loss,
                      const char *reason);

/* The pump's. Waits for the next message, and sets its task's `more_waiting`; of an end it sets the
 * series' `tally`. After fl_intake_close() nothing is awaited any more, and NULL follows the last.
 * Meanwhile it calls `prepare`, just before a steady detector's frame is due. */
struct fl_message *fl_intake_next(struct fl_intake *intake, void (*prepare)(void *context),
                                  void *context);
/* For a frame from there that cannot be submitted, before the next is asked for. */
void fl_intake_lose_taken(struct fl_intake *intake, struct fl_message *frame, enum fl_loss loss,
                          const char *reason);
void fl_intake_close(struct fl_intake *intake);

bool fl_intake_has_messages(struct fl_intake *intake);
/* Whether the first message in line waits for a frame that has not come. */
bool fl_intake_is_waiting(struct fl_intake *intake);

#endif

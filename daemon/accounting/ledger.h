/* The ledger: the counts of all frames by what became of them. It is kept under one lock, so that
 * it balances whenever it is read: received = processed + dropped + rejected + in_flight. Any
 * thread. */
#ifndef FL_DAEMON_ACCOUNTING_LEDGER_H
#define FL_DAEMON_ACCOUNTING_LEDGER_H

#include "base/thread.h"
#include "daemon/config/config.h"
#include "proto/wire/header.h"

/* Why a frame gave no result. It is dropped for want of room, and rejected for what it is. */
enum fl_loss {
    FL_DROPPED_OVERLOAD,
    FL_DROPPED_MEMORY,
    FL_DROPPED_SHUTDOWN,
    FL_REJECTED_HEADER,
    FL_REJECTED_PARTS,
    FL_REJECTED_LENGTH,
    FL_REJECTED_SIZE,
    FL_REJECTED_CALIBRATION,
    FL_REJECTED_DESCRIPTOR,
    FL_REJECTED_COMPRESSION,
    FL_LOSS_KINDS,
    FL_FIRST_REJECTION = FL_REJECTED_HEADER,
};

extern const char *const fl_loss_names[FL_LOSS_KINDS];

struct fl_series_tally {
    int64_t received, dropped, rejected, missing;
};

/* What the frame numbers show; as a change, `missing` may be negative. */
struct fl_order_tally {
    int64_t missing, late, repeated;
    int64_t found; /* of a change: late frames that go on with their `missed_as` */
};

/* clang-format off */
#define COUNTER(id, ...) id,
#define INPUT_COUNTER(...)
enum fl_counter {
#include "daemon/accounting/counters.def"
    FL_COUNTERS
};
#undef COUNTER
#undef INPUT_COUNTER

#define COUNTER(...)
#define INPUT_COUNTER(id, ...) id,
enum fl_input_count {
#include "daemon/accounting/counters.def" // NOLINT(readability-duplicate-include)
    FL_INPUT_COUNTS
};
#undef COUNTER
#undef INPUT_COUNTER
/* clang-format on */

enum {
    FL_MAX_ORIGINS = FL_MAX_ENDPOINTS + 1 /* the inputs and the ring */
};

struct fl_accounts {
    int64_t received, processed, in_flight;
    int64_t lost[FL_LOSS_KINDS];
    struct fl_order_tally order;
    int64_t uncalibrated, pixels, frames_clipped;
    int64_t counts[FL_COUNTERS];

    int64_t error_count;
    struct fl_error last_error;

    int64_t series_count;
    struct fl_optional_name last_series_name;
    struct fl_optional_integer last_series_frames;
    struct fl_series_tally last_series;
    int64_t of_input[FL_MAX_ORIGINS][FL_INPUT_COUNTS];

    size_t input_bytes, result_bytes;     /* of the largest frame processed */
    size_t offered_bytes, offered_pixels; /* of the largest that has come with a sound header */

    bool is_held, has_ended; /* the last result was held; an end has gone out since */
    int64_t live_ns;         /* when the last one went out that was not held */
};

enum {
    FL_NAMED_LOSSES = 32
};

/* The latest frames that were dropped or rejected, the oldest first. */
struct fl_lost_frames {
    int count;
    struct fl_lost_frame {
        struct fl_optional_name series;
        struct fl_optional_integer frame;
        bool is_dropped;
        struct fl_error reason;
    } each[FL_NAMED_LOSSES];
};

struct fl_ledger {
    struct fl_monitor monitor;
    struct fl_accounts accounts;
    struct fl_lost_frame latest_lost[FL_NAMED_LOSSES]; /* a circle */
    uint64_t latest_lost_count;
    struct fl_lost_frames lost_in_last_series;
    /* Missing, dropped and rejected, for those who take no lock. A frame that is found stays in it:
     * its `missed_as` tells each of them whether it is theirs to take back. */
    _Atomic uint64_t losses;

    /* Optional, and set before a thread starts: hears at once of each frame that is lost while the
     * daemon runs. */
    void (*on_loss)(void *context, const struct fl_header *header);
    void *context;
};

/* What a processed frame adds. */
struct fl_outcome {
    size_t pixels, input_bytes, result_bytes;
    int64_t clipped; /* counted together with `pixels`, since a warning compares the two */
    int64_t sent_ns;
    bool uncalibrated, held;
};

void fl_ledger_init(struct fl_ledger *ledger);
void fl_ledger_destroy(struct fl_ledger *ledger);
struct fl_accounts fl_ledger_read(struct fl_ledger *ledger);
/* The same, together with the frames that its last series has lost. */
struct fl_accounts fl_ledger_read_with_losses(struct fl_ledger *ledger,
                                              struct fl_lost_frames *lost);

int64_t fl_accounts_dropped(const struct fl_accounts *accounts);
int64_t fl_accounts_rejected(const struct fl_accounts *accounts);

/* Every frame is opened once, and then closed by one of the next two. Returns how many others
 * are in flight. `sound` is its header, or NULL if that has a fault. */
int64_t fl_ledger_open(struct fl_ledger *ledger, const struct fl_header *sound);
void fl_ledger_processed(struct fl_ledger *ledger, const struct fl_outcome *outcome);
/* For a result that is sent after its frames were closed. */
void fl_ledger_sent(struct fl_ledger *ledger, const struct fl_outcome *outcome);
void fl_ledger_lost(struct fl_ledger *ledger, enum fl_loss loss, const struct fl_header *header,
                    const char *reason);

void fl_ledger_order(struct fl_ledger *ledger, struct fl_order_tally change);
/* Takes no lock if `more` is 0, so it may be called for every frame. */
void fl_ledger_count(struct fl_ledger *ledger, enum fl_counter counter, int64_t more);
void fl_ledger_input(struct fl_ledger *ledger, int input, enum fl_input_count what, int64_t more);
/* Counts them in all, and for the input. */
void fl_ledger_incomplete(struct fl_ledger *ledger, int input, int64_t frames);
void fl_ledger_series(struct fl_ledger *ledger, const struct fl_header *end,
                      struct fl_series_tally tally);
/* An end of series has gone out, after its results. */
void fl_ledger_ended(struct fl_ledger *ledger);
/* For trouble that is no frame's. */
void fl_ledger_error(struct fl_ledger *ledger, const char *format, ...) FL_PRINTF(2);

/* Logs the final counts, since nobody can ask for them once the daemon has gone. */
void fl_ledger_sum_up(struct fl_ledger *ledger);

/* A fault of the GPU lasts as long as the process. Sums up, says what is lost, and exits at once,
 * without waiting for the GPU, for the service manager to start afresh. */
_Noreturn void fl_ledger_abandon(struct fl_ledger *ledger, const struct fl_error *fault);

#endif

#include "daemon/accounting/ledger.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/common.h"
#include "daemon/log.h"

const char *const fl_loss_names[] = {"overload",   "memory",     "shutdown", "header",
                                     "parts",      "length",     "size",     "calibration",
                                     "descriptor", "compression"};

void fl_ledger_init(struct fl_ledger *ledger)
{
    *ledger = (struct fl_ledger){0};
    fl_monitor_init(&ledger->monitor, false);
}

void fl_ledger_destroy(struct fl_ledger *ledger)
{
    fl_monitor_destroy(&ledger->monitor);
}

static struct fl_accounts *enter(struct fl_ledger *ledger)
{
    fl_monitor_enter(&ledger->monitor);
    return &ledger->accounts;
}

struct fl_accounts fl_ledger_read(struct fl_ledger *ledger)
{
    const struct fl_accounts accounts = *enter(ledger);
    fl_monitor_leave(&ledger->monitor);
    return accounts;
}

struct fl_accounts fl_ledger_read_with_losses(struct fl_ledger *ledger, struct fl_lost_frames *lost)
{
    const struct fl_accounts accounts = *enter(ledger);
    lost->count = ledger->lost_in_last_series.count;
    memcpy(lost->each, ledger->lost_in_last_series.each, lost->count * sizeof *lost->each);
    fl_monitor_leave(&ledger->monitor);
    return accounts;
}

static int64_t losses(const struct fl_accounts *accounts, int first, int last)
{
    int64_t sum = 0;
    for (int loss = first; loss < last; loss++)
        sum += accounts->lost[loss];
    return sum;
}

int64_t fl_accounts_dropped(const struct fl_accounts *accounts)
{
    return losses(accounts, 0, FL_FIRST_REJECTION);
}

int64_t fl_accounts_rejected(const struct fl_accounts *accounts)
{
    return losses(accounts, FL_FIRST_REJECTION, FL_LOSS_KINDS);
}

int64_t fl_ledger_open(struct fl_ledger *ledger, const struct fl_header *sound)
{
    struct fl_accounts *accounts = enter(ledger);
    if (sound) {
        accounts->offered_bytes = FL_MAX(accounts->offered_bytes, fl_header_pixel_bytes(sound));
        accounts->offered_pixels = FL_MAX(accounts->offered_pixels, fl_shape_pixels(sound->shape));
    }
    accounts->received++;
    const int64_t others = accounts->in_flight++;
    fl_monitor_leave(&ledger->monitor);
    return others;
}

static void add_outcome(struct fl_accounts *accounts, const struct fl_outcome *outcome)
{
    accounts->pixels += (int64_t)outcome->pixels;
    accounts->counts[FL_PIXELS_CLIPPED] += outcome->clipped;
    accounts->frames_clipped += outcome->clipped > 0;
    accounts->uncalibrated += outcome->uncalibrated;
    accounts->is_held = outcome->held;
    accounts->has_ended = false;
    accounts->live_ns = outcome->held ? accounts->live_ns : outcome->sent_ns;
    accounts->input_bytes = FL_MAX(accounts->input_bytes, outcome->input_bytes);
    accounts->result_bytes = FL_MAX(accounts->result_bytes, outcome->result_bytes);
}

void fl_ledger_processed(struct fl_ledger *ledger, const struct fl_outcome *outcome)
{
    struct fl_accounts *accounts = enter(ledger);
    accounts->in_flight--;
    accounts->processed++;
    add_outcome(accounts, outcome);
    fl_monitor_leave(&ledger->monitor);
}

void fl_ledger_sent(struct fl_ledger *ledger, const struct fl_outcome *outcome)
{
    add_outcome(enter(ledger), outcome);
    fl_monitor_leave(&ledger->monitor);
}

void fl_ledger_lost(struct fl_ledger *ledger, enum fl_loss loss, const struct fl_header *header,
                    const char *reason)
{
    ledger->losses++;
    if (ledger->on_loss && loss != FL_DROPPED_SHUTDOWN)
        ledger->on_loss(ledger->context, header);

    char which[32] = "a frame";
    if (header && header->frame.present)
        snprintf(which, sizeof which, "frame %" PRId64, header->frame.value);
    struct fl_error sentence;
    fl_error_set(&sentence, "%s was %s: %s", which,
                 loss < FL_FIRST_REJECTION ? "dropped" : "rejected", reason);

    struct fl_lost_frame frame = {.is_dropped = loss < FL_FIRST_REJECTION};
    if (header) {
        frame.series = header->series;
        frame.frame = header->frame;
    }
    fl_error_set(&frame.reason, "%s", reason);

    struct fl_accounts *accounts = enter(ledger);
    ledger->latest_lost[ledger->latest_lost_count++ % FL_NAMED_LOSSES] = frame;
    accounts->in_flight--;
    accounts->lost[loss]++;
    accounts->error_count++;
    accounts->last_error = sentence;
    fl_monitor_leave(&ledger->monitor);
}

void fl_ledger_order(struct fl_ledger *ledger, struct fl_order_tally change)
{
    struct fl_order_tally *order = &enter(ledger)->order;
    if (__builtin_add_overflow(order->missing, change.missing, &order->missing))
        order->missing = INT64_MAX;
    ledger->losses += (uint64_t)change.missing + change.found;
    order->late += change.late;
    order->repeated += change.repeated;
    fl_monitor_leave(&ledger->monitor);
}

void fl_ledger_count(struct fl_ledger *ledger, enum fl_counter counter, int64_t more)
{
    if (more == 0)
        return;
    enter(ledger)->counts[counter] += more;
    fl_monitor_leave(&ledger->monitor);
}

void fl_ledger_input(struct fl_ledger *ledger, int input, enum fl_input_count what, int64_t more)
{
    enter(ledger)->of_input[input][what] += more;
    fl_monitor_leave(&ledger->monitor);
}

void fl_ledger_incomplete(struct fl_ledger *ledger, int input, int64_t frames)
{
    struct fl_accounts *accounts = enter(ledger);
    accounts->counts[FL_FRAMES_INCOMPLETE] += frames;
    accounts->of_input[input][FL_INCOMPLETE] += frames;
    fl_monitor_leave(&ledger->monitor);
}

/* Earlier series may have had the same name, so no more are taken than this one has lost. */
static void gather_lost(struct fl_ledger *ledger, const struct fl_optional_name *series,
                        int64_t most)
{
    const struct fl_lost_frame *newest_first[FL_NAMED_LOSSES];
    const uint64_t total = ledger->latest_lost_count;
    int count = 0;
    for (uint64_t back = 1; back <= FL_MIN(total, FL_NAMED_LOSSES) && count < most; back++) {
        const struct fl_lost_frame *frame = &ledger->latest_lost[(total - back) % FL_NAMED_LOSSES];
        if (!frame->series.present || strcmp(frame->series.value, series->value) == 0)
            newest_first[count++] = frame;
    }
    ledger->lost_in_last_series.count = count;
    for (int i = 0; i < count; i++)
        ledger->lost_in_last_series.each[i] = *newest_first[count - 1 - i];
}

void fl_ledger_series(struct fl_ledger *ledger, const struct fl_header *end,
                      struct fl_series_tally tally)
{
    struct fl_accounts *accounts = enter(ledger);
    gather_lost(ledger, &end->series, tally.dropped + tally.rejected);
    accounts->series_count++;
    accounts->last_series_name = end->series;
    accounts->last_series_frames = end->frames;
    accounts->last_series = tally;
    fl_monitor_leave(&ledger->monitor);
}

void fl_ledger_ended(struct fl_ledger *ledger)
{
    enter(ledger)->has_ended = true;
    fl_monitor_leave(&ledger->monitor);
}

void fl_ledger_error(struct fl_ledger *ledger, const char *format, ...)
{
    char text[sizeof(struct fl_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    struct fl_accounts *accounts = enter(ledger);
    accounts->error_count++;
    fl_error_set(&accounts->last_error, "%s", text);
    fl_monitor_leave(&ledger->monitor);
}

static void log_sums(const struct fl_accounts *accounts)
{
    fl_log(FL_LOG_INFO,
           "frames: %" PRId64 " received, %" PRId64 " processed, %" PRId64 " dropped, %" PRId64
           " rejected, %" PRId64 " in flight; %" PRId64 " missing",
           accounts->received, accounts->processed, fl_accounts_dropped(accounts),
           fl_accounts_rejected(accounts), accounts->in_flight, accounts->order.missing);
}

void fl_ledger_sum_up(struct fl_ledger *ledger)
{
    const struct fl_accounts accounts = fl_ledger_read(ledger);
    log_sums(&accounts);
}

void fl_ledger_abandon(struct fl_ledger *ledger, const struct fl_error *fault)
{
    const struct fl_accounts *accounts = enter(ledger);
    log_sums(accounts);
    fl_log(FL_LOG_ERROR,
           "%s. Exiting: %" PRId64 " frames in flight are lost, after %" PRId64 " processed",
           fault->text, accounts->in_flight, accounts->processed);
    fl_log_flush();
    _exit(1);
}

#include "daemon/monitor/warnings.h"

#include <inttypes.h>

#include "daemon/access/auth.h"
#include "daemon/accounting/coverage.h"
#include "daemon/budget.h"
#include "daemon/log.h"

enum {
    /* Clipping is worth a word when it has gone on for this many frames, in one pixel of this many.
     */
    CLIPPING_FRAMES = 10,
    CLIPPING_ONE_IN = 1000,
};
#define REPORT_NS FL_NS_PER_S
#define ADVICE_NS (60 * FL_NS_PER_S)

static void report_clipping(struct fl_warnings *warnings, const struct fl_accounts *accounts,
                            int64_t now_ns)
{
    const struct fl_accounts *before = &warnings->before_clipping;
    const int64_t frames = accounts->processed - before->processed;
    if (frames < CLIPPING_FRAMES)
        return;

    const int64_t clipped = accounts->counts[FL_PIXELS_CLIPPED] - before->counts[FL_PIXELS_CLIPPED],
                  pixels = accounts->pixels - before->pixels;
    const bool persists = 2 * (accounts->frames_clipped - before->frames_clipped) > frames &&
                          clipped * CLIPPING_ONE_IN >= pixels;
    if (persists &&
        (!warnings->clipping_told_ns || now_ns - warnings->clipping_told_ns > ADVICE_NS)) {
        warnings->clipping_told_ns = now_ns;
        fl_log(FL_LOG_WARNING,
               "%.3g %% of the pixels of the last %" PRId64
               " frames did not fit their integer type, and were clipped",
               100.0 * (double)clipped / (double)pixels, frames);
    }
    warnings->before_clipping = *accounts;
}

static void report_counts(struct fl_warnings *warnings, bool now)
{
    const struct fl_frame_path *path = warnings->path;
    const struct fl_accounts accounts = fl_ledger_read(path->ledger);
    const int64_t now_ns = fl_now_ns();
    report_clipping(warnings, &accounts, now_ns);
    for (int i = 0; i < path->auth->policy_count; i++)
        fl_policy_report(&path->auth->policies[i], now);
    if (!now && now_ns - warnings->told_ns < REPORT_NS)
        return;

    const int64_t errors = accounts.error_count - warnings->told.error_count;
    const int64_t missing = accounts.order.missing - warnings->told.order.missing;
    const int64_t late = accounts.order.late - warnings->told.order.late;
    const int64_t overdue =
        accounts.counts[FL_DEADLINES_MISSED] - warnings->told.counts[FL_DEADLINES_MISSED];
    const int64_t non_finite =
        accounts.counts[FL_PIXELS_NON_FINITE] - warnings->told.counts[FL_PIXELS_NON_FINITE];
    if (errors == 1)
        fl_log(FL_LOG_WARNING, "%s", accounts.last_error.text);
    else if (errors > 1)
        fl_log(FL_LOG_WARNING, "%s (and %" PRId64 " more errors since the last report)",
               accounts.last_error.text, errors - 1);
    if (missing > 0)
        fl_log(FL_LOG_WARNING, "%" PRId64 " frames are missing: they never reached the daemon",
               missing);
    if (late)
        fl_log(FL_LOG_WARNING,
               "%" PRId64
               " frames came late, and left out of order; raise --reorder or --reorder-ms",
               late);
    if (overdue)
        fl_log(FL_LOG_WARNING, "%" PRId64 " frames missed the deadline of %g ms", overdue,
               *path->deadline_ms);
    if (non_finite)
        fl_log(FL_LOG_WARNING, "%" PRId64 " input pixels were NaN or infinite, and were read as 0",
               non_finite);

    if (errors || missing > 0 || late || overdue || non_finite)
        warnings->told_ns = now_ns;
    warnings->told = accounts;
}

static void report_health(struct fl_warnings *warnings)
{
    struct fl_error why;
    const bool stuck = fl_health_check(warnings->health, &why) < 0;
    if (stuck && !warnings->stuck)
        fl_log(FL_LOG_WARNING, "%s", why.text);
    else if (!stuck && warnings->stuck)
        fl_log(FL_LOG_INFO, "frames are leaving again");
    warnings->stuck = stuck;
}

static void report_undersampling(struct fl_warnings *warnings)
{
    int64_t *told_ns = &warnings->undersampling_told_ns;
    struct fl_error why;
    if ((*told_ns && fl_now_ns() - *told_ns < ADVICE_NS) ||
        fl_coverage_check(warnings->path->coverage, &why) == 0)
        return;
    fl_log(FL_LOG_WARNING, "%s", why.text);
    *told_ns = fl_now_ns();
}

static void restate_budget(struct fl_warnings *warnings)
{
    const size_t bytes = fl_budget_frame_bytes(warnings->path->budget);
    if (bytes <= warnings->budgeted_frame_bytes)
        return;
    warnings->budgeted_frame_bytes = bytes;
    fl_budget_log(warnings->path->budget);
}

void fl_warnings_init(struct fl_warnings *warnings, struct fl_health *health)
{
    *warnings = (struct fl_warnings){
        health->path, health, .budgeted_frame_bytes = fl_budget_frame_bytes(health->path->budget)};
}

void fl_warnings_update(struct fl_warnings *warnings)
{
    report_counts(warnings, false);
    report_health(warnings);
    restate_budget(warnings);
    report_undersampling(warnings);
}

void fl_warnings_flush(struct fl_warnings *warnings)
{
    report_counts(warnings, true);
}

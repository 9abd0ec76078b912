#include "daemon/monitor/systemd.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "daemon/accounting/ledger.h"
#include "streams/device.h"

enum {
    STATUS_MS = 1000,
    /* A check that finds no progress is no hang yet, so there are many within the time allowed. */
    CHECKS_PER_WATCHDOG = 8,
    DISK_TIMEOUT_S = 600,
};

static void describe(struct fl_systemd *systemd, struct fl_text *text)
{
    struct fl_error why;
    if (systemd->stopping)
        fl_text_add(text, "draining; ");
    if (systemd->reload_failed)
        fl_text_add(text, "the last reload failed; ");
    if (fl_health_check(systemd->health, &why) < 0) {
        fl_text_add(text, "%s", why.text);
        return;
    }
    const struct fl_accounts accounts = fl_ledger_read(systemd->health->path->ledger);
    fl_text_add(text,
                "%" PRId64 " frames processed, %" PRId64 " dropped, %" PRId64 " rejected, %" PRId64
                " missing; on %s",
                accounts.processed, fl_accounts_dropped(&accounts), fl_accounts_rejected(&accounts),
                accounts.order.missing, systemd->health->path->device->description);
}

/* `state` is empty, or whole lines. */
static void tell(struct fl_systemd *systemd, const char *state)
{
    char *told = systemd->status;
    char raw[sizeof systemd->status], line[sizeof raw];
    struct fl_text text = fl_text_over(raw, sizeof raw);
    describe(systemd, &text);
    /* A line break in an endpoint's name would start another assignment. */
    fl_text_printable(line, sizeof line, raw);
    if (*state || strcmp(line, told) != 0)
        sd_notifyf(false, "%sSTATUS=%s", state, line);
    snprintf(told, sizeof line, "%s", line);
}

static void renew_status(uv_timer_t *timer)
{
    tell(timer->data, "");
}

static void feed_watchdog(uv_timer_t *timer)
{
    struct fl_systemd *systemd = timer->data;
    if (fl_health_is_alive(systemd->health, &systemd->progress))
        sd_notify(false, "WATCHDOG=1");
}

void fl_systemd_start(struct fl_systemd *systemd, uv_loop_t *loop)
{
    if (!getenv("NOTIFY_SOCKET"))
        return;
    tell(systemd, "READY=1\n");
    systemd->status_timer.data = systemd->watchdog_timer.data = systemd;
    uv_timer_init(loop, &systemd->status_timer);
    uv_timer_start(&systemd->status_timer, renew_status, STATUS_MS, STATUS_MS);

    uint64_t allowed_us;
    if (sd_watchdog_enabled(false, &allowed_us) <= 0)
        return;
    const uint64_t period_ms = allowed_us / 1000 / CHECKS_PER_WATCHDOG + 1;
    uv_timer_init(loop, &systemd->watchdog_timer);
    uv_timer_start(&systemd->watchdog_timer, feed_watchdog, period_ms, period_ms);
}

void fl_systemd_reloading(struct fl_systemd *systemd)
{
    /* By the time, Type=notify-reload knows that this answers its signal. */
    char state[64];
    snprintf(state, sizeof state, "RELOADING=1\nMONOTONIC_USEC=%" PRId64 "\n", fl_now_ns() / 1000);
    tell(systemd, state);
}

void fl_systemd_reloaded(struct fl_systemd *systemd)
{
    if (!systemd->stopping)
        tell(systemd, "READY=1\n");
}

void fl_systemd_stopping(struct fl_systemd *systemd)
{
    systemd->stopping = true;
    tell(systemd, "STOPPING=1\n");
}

void fl_systemd_await_disk(void)
{
    sd_notifyf(false, "EXTEND_TIMEOUT_USEC=%" PRId64 "\nSTATUS=writing the rest of a recording",
               DISK_TIMEOUT_S * FL_NS_PER_S / 1000);
}

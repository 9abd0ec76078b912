#include "daemon/control/service.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "daemon/control/control.h"

enum {
    STATUS_MS = 1000,
    /* A look that finds no progress is no hang yet, so there are many within the time allowed. */
    LOOKS_PER_WATCHDOG = 8,
    DISK_PATIENCE_S = 600,
};

static void describe(struct fl_control *control, struct fl_text *text)
{
    struct fl_error why;
    if (control->terminating)
        fl_text_add(text, "draining; ");
    if (control->reload.failed)
        fl_text_add(text, "the last reload failed; ");
    if (fl_health_check(control, &why) < 0) {
        fl_text_add(text, "%s", why.text);
        return;
    }
    const struct fl_accounts accounts = fl_ledger_read(&control->daemon->ledger);
    fl_text_add(text,
                "%" PRId64 " frames processed, %" PRId64 " dropped, %" PRId64 " rejected, %" PRId64
                " missing; on %s",
                accounts.processed, fl_accounts_dropped(&accounts), fl_accounts_rejected(&accounts),
                accounts.order.missing, control->daemon->device->description);
}

/* `state` is empty, or whole lines. */
static void tell(struct fl_control *control, const char *state)
{
    char *told = control->service.status;
    char raw[sizeof control->service.status], line[sizeof raw];
    struct fl_text text = fl_text_over(raw, sizeof raw);
    describe(control, &text);
    /* A line break in an endpoint's name would start another assignment. */
    fl_text_printable(line, sizeof line, raw);
    if (*state || strcmp(line, told) != 0)
        sd_notifyf(false, "%sSTATUS=%s", state, line);
    snprintf(told, sizeof line, "%s", line);
}

static void renew_status(uv_timer_t *timer)
{
    tell(timer->loop->data, "");
}

static void feed_watchdog(uv_timer_t *timer)
{
    struct fl_control *control = timer->loop->data;
    if (fl_health_has_pulse(control, &control->service.pulse))
        sd_notify(false, "WATCHDOG=1");
}

void fl_service_start(struct fl_control *control)
{
    struct fl_service *service = &control->service;
    if (!getenv("NOTIFY_SOCKET"))
        return;
    tell(control, "READY=1\n");
    uv_timer_init(&control->loop, &service->status_timer);
    uv_timer_start(&service->status_timer, renew_status, STATUS_MS, STATUS_MS);

    uint64_t allowed_us;
    if (sd_watchdog_enabled(false, &allowed_us) <= 0)
        return;
    const uint64_t period_ms = allowed_us / 1000 / LOOKS_PER_WATCHDOG + 1;
    uv_timer_init(&control->loop, &service->watchdog_timer);
    uv_timer_start(&service->watchdog_timer, feed_watchdog, period_ms, period_ms);
}

void fl_service_reloading(struct fl_control *control)
{
    /* By the time, Type=notify-reload knows that this answers its signal. */
    char state[64];
    snprintf(state, sizeof state, "RELOADING=1\nMONOTONIC_USEC=%" PRId64 "\n", fl_now_ns() / 1000);
    tell(control, state);
}

void fl_service_reloaded(struct fl_control *control)
{
    if (!control->terminating)
        tell(control, "READY=1\n");
}

void fl_service_stopping(struct fl_control *control)
{
    tell(control, "STOPPING=1\n");
}

void fl_service_await_disk(void)
{
    sd_notifyf(false, "EXTEND_TIMEOUT_USEC=%" PRId64 "\nSTATUS=writing the rest of a recording",
               DISK_PATIENCE_S * FL_NS_PER_S / 1000);
}

#include "daemon/pipeline/relay.h"

#include "daemon/daemon.h"

enum {
    MAX_QUEUED = 2 * FL_MAX_SLOTS
};

void fl_relay_put(struct fl_relay *relay, struct fl_item *item)
{
    item->next = NULL;
    fl_monitor_enter(&relay->monitor);
    while (relay->count == MAX_QUEUED)
        fl_monitor_wait(&relay->monitor, FL_FOREVER);
    *relay->tail = item;
    relay->tail = &item->next;
    relay->count++;
    fl_monitor_leave_changed(&relay->monitor);
}

bool fl_relay_is_idle(struct fl_relay *relay)
{
    if (!relay->work)
        return true;
    fl_monitor_enter(&relay->monitor);
    const bool idle = relay->count == 0;
    fl_monitor_leave(&relay->monitor);
    return idle;
}

static void *run(void *context)
{
    struct fl_relay *relay = context;
    fl_monitor_enter(&relay->monitor);
    while (relay->first || !relay->closed) {
        if (!relay->first)
            fl_monitor_await(&relay->monitor, &relay->arrivals, fl_now_ns() + FL_TICK_NS);
        struct fl_item *item = relay->first;
        const bool has_item = item != NULL;
        if (has_item)
            relay->first = item->next;
        if (!relay->first)
            relay->tail = &relay->first;
        fl_monitor_leave(&relay->monitor);

        if (has_item && item->header.kind == FL_MESSAGE_FRAME)
            fl_arrivals_add(&relay->arrivals, item->received_ns);
        relay->work(relay->context, item);

        fl_monitor_enter(&relay->monitor);
        if (has_item && relay->count-- == MAX_QUEUED) {
            fl_monitor_leave_changed(&relay->monitor);
            fl_monitor_enter(&relay->monitor);
        }
    }
    fl_monitor_leave(&relay->monitor);
    return NULL;
}

int fl_relay_start(struct fl_relay *relay, const char *name, fl_relay_work *work, void *context,
                   bool spin, struct fl_error *error)
{
    *relay = (struct fl_relay){work, context, .tail = &relay->first};
    fl_monitor_init(&relay->monitor, spin);
    return fl_thread_start(&relay->thread, name, run, relay, error);
}

void fl_relay_stop(struct fl_relay *relay)
{
    if (!relay->work)
        return;
    fl_monitor_enter(&relay->monitor);
    relay->closed = true;
    fl_monitor_leave_changed(&relay->monitor);
    fl_thread_join(&relay->thread);
    fl_monitor_destroy(&relay->monitor);
}

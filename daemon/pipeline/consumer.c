#include "daemon/pipeline/consumer.h"

#include "daemon/shutdown.h"

enum {
    MAX_QUEUED = 2 * FL_MAX_SLOTS
};

void fl_consumer_put(struct fl_consumer *consumer, struct fl_message *message)
{
    message->next = NULL;
    fl_monitor_enter(&consumer->monitor);
    while (consumer->count == MAX_QUEUED)
        fl_monitor_wait(&consumer->monitor, FL_FOREVER);
    *consumer->tail = message;
    consumer->tail = &message->next;
    consumer->count++;
    fl_monitor_leave_changed(&consumer->monitor);
}

bool fl_consumer_is_idle(struct fl_consumer *consumer)
{
    if (!consumer->work)
        return true;
    fl_monitor_enter(&consumer->monitor);
    const bool idle = consumer->count == 0;
    fl_monitor_leave(&consumer->monitor);
    return idle;
}

static void *run(void *context)
{
    struct fl_consumer *consumer = context;
    fl_monitor_enter(&consumer->monitor);
    while (consumer->first || !consumer->closed) {
        if (!consumer->first && fl_arrivals_may_prepare(&consumer->arrivals, fl_now_ns())) {
            fl_monitor_leave(&consumer->monitor);
            fl_header_warm_up();
            fl_monitor_enter(&consumer->monitor);
            continue;
        }
        if (!consumer->first)
            fl_monitor_await(&consumer->monitor, &consumer->arrivals, fl_now_ns() + FL_TICK_NS);
        struct fl_message *message = consumer->first;
        const bool has_message = message != NULL;
        if (has_message)
            consumer->first = message->next;
        if (!consumer->first)
            consumer->tail = &consumer->first;
        fl_monitor_leave(&consumer->monitor);

        if (has_message && message->header.kind == FL_MESSAGE_FRAME)
            fl_arrivals_add(&consumer->arrivals, message->received_ns);
        consumer->work(consumer->context, message);

        fl_monitor_enter(&consumer->monitor);
        if (has_message && consumer->count-- == MAX_QUEUED) {
            fl_monitor_leave_changed(&consumer->monitor);
            fl_monitor_enter(&consumer->monitor);
        }
    }
    fl_monitor_leave(&consumer->monitor);
    return NULL;
}

int fl_consumer_start(struct fl_consumer *consumer, const char *name, fl_consume *work,
                      void *context, bool spin, struct fl_error *error)
{
    *consumer = (struct fl_consumer){work, context, .tail = &consumer->first};
    fl_monitor_init(&consumer->monitor, spin);
    return fl_thread_start(&consumer->thread, name, run, consumer, error);
}

void fl_consumer_stop(struct fl_consumer *consumer)
{
    if (!consumer->work)
        return;
    fl_monitor_enter(&consumer->monitor);
    consumer->closed = true;
    fl_monitor_leave_changed(&consumer->monitor);
    fl_thread_join(&consumer->thread);
    fl_monitor_destroy(&consumer->monitor);
}

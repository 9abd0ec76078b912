/* A thread that is handed items and deals with them in order. */
#ifndef FL_DAEMON_PIPELINE_RELAY_H
#define FL_DAEMON_PIPELINE_RELAY_H

#include "base/thread.h"
#include "daemon/pipeline/item.h"

/* Takes the item, which is NULL when none has come for a tick. */
typedef void fl_relay_work(void *context, struct fl_item *item);

struct fl_relay {
    fl_relay_work *work; /* NULL until it is started */
    void *context;
    struct fl_thread thread;
    struct fl_arrivals arrivals; /* the thread's */

    struct fl_monitor monitor;
    struct fl_item *first, **tail;
    int count; /* with the one in hand */
    bool closed;
};

/* After a failure, too, it is to be stopped. */
int fl_relay_start(struct fl_relay *relay, const char *name, fl_relay_work *work, void *context,
                   bool spin, struct fl_error *error);
/* Deals with what it has first. A zeroed relay needs no stopping, and is idle. */
void fl_relay_stop(struct fl_relay *relay);

/* Waits while it has too many. */
void fl_relay_put(struct fl_relay *relay, struct fl_item *item);
bool fl_relay_is_idle(struct fl_relay *relay);

#endif

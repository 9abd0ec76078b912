/* A thread that is handed messages and deals with them in order. */
#ifndef FL_DAEMON_PIPELINE_CONSUMER_H
#define FL_DAEMON_PIPELINE_CONSUMER_H

#include "base/thread.h"
#include "daemon/pipeline/message.h"

/* Takes the message, which is NULL when none has come for a tick. */
typedef void fl_consume(void *context, struct fl_message *message);

struct fl_consumer {
    fl_consume *work; /* NULL until it is started */
    void *context;
    struct fl_thread thread;
    struct fl_arrivals arrivals; /* the thread's */

    struct fl_monitor monitor;
    struct fl_message *first, **tail;
    int count; /* with the one in hand */
    bool closed;
};

/* After a failure, too, it is to be stopped. */
int fl_consumer_start(struct fl_consumer *consumer, const char *name, fl_consume *work,
                      void *context, bool spin, struct fl_error *error);
/* Deals with what it has first. A zeroed consumer needs no stopping, and is idle. */
void fl_consumer_stop(struct fl_consumer *consumer);

/* Waits while it has too many. */
void fl_consumer_put(struct fl_consumer *consumer, struct fl_message *message);
bool fl_consumer_is_idle(struct fl_consumer *consumer);

#endif

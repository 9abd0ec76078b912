/* Waiting, without blocking the loop, until the frames received so far have left. */
#ifndef FL_DAEMON_CONTROL_DRAIN_H
#define FL_DAEMON_CONTROL_DRAIN_H

#include <stdbool.h>
#include <uv.h>

#include "base/text.h"

struct fl_control;

struct fl_drains {
    uv_timer_t timer;
    struct fl_drain *first;
};

/* `obstacle` is NULL, or says what is left and what holds it, to follow "with". */
typedef void fl_drained(void *context, const char *obstacle);

void fl_drains_init(struct fl_control *control);
/* With `for_good`, no more frames are taken once the inputs' queues have been read. */
int fl_drain_start(struct fl_control *control, int64_t timeout_ns, bool for_good, fl_drained *done,
                   void *context);
/* Waits only until the outputs have been handed the results, and not until they are rid of them. */
int fl_drain_frames(struct fl_control *control, int64_t timeout_ns, fl_drained *done,
                    void *context);
void fl_drains_cancel(struct fl_control *control);

/* Adds such an obstacle, as things stand. */
void fl_drain_name_obstacle(struct fl_control *control, struct fl_text *text);

#endif

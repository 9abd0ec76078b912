#include "base/crew.h"

#include <errno.h>
#include <stdlib.h>

struct fl_crew_helper {
    struct fl_crew *crew;
    struct fl_thread thread;
};

void fl_crew_init(struct fl_crew *crew, const char *name, int size, bool spin)
{
    *crew = (struct fl_crew){.name = name, .size = size};
    fl_monitor_init(&crew->monitor, spin);
}

void fl_crew_destroy(struct fl_crew *crew)
{
    if (crew->size == 0)
        return;
    fl_monitor_enter(&crew->monitor);
    crew->stopping = true;
    fl_monitor_leave_changed(&crew->monitor);
    for (int member = 1; crew->helpers && member < crew->size; member++)
        fl_thread_join(&crew->helpers[member].thread);
    free(crew->helpers);
    fl_monitor_destroy(&crew->monitor);
}

/* Called and left inside the monitor. */
static void take_shares(struct fl_crew *crew, int member)
{
    while (crew->taken < crew->shares) {
        const int share = crew->taken++;
        fl_monitor_leave(&crew->monitor);
        crew->work(crew->context, share, member);
        fl_monitor_enter(&crew->monitor);
        crew->done++;
    }
}

static void *help(void *context)
{
    const struct fl_crew_helper *helper = context;
    struct fl_crew *crew = helper->crew;

    fl_monitor_enter(&crew->monitor);
    while (!crew->stopping) {
        if (crew->taken == crew->shares) {
            fl_monitor_wait(&crew->monitor, FL_FOREVER);
            continue;
        }
        take_shares(crew, (int)(helper - crew->helpers));
        if (crew->done == crew->shares) {
            fl_monitor_leave_changed(&crew->monitor);
            fl_monitor_enter(&crew->monitor);
        }
    }
    fl_monitor_leave(&crew->monitor);
    return NULL;
}

int fl_crew_start(struct fl_crew *crew, struct fl_error *error)
{
    if (crew->helpers)
        return 0;
    crew->helpers = calloc(crew->size, sizeof *crew->helpers);
    if (!crew->helpers)
        return fl_fail(error, -ENOMEM, "no memory for the threads %s", crew->name);

    int rc = 0;
    for (int member = 1; rc == 0 && member < crew->size; member++) {
        struct fl_crew_helper *helper = &crew->helpers[member];
        helper->crew = crew;
        rc = fl_thread_start(&helper->thread, crew->name, help, helper, error);
    }
    return rc;
}

void fl_crew_run(struct fl_crew *crew, int shares, fl_crew_work *work, void *context)
{
    if (shares == 1) {
        work(context, 0, 0);
        return;
    }
    (void)fl_crew_start(crew, NULL);

    fl_monitor_enter(&crew->monitor);
    crew->work = work;
    crew->context = context;
    crew->shares = shares;
    crew->taken = crew->done = 0;
    fl_monitor_leave_changed(&crew->monitor);

    fl_monitor_enter(&crew->monitor);
    take_shares(crew, 0);
    while (crew->done < shares)
        fl_monitor_wait(&crew->monitor, FL_FOREVER);
    fl_monitor_leave(&crew->monitor);
}

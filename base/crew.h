/* Threads that share one piece of work with the thread that owns them. */
#ifndef FL_BASE_CREW_H
#define FL_BASE_CREW_H

#include "base/thread.h"

/* `member` tells which thread runs the share: 0 is the owner, and all are below the crew's size. */
typedef void fl_crew_work(void *context, int share, int member);

struct fl_crew {
    const char *name; /* of the threads */
    int size;         /* with the owner */
    struct fl_crew_helper *helpers;

    struct fl_monitor monitor;
    fl_crew_work *work;
    void *context;
    int shares, taken, done;
    bool stopping;
};

/* Starts no thread yet. */
void fl_crew_init(struct fl_crew *crew, const char *name, int size, bool spin);
/* Does nothing for one that is still zeroed. */
void fl_crew_destroy(struct fl_crew *crew);

/* Starts the threads now, for an owner who wants to know that they are there. */
int fl_crew_start(struct fl_crew *crew, struct fl_error *error);
/* Returns when all shares are done. Starts the threads when they are first needed; the work of one
 * that cannot start falls to the others. */
void fl_crew_run(struct fl_crew *crew, int shares, fl_crew_work *work, void *context);

#endif

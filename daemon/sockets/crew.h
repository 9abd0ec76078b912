/* Threads that share one frame's compression with the thread that owns them. They start when they
 * are first needed, so plain streams have none. */
#ifndef FL_DAEMON_SOCKETS_CREW_H
#define FL_DAEMON_SOCKETS_CREW_H

#include "base/thread.h"
#include "proto/wire/endpoint.h"

enum {
    FL_MAX_SHARES = 4 * FL_MAX_CODEC_THREADS
};

typedef void fl_crew_work(void *context, int share);

struct fl_crew {
    int size; /* with the owner */
    bool started;
    struct fl_thread helpers[FL_MAX_CODEC_THREADS - 1];

    struct fl_monitor monitor;
    fl_crew_work *work;
    void *context;
    int shares, taken, done;
    bool stopping;
};

/* A size of 0 goes by the number of cores. */
void fl_crew_init(struct fl_crew *crew, int size);
/* Does nothing for one that is still zeroed. */
void fl_crew_destroy(struct fl_crew *crew);

/* A multiple of FL_SLICE_STEP_BYTES that cuts `bytes` into at most FL_MAX_SHARES. */
size_t fl_crew_share_bytes(const struct fl_crew *crew, size_t bytes);
/* Returns when all shares are done. */
void fl_crew_run(struct fl_crew *crew, int shares, fl_crew_work *work, void *context);

#endif

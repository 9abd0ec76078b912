/* A second descriptor for each connection that an input accepts.
 *
 * libzmq reports a connection that it has dropped just like one that the peer has closed. The
 * second descriptor keeps the connection open until it has been seen which it was. Any thread. */
#ifndef FL_DAEMON_ACCESS_DUPLICATES_H
#define FL_DAEMON_ACCESS_DUPLICATES_H

#include <pthread.h>
#include <stdbool.h>

#include "daemon/access/connections.h"

enum fl_disconnect_cause {
    FL_PEER_LEFT,
    FL_PEER_LEFT_UNREAD, /* and libzmq has discarded the last that it sent */
    FL_PEER_CUT_OFF,     /* by libzmq */
    FL_DISCONNECT_CAUSES,
};

struct fl_duplicates {
    pthread_mutex_t lock;
    int count;
    struct {
        int original, duplicate;
    } each[2 * FL_MAX_PEERS]; /* oldest first; some of the originals have been closed since */
};

void fl_duplicates_init(struct fl_duplicates *duplicates);
void fl_duplicates_destroy(struct fl_duplicates *duplicates);

/* Before libzmq has the descriptor. Returns false if there is no room for another. */
bool fl_duplicates_add(struct fl_duplicates *duplicates, int fd);
/* Once libzmq has reported the connection's end. */
enum fl_disconnect_cause fl_duplicates_close(struct fl_duplicates *duplicates, int fd);

#endif

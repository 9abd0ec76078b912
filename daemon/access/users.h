/* The users of this host who may use the control socket, as its permissions are at the moment. Only
 * they are admitted where a socket has no permissions of its own. Any thread. */
#ifndef FL_DAEMON_ACCESS_USERS_H
#define FL_DAEMON_ACCESS_USERS_H

#include <pthread.h>

#include "base/error.h"
#include "daemon/access/owner.h"

struct fl_users {
    const char *control; /* its address */
    mode_t mode;         /* that the umask leaves to a socket's file */

    /* Recent answers of the user database, which may be on another host. */
    pthread_mutex_t lock;
    struct fl_membership {
        uid_t user;
        gid_t group;
        bool holds;
        int64_t until_ns;
    } memberships[64];
};

/* Before any thread makes a file. `control` must last, and be final before the first question. */
void fl_users_init(struct fl_users *users, const char *control);
void fl_users_destroy(struct fl_users *users);

/* Returns 0, or -EACCES with a clause about the peer: "its user ...". */
int fl_users_check(struct fl_users *users, uid_t user, struct fl_error *why);

#endif

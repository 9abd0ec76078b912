#include "daemon/access/accept.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/common.h"
#include "daemon/config/config.h"

/** reference: access Limits on connections
 *
 * | Limit | What happens beyond it |
 * |---|---|
 * | 256 connections to an input, an output or regulation | The new connection is closed. The peer's ZeroMQ keeps its queue and tries again. |
 * | 256 connections to control | A connection of the program that has the most is closed, so that a new client gets in. Over TCP, it is a connection from the address that has the most. |
 * | 10 s for the handshake | The connection is closed. |
 * | The limit on open files minus 64, or minus an eighth if the limit is below 512 | New peers are refused, including those of the live page and the ring. The remaining files are reserved for control and for the daemon's own use. |
 *
 * A connection to an input takes two open files. The daemon raises its soft limit on open files to
 * the hard limit. If that is too low for its sockets, it does not start, and says what limit it
 * needs.
 */

enum {
    /* The last descriptors are for control and for the daemon's files: an eighth, up to this. */
    MOST_RESERVED = 64,
    /* An I/O thread, a monitor and a listener; and the loop, the page, the ring and a few peers. */
    DESCRIPTORS_PER_SOCKET = 6,
    OTHER_DESCRIPTORS = 32,
    STARVED_PAUSE_US = 10000,
};

static struct {
    pthread_mutex_t lock;
    int spare; /* closed to accept one more connection, if only to refuse it */
    struct fl_policy *other;
    int count;
    struct {
        int fd;
        struct fl_policy *policy;
    } listeners[FL_MAX_SOCKETS];
} process = {PTHREAD_MUTEX_INITIALIZER, -1};

static int descriptor_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int)FL_MIN(limit.rlim_cur, (rlim_t)INT32_MAX);
}

/* A new descriptor is the lowest that is free, so its number tells how many are left at most. */
static enum fl_room room_after(int fd)
{
    const int limit = descriptor_limit(), reserved = FL_MIN(limit / 8, MOST_RESERVED);
    return fd < limit - reserved       ? FL_ROOM_ENOUGH
           : fd < limit - reserved / 2 ? FL_ROOM_RESERVED
                                       : FL_ROOM_NONE;
}

int fl_accept_start(int sockets, struct fl_policy *other, struct fl_error *error)
{
    process.other = other;
    process.spare = eventfd(0, EFD_CLOEXEC);
    const int in_use = process.spare < 0 ? descriptor_limit() : process.spare;
    const int needed = in_use + sockets * DESCRIPTORS_PER_SOCKET + OTHER_DESCRIPTORS;
    if (room_after(needed) != FL_ROOM_ENOUGH)
        return fl_fail(error, -EMFILE,
                       "the limit on open files is %d, expected at least %d; raise it with "
                       "'ulimit -n' or LimitNOFILE=",
                       descriptor_limit(), needed + MOST_RESERVED + 1);
    return 0;
}

void fl_accept_stop(void)
{
    pthread_mutex_lock(&process.lock);
    if (process.spare >= 0)
        close(process.spare);
    process.spare = -1;
    process.other = NULL;
    process.count = 0;
    pthread_mutex_unlock(&process.lock);
}

void fl_accept_pause(void)
{
    pthread_mutex_lock(&process.lock);
}

void fl_accept_resume(int listener, struct fl_policy *policy)
{
    if (listener >= 0) {
        policy->is_on_loopback = fl_tcp_is_loopback(listener);
        process.listeners[process.count].fd = listener;
        process.listeners[process.count++].policy = policy;
    }
    pthread_mutex_unlock(&process.lock);
}

/* Returns NULL before the start. Takes a spare descriptor too, before a peer can have the last. */
static struct fl_policy *policy_of(int listener)
{
    pthread_mutex_lock(&process.lock);
    struct fl_policy *policy = process.other;
    for (int i = 0; i < process.count; i++)
        if (process.listeners[i].fd == listener)
            policy = process.listeners[i].policy;
    if (policy && process.spare < 0)
        process.spare = eventfd(0, EFD_CLOEXEC);
    pthread_mutex_unlock(&process.lock);
    return policy;
}

static void close_spare(void)
{
    pthread_mutex_lock(&process.lock);
    if (process.spare >= 0)
        close(process.spare);
    process.spare = -1;
    pthread_mutex_unlock(&process.lock);
}

static int accept_by_policy(int listener, struct sockaddr *address, socklen_t *size, int flags)
{
    struct fl_policy *policy = policy_of(listener);
    int fd = (int)syscall(SYS_accept4, listener, address, size, flags);
    if (!policy ||
        (fd < 0 && errno != EMFILE && errno != ENFILE && errno != ENOMEM && errno != ENOBUFS))
        return fd;

    const enum fl_room room = fd < 0 ? FL_ROOM_NONE : room_after(fd);
    if (fd < 0) {
        close_spare();
        fd = (int)syscall(SYS_accept4, listener, address, size, flags);
    }
    if (fd >= 0 && fl_policy_accepts(policy, fd, room))
        return fd;

    if (fd >= 0)
        close(fd);
    else
        usleep(STARVED_PAUSE_US); /* the connection still waits, so the caller comes right back */
    errno = ECONNABORTED;
    return -1;
}

int accept4(int fd, struct sockaddr *restrict addr, socklen_t *restrict addr_len, int flags)
{
    return accept_by_policy(fd, addr, addr_len, flags);
}

/* For a libzmq that was built without the other. */
int accept(int fd, struct sockaddr *restrict addr, socklen_t *restrict addr_len)
{
    return accept_by_policy(fd, addr, addr_len, 0);
}

/* For LD_PRELOAD. Makes some threads slow, as a busy host does now and then. That exposes code and
 * tests which rely on an order that is only usual. FLUOROD_JITTER chooses the threads, by a pattern
 * for PROGRAM:THREAD as in ksh, such as "fluorod:fl-@(pump|egress)". */
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"

/* Of a slow thread's calls, after which it pauses. Whoever it wakes then always gets ahead of it.
 */
#define SHARE_OF_WAKING_CALLS 1.0
#define SHARE_OF_OTHER_CALLS 0.03
#define SHORTEST_PAUSE_NS (20 * FL_NS_PER_MS)
#define LONGEST_PAUSE_NS (60 * FL_NS_PER_MS)
/* A thread earns pauses with a share of the time that passes, and can save only so much. So a test
 * of a few frames is disturbed throughout, and a long one still ends. */
#define SHARE_OF_TIME 0.25
#define MOST_SAVED_NS (1000 * FL_NS_PER_MS)

static _Thread_local struct {
    unsigned short random[3];
    int64_t seen_ns, saved_ns;
} self;

/* Each time, since a thread gets its name only after it has started. */
static bool is_slow(void)
{
    const char *pattern = getenv("FLUOROD_JITTER");
    char thread[16] = "", name[64];
    prctl(PR_GET_NAME, thread);
    snprintf(name, sizeof name, "%s:%s", program_invocation_short_name, thread);
    return pattern && fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

static void pause_at_random(double share)
{
    const int64_t now_ns = fl_now_ns();
    if (!self.seen_ns)
        memcpy(self.random, &now_ns, sizeof self.random);
    self.saved_ns += (int64_t)((double)(now_ns - self.seen_ns) * SHARE_OF_TIME);
    self.saved_ns = self.saved_ns < MOST_SAVED_NS ? self.saved_ns : MOST_SAVED_NS;
    self.seen_ns = now_ns;
    if (self.saved_ns <= 0 || erand48(self.random) >= share)
        return;

    const int64_t pause_ns =
        SHORTEST_PAUSE_NS + nrand48(self.random) % (LONGEST_PAUSE_NS - SHORTEST_PAUSE_NS);
    const struct timespec pause = fl_timespec_of(pause_ns);
    nanosleep(&pause, NULL);
    self.saved_ns -= pause_ns;
}

/* The calls with which a thread wakes another, or learns of one. */
#define PAUSE_AFTER(share, type, name, parameters, arguments)   \
    type name parameters                                        \
    {                                                           \
        static __typeof__(name) *_Atomic next;                  \
        if (!next)                                              \
            next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name); \
        const type result = next arguments;                     \
        const int failure = errno;                              \
        if (is_slow())                                          \
            pause_at_random(share);                             \
        errno = failure;                                        \
        return result;                                          \
    }

PAUSE_AFTER(SHARE_OF_OTHER_CALLS, int, pthread_mutex_unlock, (pthread_mutex_t * mutex), (mutex))
PAUSE_AFTER(SHARE_OF_OTHER_CALLS, int, poll, (struct pollfd * fds, nfds_t nfds, int timeout),
            (fds, nfds, timeout))
PAUSE_AFTER(SHARE_OF_OTHER_CALLS, int, epoll_wait,
            (int fd, struct epoll_event *events, int maxevents, int timeout),
            (fd, events, maxevents, timeout))
PAUSE_AFTER(SHARE_OF_WAKING_CALLS, ssize_t, write, (int fd, const void *buf, size_t n),
            (fd, buf, n))
PAUSE_AFTER(SHARE_OF_WAKING_CALLS, ssize_t, send, (int fd, const void *buf, size_t n, int flags),
            (fd, buf, n, flags))
PAUSE_AFTER(SHARE_OF_WAKING_CALLS, ssize_t, sendmsg,
            (int fd, const struct msghdr *message, int flags), (fd, message, flags))

#include "daemon/access/duplicates.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/common.h"

void fl_duplicates_init(struct fl_duplicates *duplicates)
{
    duplicates->count = 0;
    pthread_mutex_init(&duplicates->lock, NULL);
}

void fl_duplicates_destroy(struct fl_duplicates *duplicates)
{
    while (duplicates->count)
        close(duplicates->each[--duplicates->count].duplicate);
    pthread_mutex_destroy(&duplicates->lock);
}

bool fl_duplicates_add(struct fl_duplicates *duplicates, int fd)
{
    pthread_mutex_lock(&duplicates->lock);
    const bool has_room = duplicates->count < (int)FL_COUNT(duplicates->each);
    const int duplicate = has_room ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (duplicate >= 0) {
        duplicates->each[duplicates->count].original = fd;
        duplicates->each[duplicates->count++].duplicate = duplicate;
    }
    pthread_mutex_unlock(&duplicates->lock);
    return duplicate >= 0;
}

/* Zeros alone are the padding with which our own senders close. */
static bool has_unread(int fd)
{
    char bytes[4096];
    const ssize_t count = recv(fd, bytes, sizeof bytes, MSG_PEEK | MSG_DONTWAIT);
    return count > 0 && (bytes[0] || memcmp(bytes, bytes + 1, (size_t)count - 1) != 0);
}

static enum fl_disconnect_cause cause_of(int fd)
{
    if (poll(&(struct pollfd){fd, POLLRDHUP}, 1, 0) == 0)
        return FL_PEER_CUT_OFF;
    return has_unread(fd) ? FL_PEER_LEFT_UNREAD : FL_PEER_LEFT;
}

enum fl_disconnect_cause fl_duplicates_close(struct fl_duplicates *duplicates, int fd)
{
    enum fl_disconnect_cause cause = FL_PEER_LEFT;
    pthread_mutex_lock(&duplicates->lock);
    for (int i = 0; i < duplicates->count; i++) {
        if (duplicates->each[i].original != fd)
            continue;
        cause = cause_of(duplicates->each[i].duplicate);
        close(duplicates->each[i].duplicate);
        memmove(&duplicates->each[i], &duplicates->each[i + 1],
                (size_t)(--duplicates->count - i) * sizeof *duplicates->each);
        break;
    }
    pthread_mutex_unlock(&duplicates->lock);
    return cause;
}

#include "proto/wire/ring.h"

#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

_Static_assert(sizeof(struct fl_ring_descriptor) == 32, "a descriptor has no padding");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "descriptors are sent as they lie");

union one_fd {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

int fl_ring_send(int socket, struct fl_ring_descriptor descriptor, const char *text, size_t length,
                 int fd, int flags)
{
    descriptor.magic = FL_RING_MAGIC;
    struct iovec parts[] = {{&descriptor, sizeof descriptor}, {(void *)text, length}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    union one_fd control = {.bytes = {0}};
    if (fd >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof fd);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    while (sendmsg(socket, &message, flags | MSG_NOSIGNAL) < 0)
        if (errno != EINTR)
            return errno == ECONNRESET ? -EPIPE : -errno;
    return 0;
}

static int passed_fd(const struct msghdr *message)
{
    const struct cmsghdr *header = CMSG_FIRSTHDR(message);
    int fd = -1;
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS &&
        header->cmsg_len == CMSG_LEN(sizeof fd))
        memcpy(&fd, CMSG_DATA(header), sizeof fd);
    return fd;
}

/* An empty packet reads like a hang-up. This tells the two apart. */
static bool has_ended(int socket)
{
    struct pollfd watch = {.fd = socket, .events = POLLRDHUP};
    char next;
    return poll(&watch, 1, 0) > 0 && recv(socket, &next, 1, MSG_PEEK | MSG_DONTWAIT) <= 0;
}

ssize_t fl_ring_receive(int socket, struct fl_ring_descriptor *descriptor, char *text, size_t size,
                        int *fd, int flags)
{
    struct iovec parts[] = {{descriptor, sizeof *descriptor}, {text, size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    union one_fd control;
    if (fd) {
        /* The kernel closes what does not fit, and the padding of CMSG_SPACE would fit a second. */
        message.msg_control = &control;
        message.msg_controllen = CMSG_LEN(sizeof *fd);
        *fd = -1;
    }

    /* A peer that left packets unread causes one ECONNRESET, ahead of the packets it sent. */
    ssize_t got;
    while ((got = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC)) < 0)
        if (errno != EINTR && errno != ECONNRESET)
            return -errno;

    const int passed = passed_fd(&message);
    ssize_t rc = got - (ssize_t)sizeof *descriptor;
    if (got == 0 && has_ended(socket))
        rc = -EPIPE;
    else if (rc < 0 || descriptor->magic != FL_RING_MAGIC)
        rc = -EBADMSG;
    else if (message.msg_flags & MSG_TRUNC)
        rc = -EMSGSIZE;
    else if (fd && passed < 0 && (message.msg_flags & MSG_CTRUNC))
        rc = -EMFILE;

    if (rc >= 0 && fd)
        *fd = passed;
    else if (passed >= 0)
        close(passed);
    return rc;
}

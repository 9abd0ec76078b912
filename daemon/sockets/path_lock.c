#include "daemon/sockets/path_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

struct lock_name {
    char path[FL_MAX_ENDPOINT_BYTES + 8];
};

static struct lock_name lock_name(const char *path)
{
    struct lock_name name;
    snprintf(name.path, sizeof name.path, "%s.lock", path);
    return name;
}

/* Returns the locked file, or a negative errno. */
static int lock(const char *path)
{
    const struct lock_name name = lock_name(path);
    for (;;) {
        const int fd = open(name.path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        if (fd < 0)
            return -errno;
        struct stat locked = {0}, named;
        const int rc = flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &locked) < 0 ? -errno : 0;
        /* Its last holder may have removed it meanwhile. */
        if (rc == 0 && stat(name.path, &named) == 0 && named.st_ino == locked.st_ino)
            return fd;
        close(fd);
        if (rc < 0)
            return rc;
    }
}

static bool has_listener(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%.107s", path);
    const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return false;
    const bool answers = connect(probe, (struct sockaddr *)&address, sizeof address) == 0 ||
                         errno == EAGAIN || errno == EPROTOTYPE;
    close(probe);
    return answers;
}

int fl_path_lock_take(struct fl_path_lock *path_lock, const char *path, struct fl_error *error)
{
    struct stat status;
    const bool exists = lstat(path, &status) == 0;
    if (exists && !S_ISSOCK(status.st_mode))
        return fl_fail(error, -EEXIST, "%s exists and is not a socket", path);

    const int fd = lock(path);
    if (fd == -EWOULDBLOCK)
        return fl_fail(error, -EADDRINUSE, "%s is in use by another fluorod", path);
    if (fd < 0)
        return fl_fail(error, fd, "cannot make a socket at %s: %s", path, strerror(-fd));
    if (exists && has_listener(path)) {
        unlink(lock_name(path).path);
        close(fd);
        return fl_fail(error, -EADDRINUSE, "%s is in use by another program", path);
    }

    unlink(path);
    *path_lock = (struct fl_path_lock){.held = true, .lock = fd};
    snprintf(path_lock->path, sizeof path_lock->path, "%s", path);
    return 0;
}

void fl_path_lock_release(struct fl_path_lock *path_lock)
{
    if (!path_lock->held)
        return;
    unlink(path_lock->path);
    unlink(lock_name(path_lock->path).path);
    close(path_lock->lock);
    path_lock->held = false;
}

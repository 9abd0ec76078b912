#include "proto/recording/staged.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/common.h"

/* So that small frames do not each cost a call. */
#define RESERVE_STEP_BYTES ((uint64_t)64 << 10)

struct fl_staged_change {
    struct fl_staged_change *next;
    int rank;
    uint64_t offset;
    size_t count;
    char bytes[];
};

static int cannot_write(const char *path, int cause, struct fl_error *error)
{
    if (cause == EEXIST)
        return fl_fail(error, -cause, "%s exists, and a recording replaces no file", path);
    return fl_fail(error, -cause, "cannot write %s: %s%s", path, strerror(cause),
                   cause == ENOSPC ? " (the disk is full)" : "");
}

static bool has_name(int fd)
{
    struct stat status;
    return fstat(fd, &status) < 0 || status.st_nlink > 0;
}

static bool was_deleted(const struct fl_staged *file)
{
    return file->had_name && !has_name(file->fd);
}

int fl_staged_create(struct fl_staged *file, const char *path, struct fl_error *error)
{
    *file = (struct fl_staged){.fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0660)};
    if (file->fd < 0)
        return cannot_write(path, errno, error);
    file->had_name = has_name(file->fd);
    snprintf(file->path, sizeof file->path, "%s", path);
    return 0;
}

static void drop_patches(struct fl_staged *file)
{
    for (struct fl_staged_change *change; (change = file->changes); free(change))
        file->changes = change->next;
}

int fl_staged_close(struct fl_staged *file, struct fl_error *error)
{
    drop_patches(file);
    /* A network file system tells of a full disk only now. Some others cannot sync at all. */
    if ((ftruncate(file->fd, (off_t)file->published) < 0 ||
         (fsync(file->fd) < 0 && errno != EINVAL)) &&
        !file->failure)
        file->failure = errno;
    close(file->fd);
    return fl_staged_check(file, error);
}

void fl_staged_remove(struct fl_staged *file)
{
    drop_patches(file);
    if (!was_deleted(file)) /* or the name may be another's by now */
        unlink(file->path);
    close(file->fd);
}

int fl_staged_reserve(struct fl_staged *file, uint64_t bytes, struct fl_error *error)
{
    const uint64_t until = FL_ROUND_UP(file->end + bytes, RESERVE_STEP_BYTES);
    if (file->failure || until <= file->reserved)
        return fl_staged_check(file, error);
    /* Not posix_fallocate(), whose stand-in for other file systems writes to every block. */
    if (fallocate(file->fd, 0, (off_t)file->reserved, (off_t)(until - file->reserved)) < 0 &&
        (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return cannot_write(file->path, errno, error);
    file->reserved = until;
    return 0;
}

static bool put(struct fl_staged *file, uint64_t offset, const char *bytes, size_t count)
{
    for (size_t done = 0; done < count && !file->failure;) {
        const ssize_t written =
            pwrite(file->fd, bytes + done, count - done, (off_t)(offset + done));
        if (written > 0)
            done += written;
        else if (written == 0 || errno != EINTR)
            file->failure = written ? errno : ENOSPC;
    }
    return !file->failure;
}

/* Copies the part that two pieces of the file have in common. */
static void overlay(char *to, uint64_t to_offset, size_t to_count, const char *from,
                    uint64_t from_offset, size_t from_count)
{
    const uint64_t first = FL_MAX(to_offset, from_offset);
    const uint64_t end = FL_MIN(to_offset + to_count, from_offset + from_count);
    if (first < end)
        memcpy(to + (first - to_offset), from + (first - from_offset), end - first);
}

static void keep(struct fl_staged *file, uint64_t offset, const char *bytes, size_t count, int rank)
{
    /* Patches agree where they overlap, so that their order is free. */
    bool covered = false;
    for (struct fl_staged_change *old = file->changes; old; old = old->next) {
        overlay(old->bytes, old->offset, old->count, bytes, offset, count);
        covered |= old->offset == offset && old->count >= count && old->rank == rank;
    }
    if (covered)
        return;

    struct fl_staged_change *change = malloc(sizeof *change + count), **link = &file->changes;
    if (!change) {
        file->failure = ENOMEM;
        return;
    }
    while (*link && ((*link)->rank < rank || ((*link)->rank == rank && (*link)->offset > offset)))
        link = &(*link)->next;
    *change = (struct fl_staged_change){*link, rank, offset, count};
    memcpy(change->bytes, bytes, count);
    *link = change;
}

void fl_staged_write(struct fl_staged *file, uint64_t offset, const void *bytes, size_t count,
                     int rank)
{
    file->end = FL_MAX(file->end, offset + count);
    if (offset < file->published || !put(file, offset, bytes, count))
        keep(file, offset, bytes, count, rank);
}

void fl_staged_read(struct fl_staged *file, uint64_t offset, void *bytes, size_t count)
{
    size_t done = 0;
    ssize_t got = 1;
    while (done < count && got > 0) {
        got = pread(file->fd, (char *)bytes + done, count - done, (off_t)(offset + done));
        done += FL_MAX(got, 0);
    }
    if (got < 0 && !file->failure)
        file->failure = errno;
    memset((char *)bytes + done, 0, count - done);
    for (const struct fl_staged_change *change = file->changes; change; change = change->next)
        overlay(bytes, offset, count, change->bytes, change->offset, change->count);
}

int fl_staged_check(const struct fl_staged *file, struct fl_error *error)
{
    if (file->failure == ENOENT)
        return fl_fail(error, -ENOENT, "%s was deleted while it was being written", file->path);
    return file->failure ? cannot_write(file->path, file->failure, error) : 0;
}

int fl_staged_publish(struct fl_staged *file, struct fl_error *error)
{
    struct stat status;
    if (!file->failure && was_deleted(file))
        file->failure = ENOENT;
    if (!file->failure &&
        (fstat(file->fd, &status) < 0 ||
         ((uint64_t)status.st_size < file->end && ftruncate(file->fd, (off_t)file->end) < 0)))
        file->failure = errno;
    if (file->failure)
        return fl_staged_check(file, error);

    file->published = file->end;
    for (const struct fl_staged_change *change = file->changes; change; change = change->next)
        if (!put(file, change->offset, change->bytes, change->count))
            return fl_staged_check(file, error);
    drop_patches(file);
    return 0;
}

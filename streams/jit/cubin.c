#include "streams/jit/cubin.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/fnv.h"

/* A file is the cubin, followed by a checksum of the key and the cubin. */
static uint64_t checksum(const char *key, struct fl_cubin cubin)
{
    return fl_fnv(fl_fnv_text(FL_FNV_START, key), cubin.data, cubin.bytes);
}

struct name {
    char text[48];
};

static struct name name_of(const char *key)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 ".cubin", fl_fnv_text(FL_FNV_START, key));
    return name;
}

bool fl_cubin_cache_path(char *path, size_t size)
{
    static const char *const places[][2] = {{"CACHE_DIRECTORY", "kernels"},
                                            {"XDG_CACHE_HOME", "fluorod/kernels"},
                                            {"HOME", ".cache/fluorod/kernels"}};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        const char *base = getenv(places[i][0]);
        /* systemd puts colons between several. */
        if (base && *base == '/')
            return (size_t)snprintf(path, size, "%.*s/%s", (int)strcspn(base, i ? "" : ":"), base,
                                    places[i][1]) < size;
    }
    return false;
}

/* What is in there gets to run, so nobody else may be able to write it. */
static int open_private(const char *directory)
{
    struct stat status;
    const int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    if (fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
        !(status.st_mode & (S_IWGRP | S_IWOTH)))
        return fd;
    close(fd);
    return -EPERM;
}

static bool read_checked(int fd, const char *key, struct fl_cubin *out)
{
    struct stat status;
    uint64_t sum;
    if (fstat(fd, &status) != 0 || (size_t)status.st_size <= sizeof sum ||
        (size_t)status.st_size > FL_CUBIN_CACHE_BYTES)
        return false;

    const size_t bytes = status.st_size - sizeof sum;
    const struct fl_cubin cubin = {malloc(bytes), bytes};
    const struct iovec parts[] = {{cubin.data, bytes}, {&sum, sizeof sum}};
    if (!cubin.data || readv(fd, parts, 2) != status.st_size || sum != checksum(key, cubin)) {
        free(cubin.data);
        return false;
    }
    *out = cubin;
    return true;
}

bool fl_cubin_find(const char *directory, const char *key, struct fl_cubin *cubin)
{
    const int folder = open_private(directory);
    if (folder < 0)
        return false;
    const int fd = openat(folder, name_of(key).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    close(folder);
    if (fd < 0)
        return false;
    const bool found = read_checked(fd, key, cubin);
    if (found)
        futimens(fd, NULL);
    close(fd);
    return found;
}

/* A failure shows when the directory is opened. */
static void make_directories(const char *directory)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/", directory);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

/* Not synced: the checksum finds out what a power cut has left. */
static int write_atomically(int folder, const char *key, struct fl_cubin cubin)
{
    const struct name name = name_of(key);
    struct name partial;
    snprintf(partial.text, sizeof partial.text, "%.22s.%d", name.text, (int)gettid());
    const int fd = openat(folder, partial.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;

    uint64_t sum = checksum(key, cubin);
    const struct iovec parts[] = {{cubin.data, cubin.bytes}, {&sum, sizeof sum}};
    const ssize_t written = writev(fd, parts, 2);
    int rc = written < 0 ? -errno : (size_t)written < cubin.bytes + sizeof sum ? -ENOSPC : 0;
    close(fd);
    if (rc == 0 && renameat(folder, partial.text, folder, name.text) != 0)
        rc = -errno;
    if (rc < 0)
        unlinkat(folder, partial.text, 0);
    return rc;
}

/* Returns false once the files fit. */
static bool remove_oldest(DIR *listing)
{
    struct dirent oldest = {0};
    time_t oldest_time = 0;
    size_t bytes = 0;
    rewinddir(listing);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        if (!strstr(entry->d_name, ".cubin") ||
            fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        bytes += status.st_size;
        if (!*oldest.d_name || status.st_mtime < oldest_time) {
            snprintf(oldest.d_name, sizeof oldest.d_name, "%s", entry->d_name);
            oldest_time = status.st_mtime;
        }
    }
    return bytes > FL_CUBIN_CACHE_BYTES && unlinkat(dirfd(listing), oldest.d_name, 0) == 0;
}

int fl_cubin_store(const char *directory, const char *key, struct fl_cubin cubin,
                   struct fl_error *error)
{
    make_directories(directory);
    const int folder = open_private(directory);
    const int rc = folder < 0 ? folder : write_atomically(folder, key, cubin);
    DIR *listing = folder < 0 ? NULL : fdopendir(folder);
    while (listing && remove_oldest(listing))
        continue;
    if (listing)
        closedir(listing);
    else if (folder >= 0)
        close(folder);

    if (rc < 0)
        return fl_fail(error, rc, "cannot keep compiled kernels in %s: %s", directory,
                       folder == -EPERM ? "another user can write to it" : strerror(-rc));
    return 0;
}

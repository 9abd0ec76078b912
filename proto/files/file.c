#include "proto/files/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/common.h"
#include "proto/files/text.h"

enum {
    MAX_TEXT_MIB = 64
};

static int fail_with_errno(struct fl_error *error)
{
    const int cause = errno;
    return fl_fail(error, cause > 0 ? -cause : -EIO, "%s", strerror(cause));
}

static int open_regular(struct fl_file *file, const char *path, struct fl_error *error)
{
    /* Look first: merely opening a pipe or a device has effects. */
    struct stat status;
    if (stat(path, &status) < 0)
        return fail_with_errno(error);
    if (S_ISDIR(status.st_mode))
        return fl_fail(error, -EISDIR,
                       "this is a directory; name the files in it, or use fluorod-client load");
    if (!S_ISREG(status.st_mode))
        return fl_fail(error, -EINVAL, "this is a %s, expected a regular file",
                       S_ISFIFO(status.st_mode) ? "pipe" : "device or socket");
    if (status.st_size == 0)
        return fl_fail(error, -EINVAL, "the file is empty");

    file->bytes = (uint64_t)status.st_size;
    file->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return file->fd < 0 ? fail_with_errno(error) : 0;
}

int fl_file_open(struct fl_file *file, const char *spec, struct fl_error *error)
{
    *file = (struct fl_file){.fd = -1};
    FL_TRY(fl_spec_parse(&file->spec, spec, error));
    return open_regular(file, file->spec.path, error);
}

int fl_file_open_path(struct fl_file *file, const char *path, struct fl_error *error)
{
    *file = (struct fl_file){.fd = -1};
    return open_regular(file, path, error);
}

void fl_file_close(struct fl_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}

/* As pread(). */
static ssize_t read_some(const struct fl_file *file, void *out, size_t count, uint64_t offset)
{
    if (offset >= file->bytes)
        return 0;
    if (!file->memory)
        return pread(file->fd, out, count, (off_t)offset);
    count = FL_MIN(count, file->bytes - offset);
    memcpy(out, (const char *)file->memory + offset, count);
    return (ssize_t)count;
}

int fl_file_read(const struct fl_file *file, uint64_t offset, void *out, size_t count,
                 struct fl_error *error)
{
    for (size_t done = 0; done < count;) {
        const ssize_t got = read_some(file, (char *)out + done, count - done, offset + done);
        if (got == 0)
            return fl_fail(error, -EINVAL, "the file is truncated: it ends after %" PRIu64 " bytes",
                           file->bytes);
        if (got < 0 && errno != EINTR)
            return fail_with_errno(error);
        done += (size_t)FL_MAX(got, 0);
    }
    return 0;
}

int fl_file_read_all(const struct fl_file *file, void **bytes, struct fl_error *error)
{
    void *all = malloc(file->bytes);
    const int rc = all ? fl_file_read(file, 0, all, file->bytes, error)
                       : fl_fail(error, -ENOMEM, "no memory for the file");
    if (rc < 0)
        free(all);
    else
        *bytes = all;
    return rc;
}

int fl_file_read_text(const struct fl_file *file, char **text, struct fl_error *error)
{
    if (file->bytes > (uint64_t)MAX_TEXT_MIB << 20)
        return fl_fail(error, -EFBIG, "a text file has at most %d MiB", MAX_TEXT_MIB);

    void *bytes;
    FL_TRY(fl_file_read_all(file, &bytes, error));
    const char *encoding = *file->spec.encoding ? file->spec.encoding : NULL;
    const int rc = fl_text_decode(text, bytes, file->bytes, encoding, error);
    free(bytes);
    return rc;
}

static int fetch_plain(struct fl_cursor *cursor, void *out, size_t count, struct fl_error *error)
{
    cursor->offset += count;
    return fl_file_read(cursor->file, cursor->offset - count, out, count, error);
}

struct fl_cursor fl_cursor_at(const struct fl_file *file, uint64_t offset)
{
    return (struct fl_cursor){file, offset, file->bytes - FL_MIN(offset, file->bytes), fetch_plain};
}

int fl_cursor_read(struct fl_cursor *cursor, void *out, size_t count, struct fl_error *error)
{
    if (count > cursor->left)
        return fl_fail(error, -EINVAL, "the file is truncated");
    cursor->left -= count;
    return cursor->fetch(cursor, out, count, error);
}

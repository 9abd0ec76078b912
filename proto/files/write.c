#include "proto/files/write.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <png.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/files/libtiff.h"

struct draft {
    const char *path;
    char temporary[PATH_MAX];
    int directory_length; /* with its slash */
    FILE *stream;
};

static int cannot_write(const char *path, int cause, struct fl_error *error)
{
    return fl_fail(error, -cause, "cannot write %s: %s", path, strerror(cause));
}

static int begin(struct draft *draft, const char *path, struct fl_error *error)
{
    static atomic_uint serial;

    /* The rename would replace a device or a pipe, such as /dev/null. */
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return fl_fail(error, -EINVAL, "cannot write %s: it is no regular file", path);

    const char *slash = strrchr(path, '/');
    draft->path = path;
    draft->directory_length = slash ? (int)(slash + 1 - path) : 0;
    do {
        if (snprintf(draft->temporary, sizeof draft->temporary, "%.*s.fluorod-%d-%u.part",
                     draft->directory_length, path, getpid(), serial++) >= PATH_MAX)
            return cannot_write(path, ENAMETOOLONG, error);
        draft->stream = fopen(draft->temporary, "w+xe");
    } while (!draft->stream && errno == EEXIST);
    if (!draft->stream)
        return cannot_write(path, errno, error);
    /* Tells fl_sweep_drafts() that its writer lives. */
    flock(fileno(draft->stream), LOCK_EX | LOCK_NB);
    return 0;
}

/* So that the new name outlasts a power cut. Not every directory allows it. */
static void sync_directory(const struct draft *draft)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s.", draft->directory_length, draft->path);
    const int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}

/* If `written` is false, errno tells why. */
static int finish(struct draft *draft, bool written, struct fl_error *error)
{
    const bool done = written && fflush(draft->stream) == 0 && fsync(fileno(draft->stream)) == 0 &&
                      rename(draft->temporary, draft->path) == 0;
    const int cause = errno ? errno : EIO;
    fclose(draft->stream);
    if (done) {
        sync_directory(draft);
        return 0;
    }
    unlink(draft->temporary);
    return cannot_write(draft->path, cause, error);
}

int fl_file_replace(const char *path, fl_encoder *encode, const void *context,
                    struct fl_error *error)
{
    struct draft draft;
    const int rc = begin(&draft, path, error);
    errno = 0;
    return rc < 0 ? rc : finish(&draft, encode(draft.stream, context), error);
}

int fl_bytes_write(const char *path, const void *bytes, size_t count, struct fl_error *error)
{
    struct draft draft;
    const int rc = begin(&draft, path, error);
    errno = 0;
    return rc < 0 ? rc : finish(&draft, fwrite(bytes, 1, count, draft.stream) == count, error);
}

void fl_sweep_drafts(const char *directory)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (fnmatch(".fluorod-*.part", entry->d_name, 0) != 0)
            continue;
        const int fd =
            openat(dirfd(listing), entry->d_name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            unlinkat(dirfd(listing), entry->d_name, 0);
        if (fd >= 0)
            close(fd);
    }
    closedir(listing);
}

int fl_make_directories(const char *path, mode_t mode, struct fl_error *error)
{
    char part[PATH_MAX];
    if (strlen(path) >= sizeof part)
        return cannot_write(path, ENAMETOOLONG, error);
    size_t length = 0;
    do {
        length += strspn(path + length, "/");
        length += strcspn(path + length, "/");
        snprintf(part, sizeof part, "%.*s", (int)length, path);
        if (mkdir(part, mode) < 0 && errno != EEXIST)
            return cannot_write(part, errno, error);
    } while (path[length]);
    return 0;
}

static bool encode_tiff(TIFF *tiff, struct fl_shape shape, enum fl_dtype dtype, const void *pixels)
{
    const tmsize_t bytes = (tmsize_t)(fl_shape_pixels(shape) * fl_dtype_size(dtype));
    return fl_libtiff_describe(tiff, shape, dtype) &&
           TIFFWriteRawStrip(tiff, 0, (void *)pixels, bytes) == bytes && TIFFFlush(tiff);
}

int fl_tiff_write(const char *path, struct fl_shape shape, enum fl_dtype dtype, const void *pixels,
                  struct fl_error *error)
{
    struct draft draft;
    const int rc = begin(&draft, path, error);
    if (rc < 0)
        return rc;

    struct fl_error complaint = {""};
    errno = 0;
    TIFF *tiff = fl_libtiff_open(fileno(draft.stream), "w", &complaint);
    const bool written = tiff && encode_tiff(tiff, shape, dtype, pixels);
    const int cause = errno;
    if (tiff)
        TIFFClose(tiff);
    errno = cause;
    return finish(&draft, written, error);
}

int fl_png_write(const char *path, struct fl_shape shape, int channels, const uint8_t *pixels,
                 struct fl_error *error)
{
    if (channels != 1 && channels != 3)
        return fl_fail(error, -EINVAL, "cannot write %s: %d channels, expected 1 or 3", path,
                       channels);
    struct draft draft;
    const int rc = begin(&draft, path, error);
    if (rc < 0)
        return rc;

    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)shape.width,
                       .height = (png_uint_32)shape.height,
                       .format = channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY};
    errno = 0;
    return finish(&draft, png_image_write_to_stdio(&image, draft.stream, 0, pixels, 0, NULL),
                  error);
}

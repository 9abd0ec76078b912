#include "proto/files/write.h"

#include <errno.h>
#include <limits.h>
#include <png.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/files/libtiff.h"

struct draft {
    const char *path;
    char temporary[PATH_MAX];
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
    do {
        if (snprintf(draft->temporary, sizeof draft->temporary, "%.*s.fluorod-%d-%u.part",
                     slash ? (int)(slash + 1 - path) : 0, path, getpid(), serial++) >= PATH_MAX)
            return cannot_write(path, ENAMETOOLONG, error);
        draft->stream = fopen(draft->temporary, "w+xe");
    } while (!draft->stream && errno == EEXIST);
    return draft->stream ? 0 : cannot_write(path, errno, error);
}

/* If `written` is false, errno tells why. */
static int finish(struct draft *draft, bool written, struct fl_error *error)
{
    const bool done = written && fflush(draft->stream) == 0 && fsync(fileno(draft->stream)) == 0 &&
                      rename(draft->temporary, draft->path) == 0;
    const int cause = errno ? errno : EIO;
    fclose(draft->stream);
    if (done)
        return 0;
    unlink(draft->temporary);
    return cannot_write(draft->path, cause, error);
}

static bool encode_tiff(TIFF *tiff, struct fl_shape shape, enum fl_dtype dtype, const void *pixels)
{
    const int format = dtype == FL_FLOAT32       ? SAMPLEFORMAT_IEEEFP
                       : fl_dtype_min(dtype) < 0 ? SAMPLEFORMAT_INT
                                                 : SAMPLEFORMAT_UINT;
    const tmsize_t bytes = (tmsize_t)(fl_shape_pixels(shape) * fl_dtype_size(dtype));

    return TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, shape.width) &&
           TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, shape.height) &&
           TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, shape.height) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, 1) &&
           TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, (int)(8 * fl_dtype_size(dtype))) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, format) &&
           TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) &&
           TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK) &&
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

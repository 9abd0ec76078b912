#include "proto/files/libtiff.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A tile as large as the largest frame, in doubles, would be 2 GiB. */
#define MAX_ALLOCATION_BYTES ((tmsize_t)1 << 31)

__attribute__((format(printf, 4, 0))) static int
keep_first(TIFF *tiff, void *user, const char *module, const char *format, va_list arguments)
{
    (void)tiff;
    (void)module;
    struct fl_error *complaint = user;
    if (complaint && !complaint->text[0]) {
        char text[200];
        vsnprintf(text, sizeof text, format, arguments);
        fl_error_set(complaint, "%s", text);
    }
    return 1; /* handled */
}

TIFFOpenOptions *fl_libtiff_options(struct fl_error *complaint)
{
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (options) {
        TIFFOpenOptionsSetErrorHandlerExtR(options, keep_first, complaint);
        TIFFOpenOptionsSetWarningHandlerExtR(options, keep_first, NULL);
        TIFFOpenOptionsSetMaxSingleMemAlloc(options, MAX_ALLOCATION_BYTES);
    }
    return options;
}

TIFF *fl_libtiff_open(int fd, const char *mode, struct fl_error *complaint)
{
    TIFFOpenOptions *options = fl_libtiff_options(complaint);
    const int copy = options ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    TIFF *tiff = NULL;

    if (copy < 0) {
        fl_error_set(complaint, "%s", strerror(errno));
    } else {
        tiff = TIFFFdOpenExt(copy, "TIFF", mode, options);
        if (!tiff)
            close(copy);
    }
    TIFFOpenOptionsFree(options);
    return tiff;
}

bool fl_libtiff_describe(TIFF *tiff, struct fl_shape shape, enum fl_dtype dtype)
{
    const int format = dtype == FL_FLOAT32       ? SAMPLEFORMAT_IEEEFP
                       : fl_dtype_min(dtype) < 0 ? SAMPLEFORMAT_INT
                                                 : SAMPLEFORMAT_UINT;
    return TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, shape.width) &&
           TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, shape.height) &&
           TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, shape.height) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, 1) &&
           TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, (int)(8 * fl_dtype_size(dtype))) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, format) &&
           TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) &&
           TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
}

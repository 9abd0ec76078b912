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

TIFF *fl_libtiff_open(int fd, const char *mode, struct fl_error *complaint)
{
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    const int copy = options ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    TIFF *tiff = NULL;

    if (copy < 0) {
        fl_error_set(complaint, "%s", strerror(errno));
    } else {
        TIFFOpenOptionsSetErrorHandlerExtR(options, keep_first, complaint);
        TIFFOpenOptionsSetWarningHandlerExtR(options, keep_first, NULL);
        TIFFOpenOptionsSetMaxSingleMemAlloc(options, MAX_ALLOCATION_BYTES);
        tiff = TIFFFdOpenExt(copy, "TIFF", mode, options);
        if (!tiff)
            close(copy);
    }
    TIFFOpenOptionsFree(options);
    return tiff;
}

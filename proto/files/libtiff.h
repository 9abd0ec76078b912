/* Opens libtiff so that it reports to us, and never to standard error. */
#ifndef FL_PROTO_FILES_LIBTIFF_H
#define FL_PROTO_FILES_LIBTIFF_H

#include <tiffio.h>

#include "base/error.h"

/* Works on a copy of `fd`. `complaint` must start empty and outlive the handle; it gets libtiff's
 * first error. Returns NULL on failure. */
TIFF *fl_libtiff_open(int fd, const char *mode, struct fl_error *complaint);

#endif

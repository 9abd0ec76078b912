/* Opens libtiff so that it reports to us, and never to standard error. */
#ifndef FL_PROTO_FILES_LIBTIFF_H
#define FL_PROTO_FILES_LIBTIFF_H

#include <tiffio.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/geometry.h"

/* Works on a copy of `fd`. `complaint` must start empty and outlive the handle; it gets libtiff's
 * first error. Returns NULL on failure. */
TIFF *fl_libtiff_open(int fd, const char *mode, struct fl_error *complaint);
/* For other ways to open one. Returns NULL without memory. */
TIFFOpenOptions *fl_libtiff_options(struct fl_error *complaint);

/* Sets the tags of a grey page that is one strip. */
bool fl_libtiff_describe(TIFF *tiff, struct fl_shape shape, enum fl_dtype dtype);

#endif

/* Writes single images. Each is written under a temporary name and then renamed, so `path` holds
 * either what it held before or the whole image. Errors name the file. Any thread. */
#ifndef FL_PROTO_FILES_WRITE_H
#define FL_PROTO_FILES_WRITE_H

#include "base/dtype.h"
#include "base/error.h"
#include "base/geometry.h"

/* Uncompressed. Returns 0 or a negative errno. */
int fl_tiff_write(const char *path, struct fl_shape shape, enum fl_dtype dtype, const void *pixels,
                  struct fl_error *error);

/* `channels` is 1 for grey, or 3 for interleaved RGB. Returns 0 or a negative errno. */
int fl_png_write(const char *path, struct fl_shape shape, int channels, const uint8_t *pixels,
                 struct fl_error *error);

#endif

/* Writes files. Each is written under a temporary name and then renamed, so `path` holds
 * either what it held before or all that was written. Errors name the file. Any thread. */
#ifndef FL_PROTO_FILES_WRITE_H
#define FL_PROTO_FILES_WRITE_H

#include <stdio.h>
#include <sys/types.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/geometry.h"

/* Returns false, with errno set, if it could not write everything. */
typedef bool fl_encoder(FILE *stream, const void *context);

int fl_file_replace(const char *path, fl_encoder *encode, const void *context,
                    struct fl_error *error);
int fl_bytes_write(const char *path, const void *bytes, size_t count, struct fl_error *error);

/* Removes the temporary files of writers that are gone. */
void fl_sweep_drafts(const char *directory);

/* With its parents. */
int fl_make_directories(const char *path, mode_t mode, struct fl_error *error);

/* Uncompressed. Returns 0 or a negative errno. */
int fl_tiff_write(const char *path, struct fl_shape shape, enum fl_dtype dtype, const void *pixels,
                  struct fl_error *error);

/* `channels` is 1 for grey, or 3 for interleaved RGB. Returns 0 or a negative errno. */
int fl_png_write(const char *path, struct fl_shape shape, int channels, const uint8_t *pixels,
                 struct fl_error *error);

#endif

/* A JUNGFRAU's pedestals or gains, from PSI's files or any other of images. */
#ifndef FL_PROTO_FILES_JUNGFRAU_H
#define FL_PROTO_FILES_JUNGFRAU_H

#include "proto/files/reference.h"

/* fl_image_read() for FL_ROLE_JUNGFRAU. `image` has no pixels yet. */
int fl_jungfrau_read(struct fl_image *image, const char *const *specs, size_t spec_count,
                     struct fl_error *error);

#endif

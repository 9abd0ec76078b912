/* What a TIFF's first description says of its planes, as ImageJ, OME and tifffile write it. The
 * Python client's _tiff_planes.py has the same rules. */
#ifndef FL_PROTO_FILES_TIFF_PLANES_H
#define FL_PROTO_FILES_TIFF_PLANES_H

#include "proto/files/spec.h"

struct fl_tiff_planes {
    bool is_imagej;
    bool samples_are_planes; /* tifffile stores three or four frames as a page's colours */
    uint64_t announced;      /* how many there should be, or 0 */
    bool may_follow_first;   /* without directories of their own */
    /* Plane i is of the channel i / stride % channels. */
    uint64_t channels, stride;
    double scale, offset; /* as in struct fl_frames */
};

/* `stored` is how many planes the file's directories hold. */
int fl_tiff_planes_read(struct fl_tiff_planes *planes, const char *description, uint64_t stored,
                        struct fl_error *error);

/* Whether a page of one of our recordings says that all ones mark pixels without data. */
bool fl_tiff_marks_all_ones(const char *description);

#endif

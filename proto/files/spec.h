/* PATH[:DATASET][,OPTION...], as flags and fluorod-ctl take it. */
#ifndef FL_PROTO_FILES_SPEC_H
#define FL_PROTO_FILES_SPEC_H

#include <limits.h>

#include "base/error.h"
#include "base/geometry.h"
#include "proto/files/sample.h"

enum {
    FL_MAX_RANK = 8,
    FL_ALL_KEYS = -1,
};

enum fl_axis_order {
    FL_ORDER_UNSTATED,
    FL_ORDER_XY,
    FL_ORDER_YX,
};

struct fl_spec {
    char path[PATH_MAX];
    char dataset[1024];   /* empty if none is named */
    struct fl_shape size; /* 0 x 0 if none is given */

    bool raw; /* a type is given */
    struct fl_sample_type type;
    int64_t skip_bytes;

    char axes[FL_MAX_RANK + 1]; /* letters as in struct fl_axes; empty if none are given */
    char channel[64];           /* a name or a number; empty if none is given */
    bool has_key;
    int key; /* an image_key, or FL_ALL_KEYS */
    bool gaps;

    bool invert, force;
    uint32_t bits; /* of a map's pixel that count; 0 for all */

    bool has_base;
    int first_index; /* of a list's coordinates: 0 or 1 */
    enum fl_axis_order order;
    char encoding[32]; /* of text; empty if none is named */
};

/* The path is the longest start of `text` that names a file, so names may hold ',' and ':'.
 * Returns 0 or a negative errno. */
int fl_spec_parse(struct fl_spec *spec, const char *text, struct fl_error *error);

#endif

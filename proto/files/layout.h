/* What the axes of an array stand for. The Python client's _layout.py has the same rules. */
#ifndef FL_PROTO_FILES_LAYOUT_H
#define FL_PROTO_FILES_LAYOUT_H

#include "proto/files/spec.h"

/* What a file says of an array's axes. */
struct fl_axes {
    int rank;
    uint64_t sizes[FL_MAX_RANK];
    /* For each axis y, x, c for channels, t for frames, or anything else if it has no name. */
    char letters[FL_MAX_RANK + 1];
    char channels[256]; /* their names, between colons; may be empty */
};

struct fl_layout {
    int rank;
    uint64_t sizes[FL_MAX_RANK];
    int y, x, c;      /* which axes these are; c is -1 if there is none. The others count frames */
    uint64_t channel; /* the one to take */
    uint64_t frames;
};

/* Sets the letters from names such as "theta:y:x". */
void fl_axes_name(struct fl_axes *axes, const char *names);

int fl_layout_make(struct fl_layout *layout, const struct fl_axes *axes, const struct fl_spec *spec,
                   struct fl_error *error);

/* Returns which of `count` channels the spec asks for. `names` are as in struct fl_axes. */
int fl_channel_choose(uint64_t count, const char *names, const struct fl_spec *spec,
                      struct fl_error *error);

#endif

/* Where the list formats put their entries. */
#ifndef FL_PROTO_FILES_RECTS_H
#define FL_PROTO_FILES_RECTS_H

#include "base/error.h"
#include "base/geometry.h"

enum {
    FL_MAX_ENTRIES = 1 << 22
};

/* Coordinates as the file gives them, both ends included. */
struct fl_index_range {
    int64_t first, last;
    bool whole; /* from edge to edge */
};

struct fl_rects {
    int first_index;       /* what the file calls the first row and column */
    struct fl_shape shape; /* 0 x 0 unless the file states one */
    struct fl_rect *items; /* from malloc */
    size_t count, capacity;
};

static inline struct fl_index_range fl_span_at(int64_t index)
{
    return (struct fl_index_range){index, index};
}

int fl_rects_add(struct fl_rects *rects, struct fl_index_range x, struct fl_index_range y,
                 struct fl_error *error);
int fl_rects_append(struct fl_rects *rects, struct fl_rect rect, struct fl_error *error);

/* Sets the entries' pixels to 1, or names an entry that lies outside the image. */
int fl_rects_draw(const struct fl_rects *rects, uint8_t *image, struct fl_shape shape,
                  struct fl_error *error);

#endif

/* The builder's host and device memory: what it uses itself. builder.h has what stages use. */
#ifndef FL_KERNELS_BUILDER_MEMORY_H
#define FL_KERNELS_BUILDER_MEMORY_H

#include "kernels/builder.h"

/* Passes `memory` through, and fails the build if there is none. `where` is "host" or "device". */
void *fl_builder_needs(struct fl_builder *builder, void *memory, const char *where);

/* Makes room for one more element. Returns the array, or NULL and leaves the old one valid. */
void *fl_builder_grow(struct fl_builder *builder, void *array, size_t count, size_t element_size);

/* fl_builder_plane() for pixels of any size. */
void *fl_builder_pitched(struct fl_builder *builder, const void *pixels, size_t pixel_size);

void fl_builder_free_temporaries(struct fl_builder *builder);

#endif

/* What the builder's own files share. builder.h has what stages use. */
#ifndef FL_KERNELS_COMPILER_BUILDER_PRIVATE_H
#define FL_KERNELS_COMPILER_BUILDER_PRIVATE_H

#include "kernels/compiler/builder.h"

/* builder.c */

/* Takes over what `step` owns, also on failure. It runs before the open pass, or last if aside. */
void fl_builder_add_step(struct fl_builder *builder, const struct fl_step *step);

/* The same for a step that was set aside, once all others are there. */
void fl_builder_add_last(struct fl_builder *builder, const struct fl_step *step);

/* Starts a pass in place of the open one. A `from` of NULL is the raw frame. */
void fl_builder_open(struct fl_builder *builder, const float *from);

/* Ends the open pass in a plane, from which the next one starts. */
void fl_builder_cut(struct fl_builder *builder);

struct fl_step fl_builder_step_of(struct fl_builder *builder, struct fl_job_spec spec);

/* For fl_step.links. None for what the builder adds after the last link. */
uint64_t fl_builder_link_bit(const struct fl_builder *builder);

/* It would only copy. */
bool fl_pass_is_empty(const struct fl_pass *pass);
bool fl_pass_has_window(const struct fl_pass *pass);
bool fl_op_is_wide(enum fl_op_kind kind);
struct fl_wide_traits fl_op_traits(enum fl_op_kind kind);

/* builder_beam.c */

/* At the start, while the marks are still those of the sensor. */
void fl_builder_prepare_beam(struct fl_builder *builder);
/* At the end: detects the beam if that is wanted for the figures alone. */
void fl_builder_finish_beam(struct fl_builder *builder);

/* builder_marks.c */

/* Lets the ops of `pass` see those of `marks` that can occur. */
void fl_builder_want_marks(struct fl_builder *builder, struct fl_pass *pass, int marks);
/* At the end: readies what the scan counts for the next frame. */
void fl_builder_finish_scan(struct fl_builder *builder);

/* builder_memory.c */

/* Passes `memory` through, and fails the build if there is none. `where` is "host" or "device". */
void *fl_builder_needs(struct fl_builder *builder, void *memory, const char *where);

/* Makes room for one more element. Returns the array, or NULL and leaves the old one valid. */
void *fl_builder_grow(struct fl_builder *builder, void *array, size_t count, size_t element_size);

/* fl_builder_plane() for pixels of any size. */
void *fl_builder_pitched(struct fl_builder *builder, const void *pixels, size_t pixel_size);

void fl_builder_free_temporaries(struct fl_builder *builder);

/* Takes a block of temporary memory over: it is then the caller's to free. */
void *fl_builder_retain(struct fl_builder *builder, void *temporary);

/* builder_packing.c */

/* For each op as it joins the open pass: keeps the planes that may be packed. */
void fl_builder_note_plane(struct fl_builder *builder, struct fl_op_spec spec);
/* For each pass as it is closed: fills in `packed`, if the pass can use that and it pays. */
void fl_builder_pack(struct fl_builder *builder, struct fl_pass *pass);

/* builder_pictures.c */

/* For a snapshot, if the recipe wants one: keeps the pixels as they are now. */
void fl_builder_keep(struct fl_builder *builder, int index);
/* Gives each outlet of this name a step of its own, once the result is done. */
void fl_builder_serve_outlets(struct fl_builder *builder, const char *name);
/* Ends the open pass in the result. */
void fl_builder_finish_pictures(struct fl_builder *builder);

#endif

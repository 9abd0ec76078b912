/* For stages that need statistics of a region: the two steps of kernels/ops/field.h, for a builder.
 */
#ifndef FL_KERNELS_COMPILER_MEASURE_H
#define FL_KERNELS_COMPILER_MEASURE_H

#include "kernels/chain/region.h"
#include "kernels/compiler/builder.h"

/* Measures the usable pixels of `roi` as they are now, with a k of 1, for jobs with `ahead` to
 * read. A `roi` of 0 x 0 is the whole frame. Returns NULL if none of it is in the frame. */
const struct fl_field_result *fl_measure_now(struct fl_builder *builder, struct fl_rect roi);

/* Sets the usable pixels of a region aside as they are now, and fills in `field` for a k of 1, all
 * but its `result`. Returns false if none of it is in the frame. The plane `open`, unless it is
 * NULL, gets the samples that reach `least`. */
bool fl_measure_region(struct fl_builder *builder, const struct fl_region *region, float *open,
                       double least, struct fl_field_args *field);

/* Emits the measurement. `hook` may be NULL if `field` has its `result`. */
void fl_measure_field(struct fl_builder *builder, const struct fl_field_args *field, bool aside,
                      fl_frame_hook *hook);

#endif

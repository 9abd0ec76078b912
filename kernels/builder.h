/* What a stage's build() works with. The builder cuts the ops that it is given into passes.
 *
 * The first failure is kept, and makes every later call do nothing, so a stage need check only
 * the host memory that it writes to. */
#ifndef FL_KERNELS_BUILDER_H
#define FL_KERNELS_BUILDER_H

#include "kernels/beam.h"
#include "kernels/ops.h"
#include "kernels/program.h"

struct fl_builder {
    /* For stages to read. */
    const struct fl_recipe *recipe;
    struct fl_shape shape;
    const uint8_t *marks; /* the calibration's, a byte a pixel without padding */
    int possible_marks;
    const struct fl_beam *beam; /* on the device; NULL if nothing tells, and all frames are lit */
    bool for_display;           /* pixels are shares of white. A stage may set it */

    /* The builder's own. */
    struct fl_program *program;
    int link;
    struct fl_step open; /* the pass that is still taking ops */
    bool open_reads_marks;
    uint8_t *own_marks;
    const uint8_t *device_marks;
    struct fl_step *asides; /* steps that wait for the end of the chain */
    int aside_count;
    void **temporaries;
    size_t temporary_count;
    int tally_used;
    int status;
    struct fl_error *error;
};

/* Sets `args` and `size` in the two structs below. */
#define FL_ARGS(value) .args = &(value), .size = sizeof(value)

struct fl_op_spec {
    enum fl_op_kind kind;
    const void *args;
    size_t size;
    int rx, ry; /* of a wide op */
    enum fl_border border;
    int marks;    /* that it asks fl_marked() about */
    bool streams; /* its args start with a plane that it reads at every pixel: worth prefetching */
    fl_frame_hook *hook;
};

/* The extent of a job that works out a few numbers. */
#define FL_ONE_PIXEL ((struct fl_shape){1, 1})

/* A launch of its own. */
struct fl_job_spec {
    enum fl_kernel kernel;
    enum fl_op_kind each; /* for FL_KERNEL_each */
    struct fl_shape extent;
    const void *args;
    size_t size;
    bool aside; /* no pixel of this frame depends on it, so it runs last and cuts no pass */
    fl_frame_hook *hook;
};

void fl_builder_op(struct fl_builder *builder, struct fl_op_spec spec);
void fl_builder_job(struct fl_builder *builder, struct fl_job_spec spec);

/* Emits the repair of `count` defects, sorted by row, from the pixels as they are now. The ops
 * that follow find the results in `repair.repairs`. */
void fl_builder_repair(struct fl_builder *builder, struct fl_repair repair,
                       const struct fl_defect *defects, size_t count);

/* Returns a plane with the pixels as they are now, for a job to read. */
const float *fl_builder_settle(struct fl_builder *builder);

/* Behind fl_builder_settle(): returns a plane that a job is to fill, and from which the chain goes
 * on with its marks as they are. */
float *fl_builder_replace(struct fl_builder *builder);

/* The same for a new shape. Of the `marks` for it, which may be NULL, only FL_MARK_MASKED stays. */
float *fl_builder_reshape(struct fl_builder *builder, struct fl_shape shape, const uint8_t *marks);

/* Returns the marks, for the caller to add FL_MARK_MASKED to before it emits another op. */
uint8_t *fl_builder_mask(struct fl_builder *builder);

/* Whether a later stage has this fl_stage_flag. */
bool fl_builder_precedes(const struct fl_builder *builder, unsigned flag);

/* Fails the build, as in "crop: roi lies outside the image of ...". */
void fl_builder_refuse(struct fl_builder *builder, const char *what);

/* Zeroed host memory that lasts until the stage is built. NULL after a failure. */
void *fl_builder_temporary(struct fl_builder *builder, size_t bytes);

/* Device memory that lasts as long as the program: a copy of `contents`, or zeros for NULL. */
void *fl_builder_memory(struct fl_builder *builder, const void *contents, size_t bytes);

/* The same for a plane of the present shape. `pixels` has no padding. */
float *fl_builder_plane(struct fl_builder *builder, const float *pixels);
size_t fl_builder_plane_bytes(const struct fl_builder *builder);

/* Give the stage's hooks a `past` and `next`, or a `report`, of this size. */
void fl_builder_state(struct fl_builder *builder, size_t bytes);
void fl_builder_report(struct fl_builder *builder, size_t bytes);

/* Says that the stage lacks its reference, and passes frames through. */
void fl_builder_uncalibrated(struct fl_builder *builder);

#endif

/* What a stage's build() works with. The builder cuts the ops that it is given into passes.
 *
 * The first failure is kept, and makes every later call do nothing, so a stage need check only
 * the host memory that it writes to. */
#ifndef FL_KERNELS_COMPILER_BUILDER_H
#define FL_KERNELS_COMPILER_BUILDER_H

#include "kernels/compiler/program.h"
#include "kernels/ops/beam.h"
#include "kernels/ops/group_kinds.h"
#include "kernels/ops/kinds.h"

struct fl_builder {
    /* For stages to read. */
    const struct fl_recipe *recipe;
    struct fl_shape shape;
    const uint8_t *marks; /* the fixed ones, a byte a pixel without padding */
    int possible_marks;
    int voids;            /* those of them that make a pixel void here: see kernels/ops/voids.h */
    uint8_t *frame_marks; /* on the device, after fl_builder_scan(); NULL if frames have none */
    bool keeps_noise;     /* the pixels are counts, with the noise that the calibration measured */

    /* For stages to change. */
    struct {
        float masked, invalid; /* what voids become; `invalid` is NaN to keep them marked */
    } fill;
    struct fl_walk place; /* in the frame, as long as the pixels are only moved */
    bool lacks_dark;
    bool lacks_flat; /* transmission was asked for, but a gain map gave counts */
    const struct fl_stored_decision
        *held;              /* on the device: of a stage with FL_STAGE_HOLDS, once built */
    const float *variances; /* on the device: for a next stage with FL_STAGE_TAKES_VARIANCES */

    /* The builder's own. */
    struct fl_program *program;
    int link;
    uint64_t built;      /* a bit for each link */
    struct fl_step open; /* the pass that is still taking ops */
    bool open_reads_marks;
    const uint32_t *only_if; /* for each job that is added */
    bool keeps_values;
    struct fl_affine in_frame;
    bool is_mapped; /* the stage has said where it takes the pixels */
    struct {
        bool keeps_values; /* the pixels are still those of the sum */
        bool is_whole;     /* and that is one of the frames' own integers */
        struct fl_walk place;
    } sum;
    bool for_display, ends_in_tones; /* pixels are shares of white; and nothing else since */
    uint64_t keys[FL_STATE_LIVES];   /* hashes of all that has made the pixels so far */
    struct {
        float *dark, *gain;
    } unpacked; /* on the host */
    uint8_t *own_marks;
    const uint8_t *device_marks;
    struct fl_findings *found;
    const struct fl_defect *found_defects;
    uint64_t scan_links;
    struct {
        const struct fl_beam_cell *cells;
        const struct fl_beam *detected;
        uint64_t links;
        int field_offset;
        double beam_min;
        bool is_read_late; /* perhaps by the last pass, or after it */
    } beam;
    struct fl_step *asides; /* steps that wait for the end of the chain */
    int aside_count;
    int after_wide; /* the steps up to the last wide pass, and the fields beside that; or 0 */
    void **temporaries;
    size_t temporary_count;
    int tally_used;
    int status;
    struct fl_error *error;
};

/* Sets `args` and `size` in the two structs below. */
#define FL_ARGS(value) .args = &(value), .size = sizeof(value)

/* Which turns of the image an op may be moved before, with no change to any bit. */
enum fl_symmetry {
    FL_SYMMETRY_NONE,
    FL_SYMMETRY_MIRRORS = FL_TURN_MIRROR_X | FL_TURN_MIRROR_Y,
    FL_SYMMETRY_ALL = FL_SYMMETRY_MIRRORS | FL_TURN_TRANSPOSE,
};

struct fl_op_spec {
    enum fl_op_kind kind;
    const void *args;
    size_t size;
    int rx, ry; /* of a wide op */
    enum fl_border border;
    int marks;   /* that it asks fl_marked() about */
    int streams; /* its args start with so many planes, which it reads everywhere by fl_stream() */
    float *pixels; /* NULL, or the temporary memory from which the first was made */
    enum fl_symmetry symmetry;
    enum fl_op_kind transposed; /* of such a near op with rx != ry: the one with them swapped */
    fl_frame_hook *hook;
    /* What an op of kernels/ops/evaluate.h carries out, on the host. */
    const struct fl_instruction *instructions;
    int instruction_count;
};

/* The extent of a job that works out a few numbers. */
#define FL_ONE_PIXEL ((struct fl_shape){1, 1})

/* A launch of its own. */
struct fl_job_spec {
    enum fl_kernel kernel;
    int op; /* an enum fl_op_kind for FL_KERNEL_each, and an fl_group_kind for FL_KERNEL_group */
    struct fl_shape extent;
    const void *args;
    size_t size;
    bool aside; /* no pixel of this frame depends on it, so it runs last and cuts no pass */
    bool ahead; /* it needs nothing of the open pass, so it runs before that and does not cut it */
    /* For an EACH op that needs nothing but the frame: it may run early, beside other jobs. */
    bool beside;
    fl_frame_hook *hook;
};

void fl_builder_op(struct fl_builder *builder, struct fl_op_spec spec);
void fl_builder_job(struct fl_builder *builder, struct fl_job_spec spec);

/* For a point op that only stores something of some rows, for jobs with `ahead` to read. If those
 * rows are few, a copy of the open pass makes them now, and the pass itself goes on uncut. */
void fl_builder_op_ahead(struct fl_builder *builder, struct fl_op_spec spec, int first, int last);

/* Runs here the fields that were set aside, whose samples must have been stored. The first runs
 * beside the last job, which must let it start only once all before are done, as a row quantile
 * does. */
void fl_builder_run_fields(struct fl_builder *builder);

/* Emits the repair of `count` defects, sorted by row, from the pixels as they are now. The ops
 * that follow find the results in `repairs.plane`. */
void fl_builder_repair(struct fl_builder *builder, struct fl_repairs repairs,
                       const struct fl_defect *defects, size_t count);

/* After fl_builder_scan(), if FL_MARK_NON_FINITE can occur: the same for this frame's own. */
void fl_builder_repair_non_finite(struct fl_builder *builder, struct fl_repairs repairs);

/* The calibration's and the shutters' marks, on the device; NULL if there are none. */
const uint8_t *fl_builder_fixed_marks(struct fl_builder *builder);

/* Has the frame's own marks put in a plane, if there can be any. */
void fl_builder_scan(struct fl_builder *builder);

/* Scans, and returns where a job finds the voids as they are now. */
struct fl_void_planes fl_builder_void_planes(struct fl_builder *builder);

/* Gives the voids this value: NaN only right before an op or a job that knows it for a void. */
void fl_builder_set_voids(struct fl_builder *builder, float value);

/* Emits a weighted sum whose weights add up to `total`, so that voids are left out and the rest
 * renormalised. `build` emits the plain sum, and may be called twice. */
typedef void fl_sum_builder(const void *context, struct fl_builder *builder);
void fl_builder_weighted_sum(struct fl_builder *builder, fl_sum_builder *build, const void *context,
                             double total);

/* Emits any other op on a window. `sparse` is its wide twin for voids, which it sees as NaN. That
 * must give the same bits where there is none, and a finite result for a void. */
void fl_builder_filter(struct fl_builder *builder, struct fl_op_spec plain, enum fl_op_kind sparse);

/* Returns whether the frame is lit, on the device, for a stage with FL_STAGE_FOLLOWS_BEAM. */
const struct fl_beam *fl_builder_beam(struct fl_builder *builder);

/* The same for a job with `ahead`, and for one that is set aside. Less then waits for it. */
const struct fl_beam *fl_builder_beam_ahead(struct fl_builder *builder);
const struct fl_beam *fl_builder_beam_aside(struct fl_builder *builder);

/* Has the beam detected for the figures at least. Unless `beam_min` is NaN, it goes by that
 * and the struct fl_field_pair at the start of the stage's report. */
void fl_builder_report_beam(struct fl_builder *builder, double beam_min);

/* For a stage that sets tones: builds a stage with FL_STAGE_HOLDS that follows it here and now, so
 * that the held picture gets the tones of the moment. */
void fl_builder_hold_first(struct fl_builder *builder);

/* Before a wide op: returns a plane with the pixels as they are now, for the ops after that one.
 * The same pass may store it, so they read it with fl_reload(). */
const float *fl_builder_copy_for_later(struct fl_builder *builder);

/* Returns a plane with the pixels as they are now, for a job to read. */
const float *fl_builder_settle(struct fl_builder *builder);

/* After fl_builder_settle(): returns a plane that a job is to fill, and from which the chain goes
 * on with its marks as they are. */
float *fl_builder_replace(struct fl_builder *builder);

/* The same for a new shape. Of the `marks` for it, which may be NULL, only FL_MARK_MASKED stays.
 * The job also fills `frame_marks`, if that is not NULL, from fl_builder_void_planes(). */
float *fl_builder_reshape(struct fl_builder *builder, struct fl_shape shape, const uint8_t *marks);

/* After fl_builder_reshape(), for a job that also marks pixels as invalid in every frame. */
struct fl_new_marks fl_builder_invalidate(struct fl_builder *builder);

/* Has the open pass store its pixels turned, as enum fl_pass_turn says. Only where there are no
 * voids.
 */
void fl_builder_turn(struct fl_builder *builder, int turn);

/* Ends the open pass in a plane of half the width and height: see fl_pass.bin_factor. Only where
 * there are no voids. */
void fl_builder_bin(struct fl_builder *builder, float factor);

/* For a stage with FL_STAGE_MOVES: where its pixels lie in the image that it was given. Without
 * this, recordings give its results no geometry. */
void fl_builder_map(struct fl_builder *builder, struct fl_affine affine);

/* For the stage with FL_STAGE_SUMS, after fl_builder_reshape(). Gives it a plane of doubles as its
 * state, from which pictures are made exactly. Returns the word to raise for a mark that the frame
 * itself does not have. */
uint32_t *fl_builder_sums(struct fl_builder *builder, int frames);

/* Whether the pixels are still the frame's, and of a type that float32 would round. */
bool fl_builder_has_wide_integers(const struct fl_builder *builder);

/* Returns the marks, for the caller to add FL_MARK_MASKED to before it emits another op. */
uint8_t *fl_builder_mask(struct fl_builder *builder);

/* Masks a defect that cannot be repaired. Earlier ops may see that or not: they left it no value.
 */
void fl_builder_give_up(struct fl_builder *builder, int x, int y);

/* Lists the defects that are not masked, row by row, in temporary memory. */
struct fl_defect *fl_builder_defects(struct fl_builder *builder, size_t *count);

/* Fails the build, as in "crop: roi lies outside the image of ...". */
void fl_builder_refuse(struct fl_builder *builder, const char *what);

/* For a stage that takes pixels for counts: fails the build if they still have gain bits. */
void fl_builder_need_counts(struct fl_builder *builder);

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

/* After fl_builder_state(), for a stage with an `image`: says that its state is a header, whose
 * first uint32_t counts the image's frames, and then the image as a plane. `header` is the one that
 * goes with a loaded image. */
void fl_builder_image(struct fl_builder *builder, const void *header, size_t header_bytes);

/* Has the stage's state start afresh whenever this reference's pixels change. */
void fl_builder_state_depends(struct fl_builder *builder, const struct fl_reference *reference);

/* Says that the stage lacks its reference, and passes frames through. */
void fl_builder_uncalibrated(struct fl_builder *builder);

#endif

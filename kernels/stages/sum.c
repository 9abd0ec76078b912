#include "kernels/compiler/builder.h"

/* begin ops */
#include "kernels/ops/raw.h"
#include "kernels/ops/voids.h"

#define FL_OPS_sum(POINT, NEAR, WIDE, EACH) EACH(sum, sum)

struct fl_sum_args {
    const double *past; /* NaN for a pixel that a frame had no data for */
    double *next;
    const float *from; /* NULL to read the frame, whose integers float32 would round */
    float *to;
    struct fl_raw raw;
    struct fl_walk in_frame;
    struct fl_void_planes voids;
    uint8_t *to_marks; /* NULL if frames have none of their own */
    uint32_t *any;     /* as in struct fl_findings; NULL if there is no scan */
    int32_t pitch;
    bool first;
};

FL_INLINE void fl_sum(const struct fl_sum_args *args, int x, int y)
{
    const int index = y * args->pitch + x, marks = fl_void_at(args->voids, index);
    const double past = args->first ? 0 : args->past[index];
    const double value =
        args->from ? args->from[index]
                   : fl_raw_value(&args->raw,
                                  fl_raw_bits(&args->raw, fl_walk_index(args->in_frame, x, y)));
    const bool is_invalid = marks & FL_MARK_INVALID || past != past;
    const double sum = marks ? past : past + value;
    args->next[index] = is_invalid ? (double)NAN : sum;
    args->to[index] = is_invalid ? 0 : (float)FL_CLAMP(sum, -FLT_MAX, FLT_MAX);
    if (!args->to_marks)
        return;
    args->to_marks[index] = is_invalid ? FL_MARK_INVALID : 0;
    /* The scan has raised it for this frame's own. */
    if (args->any && is_invalid && !(marks & FL_MARK_INVALID))
        fl_raise(args->any);
}
/* end ops */

struct params {
    int frames;
};

static void prepare(void *opaque, const void *params, const struct fl_moment *moment)
{
    struct fl_sum_args *args = opaque;
    args->past = moment->past;
    args->next = moment->next;
    args->raw = *moment->raw;
    args->first = moment->age % ((const struct params *)params)->frames == 0;
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const float *plane = fl_builder_settle(builder);
    struct fl_sum_args args = {
        .from = fl_builder_has_wide_integers(builder) ? NULL : plane,
        .in_frame = builder->place,
        .voids = fl_builder_void_planes(builder),
        .pitch = FL_PITCH(builder->shape.width),
    };
    const bool has_mask = builder->possible_marks & FL_MARK_MASKED;
    args.to = fl_builder_reshape(builder, builder->shape, has_mask ? builder->marks : NULL);
    args.to_marks = builder->frame_marks;
    args.any = fl_builder_sums(builder, ((const struct params *)opaque)->frames);
    fl_builder_job(builder, (struct fl_job_spec){FL_KERNEL_each, FL_OP_sum, builder->shape,
                                                 FL_ARGS(args), .hook = prepare});
}

static const struct fl_option options[] = {
    {.name = "frames",
     .help = "how many frames make one result",
     .type = FL_OPTION_INTEGER,
     .offset = offsetof(struct params, frames),
     .initial = "10",
     .min = 1,
     .max = 1000000},
    {0},
};

/** reference: stages sum
 *
 * The chain gives one result for every `frames` frames of a source, lit or not, and one for the
 * rest at the end of a series. A sum also ends early when the settings or the frames' shape change,
 * and when the daemon stops. A straggler ends it too, and is a sum by itself. Lost frames are not
 * made up for: the next ones take their places.
 *
 * A result has the header of its first frame, and says what it holds: `summed` is the number of
 * frames, and `summed_frames` their numbers, as runs of [first, last], if there are at most 32
 * runs. The daemon's counts and an end's `frames` still count frames. In `status`, `summed` of the
 * processed ones went into `sums` results. Recordings of raw frames have every frame.
 *
 * The sum is kept in 64 bits. If the other stages only move or measure integer pixels, the result
 * is `uint32`, or `int32` for signed frames, and is exact; what does not fit is counted as
 * `clipped`. After arithmetic, as in `jungfrau kev=12.4 | sum`, it is `float32`, which is exact
 * only up to 2^24. So ask for `--output-type uint32` or `int32` there, and let no arithmetic
 * follow the sum.
 *
 * A pixel that the detector has marked in one of the frames has no data in the sum, since it would
 * lack that frame's counts. Stages with references must come before `sum`. The stages after it see
 * one image for each sum, and every tap gives one image for each: a tap before it has the last
 * frame.
 */
const struct fl_stage fl_stage_sum = {
    .name = "sum",
    .summary = "Add up groups of frames, and give one result for each",
    .example = "frames=3",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_ONCE | FL_STAGE_SUMS | FL_STAGE_DELAYS,
    .build = build,
};

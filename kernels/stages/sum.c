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
    /* The sum of a pixel that was saturated in any frame; NaN to add such pixels like others. */
    double saturated;
    const uint8_t *raw_marks; /* the calibration's, if defects may have been repaired; or NULL */
    int32_t pitch;
    bool first;
};

FL_INLINE bool fl_sum_saturates(const struct fl_sum_args *args, int in_frame)
{
    return args->saturated > 0 &&
           fl_raw_is_saturated(&args->raw, fl_raw_bits(&args->raw, in_frame)) &&
           fl_raw_has_data(&args->raw, fl_raw_bits(&args->raw, in_frame)) &&
           !(args->raw_marks && args->raw_marks[in_frame]);
}

FL_INLINE void fl_sum(const struct fl_sum_args *args, int x, int y)
{
    const int index = y * args->pitch + x, marks = fl_void_at(args->voids, index);
    const double past = args->first ? 0 : args->past[index];
    const int in_frame = fl_walk_index(args->in_frame, x, y);
    const double value = args->from ? args->from[index]
                                    : fl_raw_value(&args->raw, fl_raw_bits(&args->raw, in_frame));
    const bool is_invalid = marks & FL_MARK_INVALID || past != past;
    const double sum = marks || past == args->saturated   ? past
                       : fl_sum_saturates(args, in_frame) ? args->saturated
                                                          : past + value;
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

/* The type's largest value is no stated level: sums of video and of made-up frames stay exact. */
static void flag_saturation(struct fl_sum_args *args, int frames, struct fl_builder *builder)
{
    const struct fl_program *program = builder->program;
    const double level = builder->recipe->saturation;
    if (!(level > 0 && builder->keeps_noise))
        return;
    args->saturated = frames * (program->input_type == FL_FLOAT32 ? level : ceil(level));
    const size_t pixels = fl_shape_pixels(program->input_shape);
    uint8_t *marks = builder->keeps_values ? NULL : fl_builder_temporary(builder, pixels);
    if (marks && fl_calibration_mark(&builder->recipe->calibration, program->input_shape, marks))
        args->raw_marks = fl_builder_memory(builder, marks, pixels);
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const int frames = ((const struct params *)opaque)->frames;
    const float *plane = fl_builder_settle(builder);
    struct fl_sum_args args = {
        .from = fl_builder_has_wide_integers(builder) ? NULL : plane,
        .in_frame = builder->place,
        .voids = fl_builder_void_planes(builder),
        .saturated = NAN,
        .pitch = FL_PITCH(builder->shape.width),
    };
    flag_saturation(&args, frames, builder);
    const bool has_mask = builder->possible_marks & FL_MARK_MASKED;
    args.to = fl_builder_reshape(builder, builder->shape, has_mask ? builder->marks : NULL);
    args.to_marks = builder->frame_marks;
    args.any = fl_builder_sums(builder, frames);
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
 * If the stream or `--saturation` gives a level, a pixel that reaches it in one of the frames is
 * saturated in the sum: it comes out as `frames` times the level, also in a sum that ends early.
 * That holds while the pixels are still single counts, as after `offset`, `gain`, `defect`, `crop`
 * and `flip`. So put `sum` before `bin`, `gaps` and filters.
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

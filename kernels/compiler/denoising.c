#include "kernels/compiler/denoising.h"

#include "kernels/ops/row_median.h"

const float *fl_poll_emit(struct fl_builder *builder, fl_frame_hook *hook)
{
    float votes[FL_POLL_QUESTIONS][FL_POLL_VOTES] = {0};
    for (int i = FL_POLL_CELLS; i < FL_POLL_VOTES; i++)
        votes[FL_POLL_GAIN][i] = INFINITY;

    struct fl_poll_args poll = {fl_builder_settle(builder), .shape = builder->shape};
    poll.voids = fl_builder_void_planes(builder);
    poll.votes = fl_builder_memory(builder, votes, sizeof votes);
    fl_builder_job(
        builder,
        (struct fl_job_spec){
            FL_KERNEL_each, FL_OP_poll, {FL_POLL_SIDE, FL_POLL_SIDE}, FL_ARGS(poll), .hook = hook});

    struct fl_row_median_args count = {poll.votes, FL_POLL_VOTES, 1, {{0, FL_POLL_VOTES}}};
    count.medians = fl_builder_memory(builder, NULL, FL_POLL_QUESTIONS * sizeof(float));
    fl_builder_job(builder, (struct fl_job_spec){FL_KERNEL_row_median,
                                                 .extent = {1, FL_POLL_QUESTIONS}, FL_ARGS(count)});
    return count.medians;
}

struct fl_noise fl_noise_choose(struct fl_builder *builder, struct fl_noise_spec spec,
                                const float *answers)
{
    struct fl_noise_model model;
    if (!builder->keeps_noise || !fl_calibration_noise(&builder->recipe->calibration, &model))
        model = (struct fl_noise_model){NAN, 0};
    const double gain = isnan(spec.gain) ? model.gain : spec.gain;
    const double read_noise = isnan(spec.read_noise) ? model.read_noise : spec.read_noise;

    struct fl_noise noise = {.floor = (float)FL_MIN(read_noise * read_noise, FLT_MAX)};
    if (isnan(gain)) {
        answers = answers ? answers : fl_poll_emit(builder, NULL);
        noise.gain = answers ? &answers[FL_POLL_GAIN] : NULL;
    } else {
        const float rounded = (float)FL_MIN(gain, FLT_MAX);
        noise.gain = fl_builder_memory(builder, &rounded, sizeof rounded);
    }
    return noise;
}

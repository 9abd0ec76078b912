/* Running a program: fitting its jobs to a frame, and keeping its state. builder.c makes one. */
#include "kernels/program.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/ops.h"

void fl_program_destroy(struct fl_program *program)
{
    if (!program)
        return;
    for (int i = 0; i < FL_MAX_LINKS; i++)
        for (int side = 0; side < 2; side++)
            if (program->states[i].memory[side])
                program->memory->give_back(program->memory, program->states[i].memory[side]);
    for (size_t i = 0; i < program->block_count; i++)
        program->memory->give_back(program->memory, program->blocks[i]);
    for (int i = 0; i < program->step_count; i++)
        free(program->steps[i].row_items);
    free(program->blocks);
    free(program->steps);
    free(program);
}

static int32_t float_bits(float value)
{
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static int32_t highest_unsaturated(enum fl_dtype dtype, double saturation)
{
    const double level = saturation > 0 ? saturation : fl_dtype_max(dtype);
    if (level > fl_dtype_max(dtype))
        return INT32_MAX;
    if (dtype != FL_FLOAT32)
        return (int32_t)(ceil(level) - 1 + (dtype == FL_UINT32 ? INT32_MIN : 0));
    /* The bits of positive floats are in their order, and those of negative ones are below. */
    return float_bits((float)level) - ((float)level >= level);
}

/* Passes over a value that no pixel of the type can have. */
static void add_marker(struct fl_raw *raw, double value)
{
    if (value < fl_dtype_min(raw->dtype) || value > fl_dtype_max(raw->dtype))
        return;
    if (raw->dtype == FL_FLOAT32)
        raw->markers[raw->marker_count++] = float_bits((float)value);
    else if (value == floor(value))
        raw->markers[raw->marker_count++] = (int32_t)(int64_t)value;
}

void fl_raw_fit(struct fl_raw *raw, const struct fl_recipe *recipe, const struct fl_frame_io *io)
{
    raw->pixels = io->input;
    raw->dtype = io->dtype;
    raw->order = io->dtype == FL_UINT32 ? INT32_MIN : 0;
    raw->highest_unsaturated = highest_unsaturated(io->dtype, recipe->saturation);
    raw->marker_count = 0;
    if (recipe->invalid.all_ones)
        add_marker(raw, fl_dtype_ones(io->dtype));
    for (int i = 0; i < recipe->invalid.count; i++)
        add_marker(raw, recipe->invalid.values[i]);
}

size_t fl_program_output_bytes(const struct fl_program *program)
{
    const struct fl_picture *last = &program->pictures[program->picture_count - 1];
    return last->offset + last->bytes;
}

/* An outlet's pass is given a tally that starts so many words later, of which it touches only the
 * first. The builder keeps those words free of reports. */
uint32_t fl_tally_clipped(const struct fl_tally *tally, int picture)
{
    uint32_t clipped;
    memcpy(&clipped, (const uint64_t *)tally + picture, sizeof clipped);
    return clipped;
}

static void fit_pass(struct fl_pass *pass, const struct fl_program *program, int picture,
                     const struct fl_frame_io *io)
{
    fl_raw_fit(&pass->raw, program->recipe, io);
    if (!pass->raw.marker_count)
        pass->marks &= ~FL_MARK_INVALID;
    pass->output.pixels = (char *)io->output + program->pictures[picture].offset;
    pass->tally = (struct fl_tally *)((uint64_t *)io->tally + picture);
}

static bool is_wide_integer(enum fl_dtype dtype)
{
    return dtype == FL_UINT32 || dtype == FL_INT32;
}

static void convert_exactly(struct fl_job *job, const struct fl_program *program,
                            const struct fl_frame_io *io)
{
    const struct fl_recipe *recipe = program->recipe;
    const struct fl_convert_args args = {
        .from = io->input,
        .from_signed = io->dtype == FL_INT32,
        .to = io->output,
        .clipped = &io->tally->clipped,
        .pedestal = recipe->pedestal,
        .lowest = (int64_t)fl_dtype_min(recipe->output_type),
        .highest = (int64_t)fl_dtype_max(recipe->output_type),
        .width = program->input_shape.width,
    };
    job->kernel = FL_KERNEL_each;
    job->each = (struct fl_each){.kind = FL_OP_convert, .width = args.width};
    memcpy(job->each.args, &args, sizeof args);
}

static void run_hook(const struct fl_program *program, const struct fl_hook *hook,
                     const struct fl_frame_io *io, struct fl_job *job)
{
    const struct fl_link_state *state = &program->states[hook->link];
    const struct fl_link *link = &program->recipe->chain.links[hook->link];
    const struct fl_moment moment = {
        .past = state->memory[0],
        .next = state->memory[1],
        .age = state->age,
        .lost = io->lost,
        .report = (char *)io->tally + state->report_offset,
        .fresh = !state->has_past,
        .cued = state->cues != link->cues,
    };
    hook->run((char *)job + hook->args_offset, link->params, &moment);
}

bool fl_program_job(const struct fl_program *program, int step_index, const struct fl_frame_io *io,
                    int first, int last, struct fl_job *job)
{
    const struct fl_step *step = &program->steps[step_index];
    *job = step->job;
    job->first = step->row_items ? (int32_t)step->row_items[first] : first;
    job->last = step->row_items ? (int32_t)step->row_items[last] : last;
    job->on_host_memory = io->on_host_memory;

    for (int i = 0; i < step->hook_count; i++)
        run_hook(program, &step->hooks[i], io, job);

    if (job->kernel == FL_KERNEL_repair) {
        fit_pass(&job->repair.before, program, 0, io);
    } else if (job->kernel == FL_KERNEL_pass) {
        fit_pass(&job->pass, program, step->picture, io);
        if (program->step_count == 1 && job->pass.op_count == 0 && is_wide_integer(io->dtype) &&
            is_wide_integer(program->recipe->output_type))
            convert_exactly(job, program, io);
    }
    return job->first < job->last;
}

void fl_program_advance(struct fl_program *program)
{
    for (int i = 0; i < program->recipe->chain.count; i++) {
        struct fl_link_state *state = &program->states[i];
        void *written = state->memory[1];
        state->memory[1] = state->memory[0];
        state->memory[0] = written;
        state->age++;
        state->cues = program->recipe->chain.links[i].cues;
        state->has_past = true;
    }
}

void fl_program_restart(struct fl_program *program)
{
    for (int i = 0; i < program->recipe->chain.count; i++)
        program->states[i].age = 0;
}

/* The first link from `index` on that changes pixels, or the chain's length. */
static int next_filter(const struct fl_chain *chain, int index)
{
    while (index < chain->count && chain->links[index].stage->flags & FL_STAGE_OBSERVES)
        index++;
    return index;
}

static void exchange(struct fl_link_state *heir, struct fl_link_state *old)
{
    if (heir->bytes != old->bytes)
        return;
    for (int side = 0; side < 2; side++) {
        void *unused = heir->memory[side];
        heir->memory[side] = old->memory[side];
        old->memory[side] = unused;
    }
    heir->age = old->age;
    heir->has_past = old->has_past;
}

/* What goes by name alone: cues that were acted on, and the state of a stage that only observes. */
static void inherit_from_namesakes(struct fl_program *program, struct fl_program *old)
{
    const struct fl_chain *chain = &program->recipe->chain, *old_chain = &old->recipe->chain;
    for (int i = 0; i < chain->count; i++) {
        program->states[i].has_past = false;
        for (int j = 0; j < old_chain->count; j++) {
            if (!fl_link_is_namesake(&chain->links[i], &old_chain->links[j]))
                continue;
            program->states[i].cues = old->states[j].cues;
            if (chain->links[i].stage->flags & FL_STAGE_OBSERVES)
                exchange(&program->states[i], &old->states[j]);
        }
    }
}

void fl_program_inherit(struct fl_program *program, struct fl_program *old)
{
    inherit_from_namesakes(program, old);
    if (!fl_shape_equal(program->input_shape, old->input_shape))
        return;

    const struct fl_chain *chain = &program->recipe->chain, *old_chain = &old->recipe->chain;
    const bool recalibrated =
        !fl_calibration_equal(&program->recipe->calibration, &old->recipe->calibration);

    for (int i = next_filter(chain, 0), j = next_filter(old_chain, 0);
         i < chain->count && j < old_chain->count;
         i = next_filter(chain, i + 1), j = next_filter(old_chain, j + 1)) {
        const struct fl_link *link = &chain->links[i], *old_link = &old_chain->links[j];
        if (link->stage != old_link->stage)
            return;
        exchange(&program->states[i], &old->states[j]);
        if (memcmp(link->params, old_link->params, link->stage->params_size) != 0 ||
            (recalibrated && link->stage->flags & FL_STAGE_CALIBRATED))
            return;
    }
}

static const void *report_of(const struct fl_program *program, const struct fl_tally *tally,
                             int link)
{
    const int offset = program->states[link].report_offset;
    return offset ? (const char *)tally + offset : NULL;
}

struct fl_advice fl_program_advise(const struct fl_program *program, const struct fl_tally *tally,
                                   struct fl_freshness freshness)
{
    for (int i = 0; i < program->recipe->chain.count; i++) {
        const struct fl_link *link = &program->recipe->chain.links[i];
        if (link->stage->advise)
            return link->stage->advise(link->params, report_of(program, tally, i), freshness);
    }
    return fl_regulation_hold(FL_REGULATION_NO_TARGET);
}

static bool repeats_later(const struct fl_chain *chain, int index)
{
    for (int i = index + 1; i < chain->count; i++)
        if (chain->links[i].stage == chain->links[index].stage)
            return true;
    return false;
}

void fl_program_report(const struct fl_program *program, const struct fl_tally *tally,
                       struct fl_reporter *reporter)
{
    const struct fl_chain *chain = &program->recipe->chain;
    for (int i = 0; i < chain->count; i++)
        if (chain->links[i].stage->report && !repeats_later(chain, i))
            chain->links[i].stage->report(chain->links[i].params, report_of(program, tally, i),
                                          reporter);
}

/* Running a program: fitting its jobs to a frame, and reading its reports. compile.c makes one. */
#include "kernels/compiler/program.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/compiler/history.h"
#include "kernels/ops/kinds.h"

void fl_program_destroy(struct fl_program *program)
{
    if (!program)
        return;
    for (int i = 0; i < FL_PROGRAM_LINKS; i++)
        for (int side = 0; side < 2; side++)
            if (program->links[i].spare[side])
                program->memory->give_back(program->memory, program->links[i].spare[side]);
    for (size_t i = 0; i < program->block_count; i++)
        program->memory->give_back(program->memory, program->blocks[i]);
    for (int i = 0; i < program->step_count; i++)
        free(program->steps[i].row_items);
    for (int i = 0; i < FL_MAX_PICTURES; i++)
        fl_blob_release(program->pictures[i].masked);
    free(program->blocks);
    free(program->steps);
    free(program);
}

int32_t fl_pixel_bits(enum fl_dtype dtype, double value)
{
    const float single = (float)value;
    int32_t bits;
    memcpy(&bits, &single, sizeof bits);
    return dtype == FL_FLOAT32 ? bits : (int32_t)(int64_t)value;
}

static int32_t highest_unsaturated(enum fl_dtype dtype, double saturation)
{
    const double level = saturation > 0 ? saturation : fl_dtype_max(dtype);
    if (level > fl_dtype_max(dtype))
        return INT32_MAX;
    if (dtype != FL_FLOAT32)
        return (int32_t)(ceil(level) - 1 + (dtype == FL_UINT32 ? INT32_MIN : 0));
    /* The bits of positive floats are in their order, and those of negative ones are below. */
    return fl_pixel_bits(dtype, level) - ((float)level >= level);
}

/* Passes over a value that no pixel of the type can have. */
static void add_marker(struct fl_raw *raw, double value)
{
    if (value < fl_dtype_min(raw->dtype) || value > fl_dtype_max(raw->dtype))
        return;
    if (raw->dtype == FL_FLOAT32 || value == floor(value))
        raw->markers[raw->marker_count++] = fl_pixel_bits(raw->dtype, value);
}

void fl_raw_read_gain_bits(struct fl_raw *raw)
{
    raw->void_gains = 1 << FL_GAIN_BITS_UNUSED;
    /* G2 counts downwards, so its last code is 0, and this makes that the highest of all. */
    raw->order = FL_ADC_MASK;
    raw->highest_unsaturated = UINT16_MAX - 1;
}

void fl_raw_fit(struct fl_raw *raw, const struct fl_recipe *recipe, enum fl_dtype dtype,
                const void *pixels)
{
    raw->pixels = pixels;
    raw->dtype = dtype;
    raw->order = dtype == FL_UINT32 ? INT32_MIN : 0;
    raw->highest_unsaturated = highest_unsaturated(dtype, recipe->saturation);
    raw->marker_count = 0;
    raw->void_gains = 0;
    if (dtype == FL_UINT16 && fl_chain_has(&recipe->chain, 0, FL_STAGE_READS_GAIN_BITS))
        fl_raw_read_gain_bits(raw);
    else if (recipe->invalid.all_ones)
        add_marker(raw, fl_dtype_ones(dtype));
    for (int i = 0; i < recipe->invalid.count; i++)
        add_marker(raw, recipe->invalid.values[i]);
}

bool fl_program_remembers(const struct fl_program *program, int link)
{
    const struct fl_link_plan *plan = &program->links[link];
    return (plan->state_bytes || plan->reads_beam) &&
           !(program->recipe->chain.links[link].flags & FL_STAGE_KEEPS_VALUES);
}

size_t fl_program_output_bytes(const struct fl_program *program)
{
    const struct fl_picture *last = &program->pictures[program->picture_count - 1];
    return last->offset + last->bytes;
}

/* An outlet's pass is given a tally that starts so many words later, of which it touches only the
 * first. */
uint32_t fl_tally_clipped(const struct fl_tally *tally, int picture)
{
    uint32_t clipped;
    memcpy(&clipped, (const uint64_t *)tally + picture, sizeof clipped);
    return clipped;
}

static void run_hook(const struct fl_program *program, const struct fl_hook *hook,
                     const struct fl_frame_io *io, struct fl_moment *moment, struct fl_job *job)
{
    static const struct fl_link none;
    const struct fl_chain *chain = &program->recipe->chain;
    const struct fl_link *link = hook->link < chain->count ? &chain->links[hook->link] : &none;
    const struct fl_link_state *state = &io->history->states[hook->link];
    moment->past = state->memory[0];
    moment->next = state->memory[1];
    moment->age = state->age;
    moment->report = (char *)io->tally + program->links[hook->link].report_offset;
    moment->fresh = !state->has_past;
    moment->cued = state->cues != link->cues && !link->image;
    moment->loaded = state->cues != link->cues && program->links[hook->link].loaded;
    if (moment->loaded)
        moment->past = program->links[hook->link].loaded;
    hook->run((char *)job + hook->args_offset, link->params, moment);
}

bool fl_program_job(const struct fl_program *program, int step_index, const struct fl_frame_io *io,
                    int first, int last, struct fl_job *job)
{
    const struct fl_step *step = &program->steps[step_index];
    *job = step->job;
    /* It may have skipped the earlier bands, whose rows the aprons of this one need. */
    if (job->only_if)
        first = 0;
    job->first = step->row_items ? (int32_t)step->row_items[first] : first;
    job->last = step->row_items ? (int32_t)step->row_items[last] : last;
    job->on_host_memory = io->on_host_memory;
    /* A job that waits for none could overwrite what the last frame still reads. */
    job->closes_frame = program->has_beside &&
                        (step->aside || step_index + 1 == program->step_count || step[1].aside);

    struct fl_raw raw = program->raw;
    raw.pixels = io->input;
    struct fl_tally *tally = (struct fl_tally *)((uint64_t *)io->tally + step->picture);
    struct fl_moment moment = {
        .lost = io->lost,
        .tally = io->tally,
        .raw = &raw,
        .beam = io->beam,
        .picture = (char *)io->output + program->pictures[step->picture].offset,
        .clipped = &tally->clipped,
    };
    for (int i = 0; i < step->hook_count; i++)
        run_hook(program, &step->hooks[i], io, &moment, job);

    /* A scan and a repair start with a pass too. */
    if (job->kernel == FL_KERNEL_pass || job->kernel == FL_KERNEL_scan ||
        job->kernel == FL_KERNEL_repair) {
        job->pass.raw = raw;
        job->pass.output.pixels = moment.picture;
        job->pass.tally = tally;
    }
    return job->first < job->last;
}

static const void *report_of(const struct fl_program *program, const struct fl_tally *tally,
                             int link)
{
    const int offset = program->links[link].report_offset;
    return offset ? (const char *)tally + offset : NULL;
}

struct fl_advice fl_program_advise(const struct fl_program *program, const struct fl_tally *tally,
                                   struct fl_freshness freshness, struct fl_regulator *regulator)
{
    for (int i = 0; i < program->recipe->chain.count; i++) {
        const struct fl_link *link = &program->recipe->chain.links[i];
        if (!link->stage->advise)
            continue;
        const struct fl_circumstances circumstances = {
            freshness, *(const struct fl_beam *)report_of(program, tally, FL_BEAM_LINK),
            program->lacks_dark, program->field_pixels, link->cues};
        return link->stage->advise(link->params, report_of(program, tally, i), &circumstances,
                                   regulator);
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
    const struct fl_beam *beam = report_of(program, tally, FL_BEAM_LINK);
    if (beam)
        reporter->flag(reporter, "beam",
                       beam->state != FL_BEAM_OFF && beam->hint != FL_BEAM_TOLD_OFF);
    for (int i = 0; i < chain->count; i++)
        if (chain->links[i].stage->report && !repeats_later(chain, i))
            chain->links[i].stage->report(chain->links[i].params, report_of(program, tally, i),
                                          reporter);
}

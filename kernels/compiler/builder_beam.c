/* The job of kernels/ops/beam_detect.h. It belongs to no stage, and runs when the first one asks.
 */
#include "kernels/compiler/builder_private.h"
#include "kernels/ops/beam_detect.h"

static int position(int cell, int offset, int side)
{
    return FL_CLAMP((2 * cell + 1) * side / (2 * FL_BEAM_GRID) - 1 + offset, 0, side - 1);
}

/* A JUNGFRAU's is its pedestal in G0. The other gains' bits make a pixel look bright, as it is. */
static const struct fl_reference *dark_of(const struct fl_builder *builder)
{
    return builder->recipe->calibration
        .references[builder->program->raw.void_gains ? FL_JUNGFRAU_PEDESTAL : FL_DARK];
}

void fl_builder_prepare_beam(struct fl_builder *builder)
{
    if (!fl_chain_has(&builder->recipe->chain, 0, FL_STAGE_FOLLOWS_BEAM))
        return;
    const struct fl_reference *dark = dark_of(builder);
    const struct fl_shape shape = builder->shape;
    struct fl_beam_cell *cells = fl_builder_temporary(builder, FL_BEAM_CELLS * sizeof *cells);
    for (int cell = 0; cells && cell < FL_BEAM_CELLS; cell++) {
        for (int i = 0; i < 4; i++) {
            const int pixel = position(cell / FL_BEAM_GRID, i / 2, shape.height) * shape.width +
                              position(cell % FL_BEAM_GRID, i % 2, shape.width);
            cells[cell].pixels[i] = pixel;
            cells[cell].darks[i] = builder->marks[pixel] ? NAN : dark ? dark->values[pixel] : 0;
        }
    }
    builder->beam.cells = fl_builder_memory(builder, cells, FL_BEAM_CELLS * sizeof *cells);
}

static void bind_frame(void *opaque, const void *params, const struct fl_moment *moment)
{
    (void)params;
    struct fl_beam_args *args = opaque;
    args->raw = *moment->raw;
    args->past = moment->fresh ? NULL : moment->past;
    args->next = moment->next;
    args->report = moment->report;
    args->hint = moment->beam;
    args->new_series = moment->age == 0;
    if (args->field_offset)
        args->field =
            (const struct fl_field_pair *)((const char *)moment->tally + args->field_offset);
}

static void emit(struct fl_builder *builder, uint64_t links, bool aside)
{
    const int link = builder->link;
    builder->link = FL_BEAM_LINK;
    const struct fl_reference *dark = dark_of(builder);
    const struct fl_beam_args args = {
        .cells = builder->beam.cells,
        .rows = fl_builder_memory(builder, NULL, sizeof *args.rows),
        .field_offset = builder->beam.field_offset,
        .beam_min = builder->beam.beam_min,
        .drift = dark ? dark->mean / 8 : 0,
        .beam = fl_builder_memory(builder, NULL, sizeof *args.beam),
        .holds = fl_chain_has(&builder->recipe->chain, 0, FL_STAGE_HOLDS),
    };
    fl_builder_state(builder, sizeof *args.next);
    fl_builder_report(builder, sizeof *args.report);
    struct fl_step step = fl_builder_step_of(
        builder, (struct fl_job_spec){FL_KERNEL_beam, .extent = FL_ONE_PIXEL, FL_ARGS(args),
                                      .aside = aside, .hook = bind_frame});
    step.links = links;
    step.job.beside = aside;
    fl_builder_add_step(builder, &step);
    builder->beam.detected = args.beam;
    builder->link = link;
}

const struct fl_beam *fl_builder_beam_ahead(struct fl_builder *builder)
{
    builder->program->links[builder->link].reads_beam = true;
    if (!builder->beam.detected)
        emit(builder, fl_builder_link_bit(builder), false);
    return builder->beam.detected;
}

const struct fl_beam *fl_builder_beam(struct fl_builder *builder)
{
    builder->beam.is_read_late = true;
    return fl_builder_beam_ahead(builder);
}

const struct fl_beam *fl_builder_beam_aside(struct fl_builder *builder)
{
    if (!builder->beam.detected &&
        !fl_chain_has(&builder->recipe->chain, builder->link + 1, FL_STAGE_FOLLOWS_BEAM))
        emit(builder, fl_builder_link_bit(builder), true);
    return fl_builder_beam(builder);
}

void fl_builder_report_beam(struct fl_builder *builder, double beam_min)
{
    builder->beam.links = fl_builder_link_bit(builder);
    if (isnan(beam_min))
        return;
    builder->beam.beam_min = beam_min;
    builder->beam.field_offset = builder->program->links[builder->link].report_offset;
}

void fl_builder_finish_beam(struct fl_builder *builder)
{
    if (builder->beam.links && !builder->beam.detected)
        emit(builder, builder->beam.links, true);

    /* A pass lets the next job start only once all before it are done. The last frame has then
     * done with the beam, unless that was its own last pass, and reads it. */
    bool is_free = !builder->beam.is_read_late;
    for (int i = 0; i < builder->program->step_count; i++) {
        struct fl_job *job = &builder->program->steps[i].job;
        is_free |= job->kernel == FL_KERNEL_pass;
        job->beside |= job->kernel == FL_KERNEL_beam && is_free;
    }
}

/** reference: stages The beam
 *
 * The chain decides once for each frame whether it is lit, and `stats` has the answer as `beam`.
 * An unlit frame changes nothing that `denoise`, `temporal`, `average`, `subtract`, `peak`,
 * `roadmap`, `hold`, `window` or `regulate` has learnt, so a pulsed beam needs no option. `lag` and
 * `recursive` treat all frames alike.
 *
 * The first of these that applies decides:
 *
 * 1. The frame's header has `beam`, true or false. This is the only sure way.
 * 2. A `regulate` before the other stages has `beam_min`, or has a `target` and there is no
 *    dark. The frame is lit if [its field](#regulate) is.
 * 3. The image itself, sampled in 32 x 32 cells of 2 x 2 good pixels. Its level is their mean
 *    above the dark, and its noise is the scatter of neighbours. The table applies.
 *
 * | The level is | The frame is |
 * |---|---|
 * | above the noise, for the first time | lit |
 * | that of single photons: there is no dark, and neighbours scatter as Poisson counts do | lit, however low, since a photon counter has no afterglow |
 * | at least 1/16 of that of recent lit frames; 1/8 straight after a pulse, from the second pulse on | lit |
 * | lower, and within the noise of 0, or of an even offset that the series began with | unlit |
 * | lower, and fading as a scintillator's afterglow does | unlit |
 * | lower, but twice that of the frame before | lit: a pulse at a lower dose |
 * | lower, but at least 1/256, and steady: down by under 1.5 % from the frame before and by under 40 % since it fell | lit, from the second such frame on: a thick patient |
 * | lower, but at least 1/128, and steady to 2 % for 4 frames | lit |
 * | lower still, but steady to 2 % for 32 frames, and four times the noise | lit |
 *
 * Without a dark, a detector's offset looks like a weak beam, so load a dark or send `beam`.
 * Also send `beam` if an afterglow or a drifted offset can stay steady above 1/256 of the beam's
 * level, since that looks like a thick patient.
 *
 * Until a series has had a lit frame, its frames count as lit, so that darks can be averaged.
 * When the beam then comes on, the stages forget those frames, and they never enter a road map
 * from an earlier series. The same holds for frames below 8 times the noise or 1/8 of the dark,
 * as a drifted offset gives, once a frame 16 times as bright follows.
 */

/* The job of kernels/ops/beam_detect.h. It belongs to no stage, and runs when the first one asks.
 */
#include "kernels/compiler/builder_private.h"
#include "kernels/ops/beam_detect.h"

static int position(int cell, int offset, int side)
{
    return FL_CLAMP((2 * cell + 1) * side / (2 * FL_BEAM_GRID) - 1 + offset, 0, side - 1);
}

void fl_builder_prepare_beam(struct fl_builder *builder)
{
    if (!fl_chain_has(&builder->recipe->chain, 0, FL_STAGE_FOLLOWS_BEAM))
        return;
    const struct fl_reference *dark = builder->recipe->calibration.references[FL_DARK];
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
    const struct fl_reference *dark = builder->recipe->calibration.references[FL_DARK];
    const struct fl_beam_args args = {
        .cells = builder->beam.cells,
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
    fl_builder_add_step(builder, &step);
    builder->beam.verdict = args.beam;
    builder->link = link;
}

const struct fl_beam *fl_builder_beam(struct fl_builder *builder)
{
    if (!builder->beam.verdict)
        emit(builder, fl_builder_link_bit(builder), false);
    return builder->beam.verdict;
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
    if (builder->beam.links && !builder->beam.verdict)
        emit(builder, builder->beam.links, true);
}

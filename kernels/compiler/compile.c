/* Takes a builder along a chain. What is known of the pixels at each point follows from the
 * properties of the stages so far. */
#include <stdatomic.h>
#include <stdlib.h>

#include "base/fnv.h"
#include "kernels/calibration/jungfrau.h"
#include "kernels/compiler/builder_private.h"
#include "kernels/compiler/form.h"

/* Those that a stage with these flags may read. */
static uint64_t mix_references(uint64_t hash, const struct fl_calibration *calibration,
                               unsigned flags, bool sets_too)
{
    for (int i = 0; i < FL_REFERENCE_SLOTS; i++) {
        const struct fl_reference *reference = calibration->references[i];
        if (reference &&
            flags & (reference->kind == FL_PLANE ? FL_STAGE_READS_PLANES : FL_STAGE_CALIBRATED) &&
            (sets_too || !fl_reference_is_set(reference->kind)))
            hash = fl_fnv(hash, &reference->digest, sizeof reference->digest);
    }
    return hash;
}

/* Makes the keys stand for the pixels after this link too. */
static void extend_keys(struct fl_builder *builder, const struct fl_link *link)
{
    if (link->flags & FL_STAGE_OBSERVES)
        return;
    const int count = link->flags & FL_STAGE_KEEPS_MEANING ? 1 : FL_STATE_LIVES;
    for (int life = 0; life < count; life++) {
        uint64_t *key = &builder->keys[life];
        *key = fl_fnv_text(*key, link->stage->name);
        if (life != FL_WHILE_SAME_VIEW || link->flags & FL_STAGE_MOVES)
            *key = fl_fnv(*key, link->params, link->stage->params_size);
        if (life != FL_WHILE_SAME_VIEW)
            *key = mix_references(*key, &builder->recipe->calibration, link->flags,
                                  life == FL_WHILE_SAME_PIXELS);
    }
}

static void note_properties(struct fl_builder *builder, unsigned flags)
{
    /* A JUNGFRAU's words are proportional to the signal only in G0, so until they are converted a
     * stage may only move or measure them. */
    if (builder->recipe->has_gain_bits && builder->keeps_values &&
        !(flags & (FL_STAGE_KEEPS_VALUES | FL_STAGE_READS_GAIN_BITS)))
        fl_builder_uncalibrated(builder);
    builder->keeps_values &= (flags & FL_STAGE_KEEPS_VALUES) != 0;
    builder->sum.keeps_values &= (flags & (FL_STAGE_KEEPS_VALUES | FL_STAGE_SUMS)) != 0;
    if ((flags & (FL_STAGE_MOVES | FL_STAGE_KEEPS_VALUES)) == FL_STAGE_MOVES && !builder->is_mapped)
        builder->in_frame = (struct fl_affine){0};
    builder->is_mapped = false;
    builder->keeps_noise &= (flags & FL_STAGE_KEEPS_NOISE) != 0;
    if (!(flags & (FL_STAGE_KEEPS_MEANING | FL_STAGE_MOVES | FL_STAGE_OBSERVES)))
        builder->ends_in_tones = false;
    if (flags & FL_STAGE_FILLS && isnan(builder->fill.invalid))
        builder->fill.invalid = 0;
    if (flags & FL_STAGE_TONES) {
        builder->for_display = builder->ends_in_tones = true;
        builder->fill.masked = builder->fill.invalid = 0;
    }
}

static void build_link(struct fl_builder *builder)
{
    const struct fl_link *link = &builder->recipe->chain.links[builder->link];
    struct fl_link_plan *plan = &builder->program->links[builder->link];
    /* What a stage that only observes has learnt holds whatever comes before it. */
    const uint64_t input =
        link->flags & FL_STAGE_OBSERVES ? 0 : builder->keys[link->stage->state_lives];
    plan->key = fl_fnv_text(input, link->stage->name);
    plan->name = fl_link_name_hash(link);
    link->stage->build(link->params, builder);
    builder->built |= fl_builder_link_bit(builder);
}

void fl_builder_hold_first(struct fl_builder *builder)
{
    const struct fl_chain *chain = &builder->recipe->chain;
    const unsigned passable = FL_STAGE_OBSERVES | FL_STAGE_MOVES | FL_STAGE_KEEPS_NOISE;
    const int own = builder->link;
    int next = own + 1;
    while (next < chain->count && chain->links[next].flags & passable &&
           !(chain->links[next].flags & FL_STAGE_HOLDS))
        next++;
    if (next < chain->count && chain->links[next].flags & FL_STAGE_HOLDS) {
        builder->link = next;
        build_link(builder);
        builder->link = own;
    }
}

static void build_chain(struct fl_builder *builder)
{
    const struct fl_chain *chain = &builder->recipe->chain;
    const bool has_dark = builder->recipe->calibration.references[FL_DARK];
    uint64_t view = fl_fnv(FL_FNV_START, &builder->shape, sizeof builder->shape);
    view = fl_fnv(view, &builder->recipe->origin, sizeof builder->recipe->origin);
    for (int life = 0; life < FL_STATE_LIVES; life++)
        builder->keys[life] = view;
    builder->program->links[FL_BEAM_LINK].key = fl_fnv(view, &has_dark, sizeof has_dark);

    fl_builder_open(builder, NULL);
    fl_builder_prepare_beam(builder);
    fl_builder_keep(builder, 0);
    for (; builder->link < chain->count && builder->status == 0; builder->link++) {
        const struct fl_link *link = &chain->links[builder->link];
        if (!(builder->built & fl_builder_link_bit(builder)))
            build_link(builder);
        fl_builder_free_temporaries(builder);
        note_properties(builder, link->flags);
        extend_keys(builder, link);
        fl_builder_keep(builder, 1 + builder->link);
        fl_builder_serve_outlets(builder, link->name);
    }
    fl_builder_finish_pictures(builder);
    fl_builder_finish_beam(builder);
    fl_builder_finish_scan(builder);
    for (int i = 0; i < builder->aside_count; i++)
        fl_builder_add_last(builder, &builder->asides[i]);
    fl_builder_free_temporaries(builder);
    fl_program_pair_passes(builder->program);
}

int fl_program_build(struct fl_program **out, const struct fl_recipe *recipe, struct fl_shape shape,
                     enum fl_dtype dtype, struct fl_memory *memory, struct fl_error *error)
{
    static _Atomic uint64_t programs;
    const int rc = fl_calibration_fits(&recipe->calibration, shape, error);
    if (rc < 0)
        return rc;

    struct fl_builder builder = {
        .recipe = recipe,
        .shape = shape,
        .fill = {.invalid = NAN},
        .place = {.along = 1, .down = shape.width},
        .keeps_values = true,
        .in_frame = FL_AFFINE_IDENTITY,
        .keeps_noise = true,
        .tally_used = offsetof(struct fl_tally, reports),
        .error = error,
    };
    struct fl_program *program = fl_builder_needs(&builder, calloc(1, sizeof *program), "host");
    uint8_t *marks = builder.own_marks =
        fl_builder_needs(&builder, malloc(fl_shape_pixels(shape)), "host");
    if (program && marks) {
        *program = (struct fl_program){
            recipe, memory, ++programs, shape, .input_type = dtype, .calibrated = true};
        fl_raw_fit(&program->raw, recipe, dtype, NULL);
        if (program->raw.void_gains)
            program->raw.void_gains |= fl_jungfrau_lacking_gains(&recipe->calibration);
        builder.program = program;
        builder.marks = marks;
        builder.possible_marks =
            fl_calibration_mark(&recipe->calibration, shape, marks) | FL_MARK_SATURATED |
            (program->raw.marker_count || program->raw.void_gains ? FL_MARK_INVALID : 0) |
            (dtype == FL_FLOAT32 ? FL_MARK_NON_FINITE : 0);
        builder.voids = builder.possible_marks & FL_MARKS_VOID;
        build_chain(&builder);
    }
    free(builder.own_marks);
    free(builder.unpacked.dark);
    free(builder.unpacked.gain);
    free(builder.asides);
    free(builder.temporaries);

    if (builder.status < 0)
        fl_program_destroy(program);
    else
        *out = program;
    return builder.status;
}

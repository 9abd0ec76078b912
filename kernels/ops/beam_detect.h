/* Detects the beam from a sparse grid of the raw frame, whose cells give its level and its noise.
 *
 * A frame far below the recent lit ones is a scintillator's afterglow or a thick patient. The
 * first keeps fading, and the second does not. A photon counter has no afterglow, so there any
 * counts are light, however few.
 *
 * Cells are added as a tree: neighbours, then neighbouring pairs, and so on. */
#ifndef FL_KERNELS_OPS_BEAM_DETECT_H
#define FL_KERNELS_OPS_BEAM_DETECT_H

#include "kernels/ops/beam.h"
#include "kernels/ops/exposure.h"
#include "kernels/ops/raw.h"

enum {
    FL_BEAM_GRID = 32, /* cells of 2 x 2 pixels along a side */
    FL_BEAM_CELLS = FL_BEAM_GRID * FL_BEAM_GRID,
    FL_BEAM_PATIENCE = 32, /* frames over which even a slow afterglow fades by 2 % */
    FL_BEAM_SETTLING = 4,  /* the same for one that is still above a 128th */
};

/* A panel's afterglow starts at up to some 5 % of the signal. */
#define FL_BEAM_DIM_RATIO 16.0
/* Once the beam is seen to pulse, a frame between pulses may be twice as bright. */
#define FL_BEAM_PULSE_RATIO 8.0
/* At fewer counts a pixel, the cells of a lit frame may all be empty. */
#define FL_BEAM_SPARSE (16.0 / (4 * FL_BEAM_CELLS))

struct fl_beam_cell {
    uint32_t pixels[4];
    float darks[4]; /* NaN for a pixel that is masked or a defect */
};

struct fl_beam_sums {
    double level, noise, count;
    /* Of the cells that have counts and no dark: their chi-square, and their number. */
    float scatter, hit;
};

FL_INLINE struct fl_beam_sums fl_beam_add(struct fl_beam_sums a, struct fl_beam_sums b)
{
    const struct fl_beam_sums sums = {a.level + b.level, a.noise + b.noise, a.count + b.count,
                                      a.scatter + b.scatter, a.hit + b.hit};
    return sums;
}

/* The GPU's working memory. */
struct fl_beam_rows {
    struct fl_beam_sums sums[FL_BEAM_GRID];
    uint32_t done; /* 0 between frames */
};

struct fl_beam_memory {
    double recent; /* the level of the lit frames; 0 before the first */
    double last;   /* of the frame before */
    double onset;  /* above which the next frame shows that this one was not lit */
    double offset; /* the level before the beam came on, if it was too even to be light; or 0 */
    /* Since the last lit frame. */
    double first_dim, checked_dim, settled_dim;
    uint32_t dim_frames;
    bool pulsed;             /* the last lit frame was a rise back from a gap */
    enum fl_beam_state best; /* of the series: FL_BEAM_ON, _FAINT or _NEVER */
};

struct fl_beam_args {
    struct fl_raw raw;
    const struct fl_beam_cell *cells;
    struct fl_beam_rows *rows;
    /* Where in the tally a stage has the field to go by in place of the grid; or 0. */
    int32_t field_offset;
    const struct fl_field_pair *field;
    double beam_min;
    double drift; /* the most that the offset is taken to rise above the dark */
    const struct fl_beam_memory *past; /* NULL if there is none */
    struct fl_beam_memory *next;
    struct fl_beam *beam, *report;
    enum fl_beam_hint hint;
    bool new_series;
    bool holds; /* a held picture outlasts its series, and so must the knowledge that it was lit */
};

FL_INLINE struct fl_beam_sums fl_beam_read(const struct fl_beam_args *args, int number)
{
    const struct fl_beam_cell cell = args->cells[number];
    const struct fl_beam_sums nothing = {0, 0, 0, 0, 0};
    int32_t bits[4];
    fl_raw_gather(&args->raw, cell.pixels, 4, bits);
    double signal[4];
    bool whole = true, bare = true;
    FL_UNROLL
    for (int i = 0; i < 4; i++) {
        signal[i] = fl_raw_value(&args->raw, bits[i]) - cell.darks[i];
        whole &= fl_raw_has_data(&args->raw, bits[i]) & !isnan(cell.darks[i]);
        bare &= cell.darks[i] == 0;
    }
    /* The difference of the diagonals is blind to slopes. For white noise its mean magnitude is
     * 1.596 standard deviations. */
    const double one = signal[0] + signal[3], other = signal[1] + signal[2];
    struct fl_beam_sums sums = {(one + other) / 4, fabs(one - other) / 1.596, 1, 0, 0};
    if (bare && one + other >= 1) {
        /* Cut at three standard deviations, for the cells that a spot falls on. */
        sums.scatter = (float)fmin((one - other) * (one - other) / (one + other), 9.0);
        sums.hit = 1;
    }
    return whole ? sums : nothing;
}

/* Single photons scatter as Poisson has it. After a bright frame, a few are taken for strays. */
FL_INLINE bool fl_beam_is_counted(const struct fl_beam_memory *memory, struct fl_beam_sums sums)
{
    return sums.scatter > 0.6F * sums.hit && sums.scatter < 1.4F * sums.hit &&
           (sums.hit >= 16 || memory->recent < FL_BEAM_DIM_RATIO * FL_BEAM_SPARSE);
}

FL_INLINE bool fl_beam_is_dim(const struct fl_beam_memory *memory, double level)
{
    return level < memory->recent / (memory->pulsed ? FL_BEAM_PULSE_RATIO : FL_BEAM_DIM_RATIO);
}

FL_INLINE bool fl_beam_shows(const struct fl_beam_memory *memory, double level, double noise)
{
    if (memory->recent <= 0)
        return level > noise;
    if (!fl_beam_is_dim(memory, level))
        return true;
    if (level <= memory->offset + noise || memory->dim_frames == 0)
        return false;

    const bool rises = level > 2 * (FL_MAX(memory->last, 0.0) + noise);
    /* A drifted offset is steady too, but is less than this. */
    const bool stays = level >= 0.985 * memory->last && level >= 0.6 * memory->first_dim &&
                       memory->first_dim >= level / 2 && level >= memory->recent / 256;
    const bool settles = memory->dim_frames % FL_BEAM_SETTLING == 0 &&
                         level >= 0.98 * memory->settled_dim && level >= memory->recent / 128;
    const bool lasts = memory->dim_frames % FL_BEAM_PATIENCE == 0 &&
                       level >= 0.98 * memory->checked_dim && level > 4 * noise;
    return rises || stays || settles || lasts;
}

/* Returns whether the beam has come on only with this frame. */
FL_INLINE bool fl_beam_note_lit(struct fl_beam_memory *memory, double level, bool beyond_doubt)
{
    const bool onset =
        memory->best == FL_BEAM_NEVER
            ? level > memory->onset
            : memory->best == FL_BEAM_FAINT && level > FL_BEAM_DIM_RATIO * memory->recent;
    if (memory->best != FL_BEAM_ON)
        memory->best = beyond_doubt ? FL_BEAM_ON : FL_BEAM_FAINT;
    const bool is_dim = fl_beam_is_dim(memory, level);
    memory->pulsed = memory->recent > 0 && level > FL_BEAM_PULSE_RATIO * memory->last;
    /* It does not follow a fall, since the last frames of a run are often half lit. */
    const double kept = level < 0.9 * memory->last ? 1 : 0.8;
    memory->recent = is_dim ? level : FL_MAX(level, kept * memory->recent);
    memory->dim_frames = 0;
    return onset;
}

FL_INLINE void fl_beam_note_unlit(struct fl_beam_memory *memory, double level)
{
    if (memory->dim_frames == 0)
        memory->first_dim = level;
    if (memory->dim_frames % FL_BEAM_SETTLING == 0)
        memory->settled_dim = level;
    if (memory->dim_frames % FL_BEAM_PATIENCE == 0)
        memory->checked_dim = level;
    memory->dim_frames = memory->dim_frames % FL_BEAM_PATIENCE + 1;
    /* An offset does not go off. */
    if (memory->best == FL_BEAM_FAINT)
        memory->best = FL_BEAM_ON;
}

FL_INLINE void fl_beam_detect(const struct fl_beam_args *args, struct fl_beam_sums sums)
{
    const struct fl_beam_memory blank = {0, 0, 0, 0, 0, 0, 0, 0, false, FL_BEAM_NEVER};
    struct fl_beam_memory memory = args->past ? *args->past : blank;
    if (args->new_series && !(args->holds && memory.best == FL_BEAM_ON))
        memory.best = FL_BEAM_NEVER;

    /* A frame with no cell to go by, or none of a sparse beam's counts, is like the last. */
    const bool seen =
        sums.count > 0 && !(sums.level == 0 && memory.last > 0 && memory.last < FL_BEAM_SPARSE);
    const bool counted = fl_beam_is_counted(&memory, sums);
    const double level = seen ? sums.level / sums.count : memory.last;
    const double noise = seen ? sums.noise / sums.count : 0;
    const bool is_told = args->hint != FL_BEAM_UNTOLD;
    const bool lit = is_told       ? args->hint == FL_BEAM_TOLD_ON
                     : args->field ? fl_field_is_lit(args->field, args->beam_min)
                     : seen        ? counted || fl_beam_shows(&memory, level, noise)
                                   : memory.dim_frames == 0;

    struct fl_beam beam = {(float)FL_CLAMP(level, -FLT_MAX, FLT_MAX), FL_BEAM_OFF, args->hint,
                           false};
    const bool beyond_doubt =
        is_told || args->field || counted || level > FL_MAX(8 * noise, args->drift);
    const bool was_on = memory.best == FL_BEAM_ON;
    if (lit)
        beam.onset =
            fl_beam_note_lit(&memory, level, beyond_doubt) && !(counted && level < FL_BEAM_SPARSE);
    else
        fl_beam_note_unlit(&memory, level);
    if (lit || (memory.best == FL_BEAM_NEVER && !args->field))
        beam.state = memory.best;
    if (!was_on && !beam.onset)
        memory.offset = memory.best != FL_BEAM_ON && noise * noise < level ? level : 0;
    memory.last = level;
    memory.onset = FL_MAX(level, 0.0) * (level > noise ? FL_BEAM_DIM_RATIO : 2);
    *args->next = memory;
    *args->beam = *args->report = beam;
}

#endif

/* The work of kernels/ops/spectral.h on one strip of blocks. The frame and the shifted average are
 * transformed. A Kalman filter then blends them bin by bin, a Wiener filter shrinks the blend by
 * the noise that is left in it, and both go back to pixels.
 *
 * Powers are in units of the noise that is expected, so 1 means that there is nothing else. The
 * constants were fitted together, to moving scenes of two anatomies at two doses. */
#ifndef FL_KERNELS_OPS_SPECTRAL_STRIP_H
#define FL_KERNELS_OPS_SPECTRAL_STRIP_H

#include "kernels/ops/lapped.h"

enum {
    FL_SPECTRUM_PITCH = FL_BLOCK_SIDE + 1,
    FL_SPECTRUM_VALUES = FL_BLOCK_SIDE * FL_SPECTRUM_PITCH,
    FL_BINS_OF_ITEM = 4, /* and as many of the opposite slant */
};

/* The new frame's share where nothing changes. */
#define FL_LEAST_WEIGHT 0.03F
/* Only some of a young block's pixels are as young. */
#define FL_YOUTH_WEIGHT 0.77F

enum fl_spectral_total {
    FL_SUM_LEVEL,
    FL_SUM_KNOWN, /* pixels of the frame or the average */
    FL_SUM_NEW,   /* of the frame alone */
    FL_SUM_LOST,  /* of the average alone */
    FL_SPECTRAL_SUMS,
};

struct fl_spectral_scratch {
    /* A bin's real part is at (row, column) of a tile, and its imaginary part 8 columns on. */
    fl_strip_value now[FL_SPECTRUM_VALUES];  /* the frame, and then the blend */
    fl_strip_value then[FL_SPECTRUM_VALUES]; /* the average, the frame less that, and the result */
    fl_strip_value surprises[FL_SPECTRAL_BINS];
    fl_strip_value powers[FL_SPECTRAL_BINS];
    fl_strip_value signals[FL_SPECTRAL_BINS]; /* the evidence for signal that a bin has by itself */
    fl_strip_value lines[FL_SPECTRAL_BINS];
    fl_strip_value rays[2][FL_SPECTRAL_RAYS];
    fl_strip_value sums[FL_SPECTRAL_SUMS][FL_BLOCK_ITEMS];
};

struct fl_strip {
    const struct fl_spectral_args *args;
    struct fl_spectral_scratch *scratch;
    int first, row; /* of its blocks */
    float lift, rescale;
    float *next;                                          /* where its memory goes */
    const float *memory, *above, *below, *before, *after; /* its own, and its neighbours' */
    fl_blocks shift_x, shift_y;
    fl_block_mask is_last;  /* of its row */
    fl_block_mask is_lost;  /* the frame lacks most of its pixels, so its memory stays as it was */
    fl_blocks level, fresh; /* its mean with the lift, and the share of its pixels that are new */
    /* The share of a frame's variance that its newest pixels have left, before and after this. */
    fl_blocks youth, next_youth;
    fl_blocks excess, trust; /* as FL_SPECTRAL_EXCESS; and 4 over all factors on the variance */
};

FL_INLINE int fl_row_mirror(int i, int count)
{
    i = i < 0 ? -1 - i : i;
    return i < count ? i : FL_MAX(2 * count - 1 - i, 0);
}

/* Within the range of fl_root(), and of the squares that follow. */
FL_INLINE fl_blocks fl_blocks_magnitude(fl_blocks x)
{
    return fl_blocks_cap(fl_abs(x), 4 * FL_FLOW_MAX_LEVEL) + 1e-30F;
}

/* With the sign of x, so that it can be undone. */
FL_INLINE fl_blocks fl_blocks_root(fl_blocks x)
{
    return fl_from_bits(fl_bits(fl_root(fl_blocks_magnitude(x))) | (fl_bits(x) & INT32_MIN));
}

FL_INLINE struct fl_phasor fl_bin_load(fl_strip_value *tile, int row, int column)
{
    const struct fl_phasor bin = {fl_blocks_load(tile[row * FL_SPECTRUM_PITCH + column]),
                                  fl_blocks_load(tile[row * FL_SPECTRUM_PITCH + column + 8])};
    return bin;
}

FL_INLINE void fl_bin_store(fl_strip_value *tile, int row, int column, struct fl_phasor bin)
{
    fl_blocks_store(tile[row * FL_SPECTRUM_PITCH + column], bin.re);
    fl_blocks_store(tile[row * FL_SPECTRUM_PITCH + column + 8], bin.im);
}

FL_INLINE fl_blocks fl_bin_power(struct fl_phasor bin)
{
    return bin.re * bin.re + bin.im * bin.im;
}

/* The mean of a bin's four neighbours. Past an edge of the spectrum lies the opposite slant. */
FL_INLINE fl_blocks fl_bins_around(fl_strip_value *bins, int row, int column)
{
    const int own = row * FL_SPECTRAL_BIN_PITCH + column;
    const int opposite = (row ^ 8) * FL_SPECTRAL_BIN_PITCH + column;
    return (fl_blocks_load(bins[row % 8 > 0 ? own - FL_SPECTRAL_BIN_PITCH : opposite]) +
            fl_blocks_load(bins[row % 8 < 7 ? own + FL_SPECTRAL_BIN_PITCH : opposite]) +
            fl_blocks_load(bins[column > 0 ? own - 1 : opposite]) +
            fl_blocks_load(bins[column < 7 ? own + 1 : opposite])) *
           0.25F;
}

FL_INLINE fl_blocks fl_spectral_term_of(struct fl_spectral_term term, fl_strip_value *values)
{
    return fl_blocks_load(values[term.index]) * term.weight;
}

/* A bin's memory is one word, since its trips through memory cost more than the arithmetic. From
 * the top, it has the share of a frame's variance that is left in the average; the unrest, a
 * running mean of the surprises; and a running mean of the blend's power. The last two use 8 of
 * their 10 bits, so that the words of four blocks can be added. */
#define FL_SHARE_STEPS 2047.0F
#define FL_MAX_UNREST 16.0F
#define FL_MAX_POWER 20.0F

FL_INLINE int fl_bin_word(int row, int column)
{
    return (FL_SPECTRAL_FIRST_BIN + row * FL_LAPPED_BINS + column) * FL_STRIP_BLOCKS;
}

FL_INLINE fl_block_ints fl_bin_pack(fl_blocks share, fl_blocks unrest, fl_blocks power)
{
    return fl_to_int(share * FL_SHARE_STEPS + 0.5F) << 20 |
           fl_to_int(unrest * (255 / FL_MAX_UNREST) + 0.5F) << 10 |
           fl_to_int(power * (255 / FL_MAX_POWER) + 0.5F);
}

FL_INLINE fl_blocks fl_strip_share(const struct fl_strip *strip, int word)
{
    const fl_blocks steps = fl_to_float(fl_bits(fl_blocks_load(strip->memory + word)) >> 20);
    return fl_max(steps * (strip->rescale / FL_SHARE_STEPS), strip->youth * FL_YOUTH_WEIGHT);
}

FL_INLINE void fl_strip_neighbours(const struct fl_strip *strip, int word, fl_blocks values[4])
{
    values[0] = fl_blocks_load(strip->above + word);
    values[1] = fl_blocks_load(strip->below + word);
    values[2] = fl_blocks_load_left(strip->memory + word, strip->before + word);
    values[3] = fl_select(strip->is_last, fl_blocks_load(strip->memory + word),
                          fl_blocks_load_right(strip->memory + word, strip->after + word));
}

FL_INLINE void fl_strip_remember(const struct fl_strip *strip, int word, fl_blocks value)
{
    fl_blocks_store(strip->next + word,
                    fl_select(strip->is_lost, fl_blocks_load(strip->memory + word), value));
}

/* 1 over the variance that a frame has in a bin. Rounding counts as noise. */
FL_INLINE fl_blocks fl_strip_precision(const struct fl_strip *strip, int row, int column)
{
    const struct fl_noise noise = strip->args->noise[row * FL_LAPPED_BINS + column];
    const fl_blocks variance = fl_blocks_excess(strip->level - strip->lift) * noise.gain +
                               noise.floor + strip->level * strip->level * 4e-9F;
    return strip->level * strip->trust * fl_inverse(fl_blocks_cap(variance, 1e30F) + 1e-28F);
}

/* The mean of the four cells around each block's middle. */
FL_INLINE fl_blocks fl_strip_shift(const struct fl_strip *strip, int axis)
{
    const struct fl_spectral_args *args = strip->args;
    const int columns = FL_SPECTRAL_BLOCKS(args->shape.width) - 1;
    const int rows = FL_SPECTRAL_BLOCKS(args->shape.height) - 1;
    fl_blocks sum = fl_blocks_of(0);
    FL_UNROLL
    for (int i = 0; i < 4; i++) {
        const fl_block_ints cell =
            FL_CLAMP(strip->row - i / 2, 0, rows - 1) * columns +
            fl_blocks_clamp(fl_block_numbers() + (strip->first - i % 2), columns);
        sum = sum + fl_blocks_gather(args->frame.next + args->shifts + axis, cell * 2);
    }
    return sum * 0.25F;
}

/* Youth moves with the picture, so what a pan brings in is known to be noisy as it crosses. */
FL_INLINE fl_blocks fl_strip_youth(const struct fl_strip *strip)
{
    const struct fl_spectral_args *args = strip->args;
    const fl_blocks x = strip->shift_x * (1.0F / FL_BLOCK_STEP), left = fl_round(x - 0.5F);
    const fl_blocks y = strip->shift_y * (1.0F / FL_BLOCK_STEP), top = fl_round(y - 0.5F);
    fl_blocks sum = fl_blocks_of(0);
    FL_UNROLL
    for (int i = 0; i < 4; i++) {
        const fl_block_ints column =
            fl_blocks_clamp(fl_block_numbers() + fl_to_int(left) + (strip->first + i % 2),
                            FL_SPECTRAL_BLOCKS(args->shape.width));
        const fl_block_ints row = fl_blocks_clamp(fl_to_int(top) + (strip->row + i / 2),
                                                  FL_SPECTRAL_BLOCKS(args->shape.height));
        const fl_block_ints first =
            row * FL_SPECTRAL_COLUMNS(args->shape.width) + (column & -FL_STRIP_BLOCKS);
        const fl_blocks youth =
            fl_blocks_gather(args->frame.past + args->memory + FL_SPECTRAL_YOUTH * FL_STRIP_BLOCKS,
                             first * (int)FL_SPECTRAL_WORDS + (column & (FL_STRIP_BLOCKS - 1)));
        sum = sum +
              youth * (i % 2 ? x - left : 1.0F - (x - left)) * (i / 2 ? y - top : 1.0F - (y - top));
    }
    return sum;
}

/* Where the frame or the average has no data, it takes the other's. */
FL_INLINE void fl_strip_take_pixel(const struct fl_strip *strip, int row, int column, fl_blocks now,
                                   fl_blocks then, fl_blocks sums[FL_SPECTRAL_SUMS], bool may_lack)
{
    const fl_blocks zero = fl_blocks_of(0),
                    weight = fl_blocks_of(strip->args->tables->weights[column]);
    const fl_block_mask always = zero == 0.0F;
    const fl_block_mask has_now = may_lack ? fl_blocks_known(now) : always;
    const fl_block_mask has_then = may_lack ? fl_blocks_known(then) : always;
    const fl_block_mask has_any = has_now | has_then;
    const fl_blocks own = fl_select(has_now, now, then) + strip->lift;
    const fl_blocks other = fl_select(has_then, then, now) + strip->lift;
    fl_blocks_store(strip->scratch->now[row * FL_SPECTRUM_PITCH + column],
                    fl_select(has_any, fl_blocks_root(own), fl_blocks_of(NAN)));
    fl_blocks_store(strip->scratch->then[row * FL_SPECTRUM_PITCH + column],
                    fl_select(has_any, fl_blocks_root(other), fl_blocks_of(NAN)));

    const fl_blocks known = fl_select(has_any, weight, zero);
    sums[FL_SUM_LEVEL] = sums[FL_SUM_LEVEL] + fl_blocks_magnitude(own) * known;
    sums[FL_SUM_KNOWN] = sums[FL_SUM_KNOWN] + known;
    if (may_lack) {
        sums[FL_SUM_NEW] = sums[FL_SUM_NEW] + fl_select(has_then, zero, known);
        sums[FL_SUM_LOST] = sums[FL_SUM_LOST] + fl_select(has_now, zero, known);
    }
}

/* The average is shifted by whole pixels here, and by the rest in its transform. */
FL_INLINE void fl_strip_read(struct fl_strip *strip)
{
    const struct fl_spectral_args *args = strip->args;
    struct fl_spectral_scratch *scratch = strip->scratch;
    const int width = args->shape.width, height = args->shape.height, pitch = FL_PITCH(width);
    const fl_block_ints along = fl_to_int(fl_round(strip->shift_x));
    const fl_block_ints down = fl_to_int(fl_round(strip->shift_y));
    const fl_blocks zero = fl_blocks_of(0);
    const float *average = args->frame.past + args->average;

    FL_FOR_ITEMS (row) {
        const int y = fl_row_mirror((strip->row - 1) * FL_BLOCK_STEP + row, height);
        const fl_block_ints from_y = fl_blocks_clamp(y + down, height);
        const fl_blocks rescale =
            fl_select(from_y == y + down, fl_blocks_of(strip->rescale != 0 ? strip->rescale : NAN),
                      fl_blocks_of(NAN));
        const int ahead = y * pitch + (strip->first + FL_STRIP_BLOCKS) * FL_BLOCK_STEP;
        fl_blocks_expect(args->plane + ahead, FL_STRIP_BLOCKS * FL_BLOCK_STEP);
        fl_blocks_expect(average + ahead, FL_STRIP_BLOCKS * FL_BLOCK_STEP);

        fl_blocks sums[FL_SPECTRAL_SUMS] = {zero, zero, zero, zero};
        FL_ROLLED
        for (int half = 0; half < 2; half++) {
            const fl_block_ints x =
                (fl_block_numbers() + (strip->first - 1 + half)) * (int)FL_BLOCK_STEP;
            fl_blocks now[FL_BLOCK_STEP], then[FL_BLOCK_STEP];
            fl_blocks_read(now, args->plane, width, fl_block_ints_of(y * pitch), x,
                           fl_block_ints_of(0), false);
            fl_blocks_read(then, average, width, from_y * pitch, x, along, true);
            fl_blocks all = zero;
            FL_UNROLL
            for (int i = 0; i < FL_BLOCK_STEP; i++) {
                then[i] = then[i] * rescale;
                all = all + (now[i] + then[i]);
            }
            if (fl_blocks_all(fl_blocks_known(all))) {
                FL_UNROLL
                for (int i = 0; i < FL_BLOCK_STEP; i++)
                    fl_strip_take_pixel(strip, row, half * FL_BLOCK_STEP + i, now[i], then[i], sums,
                                        false);
            } else {
                FL_IN_REGISTERS
                for (int i = 0; i < FL_BLOCK_STEP; i++)
                    fl_strip_take_pixel(strip, row, half * FL_BLOCK_STEP + i, now[i], then[i], sums,
                                        true);
            }
        }
        FL_UNROLL
        for (int i = 0; i < FL_SPECTRAL_SUMS; i++)
            fl_blocks_store(scratch->sums[i][row], sums[i] * args->tables->weights[row]);
    }
    FL_STRIP_BARRIER();

    const fl_blocks per_known = fl_inverse(fl_blocks_total(scratch->sums[FL_SUM_KNOWN]) + 1e-20F);
    strip->level = fl_blocks_total(scratch->sums[FL_SUM_LEVEL]) * per_known + 1e-30F;
    strip->fresh = fl_blocks_cap(fl_blocks_total(scratch->sums[FL_SUM_NEW]) * per_known, 1);
    strip->is_lost = fl_blocks_total(scratch->sums[FL_SUM_LOST]) * per_known > 0.5F;
}

/* Where neither has data, the block's level stands in. */
FL_INLINE void fl_strip_transform_lines(const struct fl_strip *strip, bool columns)
{
    const fl_blocks shift = columns ? strip->shift_y : strip->shift_x, fill = fl_root(strip->level);
    const int apart = columns ? 1 : FL_SPECTRUM_PITCH, step = columns ? FL_SPECTRUM_PITCH : 1;
    FL_FOR_ITEMS (item) {
        FL_UNROLL
        for (int shifted = 0; shifted < 2; shifted++) {
            fl_strip_value *tile = shifted ? strip->scratch->then : strip->scratch->now;
            fl_blocks line[FL_BLOCK_SIDE];
            fl_line_load(line, tile + item * apart, step);
            FL_UNROLL
            for (int i = 0; i < FL_BLOCK_SIDE; i++)
                line[i] = columns ? fl_select(fl_blocks_known(line[i]), line[i], fill) : line[i];
            if (shifted)
                fl_lapped_forward_shifted(line, shift - fl_round(shift));
            else
                fl_lapped_forward(line);
            fl_line_store(line, tile + item * apart, step);
        }
    }
    FL_STRIP_BARRIER();
}

/* The four products of cosines and sines become the bins of the two slants. */
FL_INLINE struct fl_phasor fl_bin_of_products(struct fl_phasor cosines, struct fl_phasor sines,
                                              int slant)
{
    const struct fl_phasor bin = {slant ? cosines.re + sines.im : cosines.re - sines.im,
                                  slant ? cosines.im - sines.re : cosines.im + sines.re};
    return bin;
}

/* A surprise is the power of the change in a bin. */
FL_INLINE void fl_strip_compare(const struct fl_strip *strip)
{
    struct fl_spectral_scratch *scratch = strip->scratch;
    FL_FOR_ITEMS (item) {
        fl_blocks small = fl_blocks_of(0);
        FL_IN_REGISTERS
        for (int i = 0; i < FL_BINS_OF_ITEM; i++) {
            const int first = item % 8, column = item / 8 * FL_BINS_OF_ITEM + i;
            const fl_blocks precision = fl_strip_precision(strip, first, column);
            const struct fl_phasor products[4] = {fl_bin_load(scratch->now, first, column),
                                                  fl_bin_load(scratch->now, first + 8, column),
                                                  fl_bin_load(scratch->then, first, column),
                                                  fl_bin_load(scratch->then, first + 8, column)};
            FL_UNROLL
            for (int slant = 0; slant < 2; slant++) {
                const int row = first + 8 * slant, bin = row * FL_SPECTRAL_BIN_PITCH + column;
                const struct fl_phasor now = fl_bin_of_products(products[0], products[1], slant);
                const struct fl_phasor then = fl_bin_of_products(products[2], products[3], slant);
                const struct fl_phasor change = {now.re - then.re, now.im - then.im};
                const fl_blocks share = fl_strip_share(strip, fl_bin_word(row, column));
                const fl_blocks per_change = precision * fl_inverse(share + 1.0F);
                fl_bin_store(scratch->now, row, column, now);
                fl_bin_store(scratch->then, row, column, change);
                fl_blocks_store(scratch->surprises[bin],
                                fl_blocks_cap(fl_bin_power(change) * per_change, 57.0F));
                fl_blocks_store(scratch->signals[bin], per_change); /* until it is blended */
                small = small + fl_blocks_cap(fl_bin_power(change) * per_change, 2);
            }
        }
        fl_blocks_store(scratch->sums[0][item], small);
    }
    FL_STRIP_BARRIER();
}

FL_INLINE fl_blocks fl_strip_excess(const struct fl_strip *strip)
{
    const int word = FL_SPECTRAL_EXCESS * FL_STRIP_BLOCKS;
    fl_blocks around[4];
    fl_strip_neighbours(strip, word, around);
    return fl_blocks_mix(fl_blocks_load(strip->memory + word),
                         (around[0] + around[1] + around[2] + around[3]) * 0.25F, 0.6F);
}

/* Motion surprises a few bins much, and noise beyond the model's all of them a little. Cut off at
 * 2, the surprises of the right model have a mean of 0.86. */
FL_INLINE void fl_strip_adapt(const struct fl_strip *strip)
{
    const fl_blocks mean =
        fl_blocks_total(strip->scratch->sums[0]) * (1.0F / (FL_BLOCK_SIDE * FL_LAPPED_BINS));
    const fl_blocks factor = (strip->excess + 1.0F) * ((mean - 0.95F) * 0.7F + 1.0F);
    fl_strip_remember(strip, FL_SPECTRAL_EXCESS * FL_STRIP_BLOCKS,
                      fl_blocks_cap(fl_blocks_excess(factor - 1.0F), strip->args->adapts ? 15 : 0) +
                          0.0F);
}

/* A wire that is too faint for any bin stands out along its ray, the more so if it was near there
 * in the frames before. */
FL_INLINE void fl_strip_find_lines(const struct fl_strip *strip)
{
    struct fl_spectral_scratch *scratch = strip->scratch;
    FL_FOR_ITEMS (ray) {
        fl_blocks sum = fl_blocks_of(0);
        FL_UNROLL
        for (int i = 0; i < FL_SPECTRAL_RAY_BINS; i++)
            sum =
                sum + fl_spectral_term_of(strip->args->tables->of_rays[ray][i], scratch->surprises);
        fl_blocks_store(scratch->rays[0][ray], sum);
    }
    FL_STRIP_BARRIER();

    const fl_blocks mean = fl_blocks_total(scratch->rays[0]) * (1.0F / FL_SPECTRAL_RAYS);
    FL_FOR_ITEMS (ray) {
        const int word = ray * FL_STRIP_BLOCKS;
        const fl_blocks now = fl_blocks_load(scratch->rays[0][ray]);
        const fl_blocks own = fl_blocks_load(strip->memory + word);
        fl_blocks around[4];
        fl_strip_neighbours(strip, word, around);
        const fl_blocks before =
            fl_blocks_mix(own, (around[0] + around[1] + around[2] + around[3]) * 0.25F, 0.66F);
        const fl_blocks next = fl_blocks_mix(before, fl_blocks_cap(now, 5.9F), 0.49F);
        fl_strip_remember(strip, word, next + (1.0F - next) * strip->fresh);
        fl_blocks_store(
            scratch->rays[1][ray],
            fl_blocks_excess(now + (before - 1.0F) * 2.6F - (mean - 1.0F) * 0.47F - 3.9F) * 2.7F);
    }
    FL_STRIP_BARRIER();
}

/* A bin on its way through the blend. */
struct fl_bin {
    fl_blocks share, unrest;
    fl_blocks nearby; /* the power that the blocks around had in it */
    fl_blocks moved;  /* the variance of how far the truth has left the average, as a power */
};

FL_INLINE struct fl_bin fl_strip_recall(const struct fl_strip *strip, int row, int column)
{
    const int word = fl_bin_word(row, column);
    fl_blocks_expect(strip->below + word + FL_SPECTRAL_WORDS * FL_STRIP_BLOCKS, FL_STRIP_BLOCKS);
    fl_blocks around[4];
    fl_strip_neighbours(strip, word, around);
    const fl_block_ints own = fl_bits(fl_blocks_load(strip->memory + word));
    const fl_block_ints sums = (fl_bits(around[0]) & 0xfffff) + (fl_bits(around[1]) & 0xfffff) +
                               (fl_bits(around[2]) & 0xfffff) + (fl_bits(around[3]) & 0xfffff);
    const fl_blocks unrest =
        fl_blocks_mix(fl_to_float(own >> 10 & 0x3ff), fl_to_float(sums >> 10) * 0.25F, 0.74F);
    const struct fl_bin bin = {fl_strip_share(strip, word), unrest * (FL_MAX_UNREST / 255),
                               fl_to_float(sums & 0x3ff) * (FL_MAX_POWER / 255 / 4),
                               fl_blocks_of(0)};
    return bin;
}

/* The truth has moved if the surprise is large, or if there have been many nearby of late.
 * That is likelier at low frequencies, and where there is a signal to move. */
FL_INLINE void fl_strip_judge(const struct fl_strip *strip, int row, int column, struct fl_bin *bin)
{
    struct fl_spectral_scratch *scratch = strip->scratch;
    const int index = row * FL_SPECTRAL_BIN_PITCH + column;
    const fl_blocks change = fl_bin_power(fl_bin_load(scratch->then, row, column));
    const fl_blocks own = fl_blocks_cap(change * fl_blocks_load(scratch->signals[index]), 1e6F);
    const float threshold = 6.4F + 0.48F * strip->args->tables->frequencies[index];
    const fl_blocks excess = fl_blocks_excess(own + (bin->unrest - 1.0F) * 19.0F - threshold);
    const fl_blocks signal = bin->nearby * fl_inverse(bin->nearby + 5.2F);
    bin->moved =
        excess * (0.069F + excess * 0.0018F) * fl_blocks_mix(fl_blocks_of(1), signal, 0.64F) +
        fl_blocks_load(scratch->lines[index]);

    const fl_blocks surprise =
        fl_blocks_mix(fl_bins_around(scratch->surprises, row, column), own, 0.86F);
    const fl_blocks unrest =
        fl_blocks_mix(bin->unrest, fl_blocks_cap(surprise, FL_MAX_UNREST), 0.11F);
    bin->unrest = unrest + (1.0F - unrest) * strip->fresh;
}

/* The Kalman filter's step. Returns the share of a frame's variance that is left. */
FL_INLINE fl_blocks fl_strip_update(const struct fl_strip *strip, int row, int column,
                                    struct fl_bin bin)
{
    struct fl_spectral_scratch *scratch = strip->scratch;
    const fl_blocks kept = fl_min(fl_inverse((bin.share + 1.0F) * (bin.moved + 1.0F)),
                                  fl_blocks_cap(1.0F - strip->fresh, 1 - FL_LEAST_WEIGHT));
    const struct fl_phasor now = fl_bin_load(scratch->now, row, column);
    const struct fl_phasor change = fl_bin_load(scratch->then, row, column);
    const struct fl_phasor removed = {change.re * kept, change.im * kept};
    const struct fl_phasor blend = {now.re - removed.re, now.im - removed.im};
    fl_bin_store(scratch->now, row, column, blend);
    fl_bin_store(scratch->then, row, column, removed);

    const fl_blocks left = kept * kept * bin.share + (1.0F - kept) * (1.0F - kept);
    return fl_blocks_cap(fl_max(left, strip->next_youth * FL_YOUTH_WEIGHT), 1);
}

/* One block's power in a bin is a poor measure of the signal, so that of the blocks around helps.
 * It is from the last frame, which spares a launch. Where the noise has risen since, it counts
 * less. */
FL_INLINE void fl_strip_weigh(const struct fl_strip *strip, int row, int column, struct fl_bin bin,
                              fl_blocks left)
{
    struct fl_spectral_scratch *scratch = strip->scratch;
    const int index = row * FL_SPECTRAL_BIN_PITCH + column;
    const fl_blocks per_left = fl_inverse(left);
    const fl_blocks per_noise =
        fl_blocks_load(scratch->signals[index]) * (bin.share + 1.0F) * per_left;
    const fl_blocks power =
        fl_blocks_cap(fl_bin_power(fl_bin_load(scratch->now, row, column)) * per_noise, 1e9F);
    const fl_blocks capped = fl_blocks_cap(power, 11.0F);
    fl_blocks seen = 1.0F + (bin.nearby - 1.0F) * fl_blocks_cap(bin.share * per_left * 6.8F, 1);
    seen = seen + (capped - seen) * strip->fresh;

    const float threshold = 1.6F + 0.095F * strip->args->tables->frequencies[index];
    fl_blocks_store(scratch->powers[index], capped);
    fl_blocks_store(scratch->signals[index], power * 0.14F + seen * 0.45F - threshold);
    const fl_blocks mean = fl_blocks_mix(seen, fl_blocks_cap(power, FL_MAX_POWER), 0.56F);
    fl_strip_remember(strip, fl_bin_word(row, column),
                      fl_from_bits(fl_bin_pack(left, bin.unrest, mean)));
}

/* Spreads what the rays have found over a row of bins. */
FL_INLINE void fl_strip_spread_lines(const struct fl_strip *strip, int row, bool has_none)
{
    const struct fl_spectral_tables *tables = strip->args->tables;
    fl_strip_value *lines = strip->scratch->lines + row * FL_SPECTRAL_BIN_PITCH;
    const uint16_t *first_terms = tables->first_terms + row * FL_SPECTRAL_BIN_PITCH;
    FL_UNROLL
    for (int column = 0; column < FL_LAPPED_BINS; column++)
        fl_blocks_store(lines[column], fl_blocks_of(0));
    if (has_none)
        return;
    FL_ROLLED
    for (int column = 0; column < FL_LAPPED_BINS; column++) {
        fl_blocks sum = fl_blocks_of(0);
        FL_ROLLED
        for (int i = first_terms[column]; i < first_terms[column + 1]; i++)
            sum = sum + fl_spectral_term_of(tables->of_bins[i], strip->scratch->rays[1]);
        fl_blocks_store(lines[column], sum);
    }
}

/* In several short loops, so that a CPU overlaps the divisions of neighbouring bins. */
FL_INLINE void fl_strip_blend(const struct fl_strip *strip)
{
    const bool has_no_lines = fl_blocks_all(fl_blocks_total(strip->scratch->rays[1]) == 0.0F);
    FL_FOR_ITEMS (row) {
        fl_strip_spread_lines(strip, row, has_no_lines);
        struct fl_bin bins[FL_LAPPED_BINS];
        fl_blocks left[FL_LAPPED_BINS];
        FL_IN_REGISTERS
        for (int column = 0; column < FL_LAPPED_BINS; column++)
            bins[column] = fl_strip_recall(strip, row, column);
        FL_IN_REGISTERS
        for (int column = 0; column < FL_LAPPED_BINS; column++)
            fl_strip_judge(strip, row, column, &bins[column]);
        FL_IN_REGISTERS
        for (int column = 0; column < FL_LAPPED_BINS; column++)
            left[column] = fl_strip_update(strip, row, column, bins[column]);
        FL_IN_REGISTERS
        for (int column = 0; column < FL_LAPPED_BINS; column++)
            fl_strip_weigh(strip, row, column, bins[column], left[column]);
    }
    FL_STRIP_BARRIER();
}

/* The reverse of fl_bin_of_products(). */
FL_INLINE void fl_bins_store_products(fl_strip_value *tile, int row, int column,
                                      const struct fl_phasor bins[2])
{
    const struct fl_phasor cosines = {(bins[0].re + bins[1].re) * 0.5F,
                                      (bins[0].im + bins[1].im) * 0.5F};
    const struct fl_phasor sines = {(bins[0].im - bins[1].im) * 0.5F,
                                    (bins[1].re - bins[0].re) * 0.5F};
    fl_bin_store(tile, row, column, cosines);
    fl_bin_store(tile, row + 8, column, sines);
}

FL_INLINE void fl_strip_shrink(const struct fl_strip *strip)
{
    struct fl_spectral_scratch *scratch = strip->scratch;
    FL_FOR_ITEMS (item) {
        fl_blocks removed = fl_blocks_of(0);
        FL_IN_REGISTERS
        for (int i = 0; i < FL_BINS_OF_ITEM; i++) {
            const int first = item % 8, column = item / 8 * FL_BINS_OF_ITEM + i;
            struct fl_phasor blends[2], results[2];
            FL_UNROLL
            for (int slant = 0; slant < 2; slant++) {
                const int row = first + 8 * slant, bin = row * FL_SPECTRAL_BIN_PITCH + column;
                const fl_blocks excess =
                    fl_blocks_excess(fl_blocks_load(scratch->signals[bin]) +
                                     fl_bins_around(scratch->powers, row, column) * 0.21F) *
                    0.82F;
                const fl_blocks signal =
                    excess * (1.0F + excess * 0.066F) + fl_blocks_load(scratch->lines[bin]) * 1.5F;
                /* The first bins hold the level. */
                const fl_blocks noise =
                    first + column ? fl_inverse(signal + 1.0F) : fl_blocks_of(0);
                const struct fl_phasor blend = fl_bin_load(scratch->now, row, column);
                const struct fl_phasor by_time = fl_bin_load(scratch->then, row, column);
                const struct fl_phasor by_space = {blend.re * noise, blend.im * noise};
                const struct fl_phasor all = {by_time.re + by_space.re, by_time.im + by_space.im};
                const struct fl_phasor result = {blend.re - by_space.re, blend.im - by_space.im};
                removed = removed + fl_bin_power(all);
                blends[slant] = blend;
                results[slant] = result;
            }
            fl_bins_store_products(scratch->now, first, column, blends);
            fl_bins_store_products(scratch->then, first, column, results);
        }
        fl_blocks_store(scratch->sums[0][item], removed);
    }
    FL_STRIP_BARRIER();
}

/* The mean of squares exceeds the square of the mean by the variance. So the result gets back the
 * variance that was removed, and keeps the frame's mean at any dose. */
FL_INLINE fl_blocks fl_strip_bias(const struct fl_strip *strip)
{
    const fl_blocks mean = fl_blocks_load(strip->scratch->then[0]) * (1.0F / 64);
    const fl_blocks variance = fl_blocks_total(strip->scratch->sums[0]) * (1.0F / 8192);
    const fl_blocks rise = fl_root(mean * mean + variance + 1e-30F) - fl_abs(mean);
    return fl_select(mean < 0.0F, -rise, rise) * 64.0F;
}

FL_INLINE void fl_strip_write(const struct fl_strip *strip)
{
    const struct fl_spectral_args *args = strip->args;
    struct fl_spectral_scratch *scratch = strip->scratch;
    FL_FOR_ITEMS (column) {
        if (column == 0)
            fl_blocks_store(scratch->then[0],
                            fl_blocks_load(scratch->then[0]) + fl_strip_bias(strip));
        FL_ROLLED
        for (int result = 0; result < 2; result++) {
            fl_strip_value *values = (result ? scratch->then : scratch->now) + column;
            fl_blocks line[FL_BLOCK_SIDE];
            fl_line_load(line, values, FL_SPECTRUM_PITCH);
            fl_lapped_inverse(line);
            fl_line_store(line, values, FL_SPECTRUM_PITCH);
        }
    }
    FL_STRIP_BARRIER();

    const int pitch = FL_PITCH(args->shape.width), x = strip->first * FL_BLOCK_STEP;
    const size_t plane = (size_t)pitch * args->shape.height;
    FL_FOR_ITEMS (row) {
        const int y = (strip->row - 1) * FL_BLOCK_STEP + row;
        FL_IN_REGISTERS
        for (int result = 0; result < 2; result++) {
            fl_blocks line[FL_BLOCK_SIDE];
            fl_line_load(line, (result ? scratch->then : scratch->now) + row * FL_SPECTRUM_PITCH,
                         1);
            fl_lapped_inverse(line);
            FL_UNROLL
            for (int i = 0; i < FL_BLOCK_STEP; i++)
                line[FL_BLOCK_STEP + i] = line[FL_BLOCK_STEP + i] + fl_blocks_next(line[i]);
            if (y < 0 || y >= args->shape.height)
                continue;

            const int part = 2 * result + row / FL_BLOCK_STEP;
            float *parts = args->parts + (size_t)y * pitch;
            if (x > 0)
                fl_blocks_store_first_run(
                    parts + FL_SPECTRAL_PARTS * plane + x - (1 + part) * FL_BLOCK_STEP, line);
            fl_blocks_store_runs(parts + part * plane, x, pitch, line + FL_BLOCK_STEP);
        }
    }
}

FL_INLINE void fl_strip_find_memory(struct fl_strip *strip, const float *past)
{
    const struct fl_shape shape = strip->args->shape;
    const bool has_past = strip->rescale != 0;
    const int across = FL_SPECTRAL_WORDS * FL_STRIP_BLOCKS, last = FL_STRIP_BLOCKS - 1;
    const int down = FL_SPECTRAL_WORDS * FL_SPECTRAL_COLUMNS(shape.width);
    const int blocks_left = FL_SPECTRAL_BLOCKS(shape.width) - strip->first;
    const float *own = has_past ? past : strip->args->tables->blank + FL_MAX_STRIP_BLOCKS;
    strip->memory = own;
    strip->above = has_past && strip->row > 0 ? own - down : own;
    strip->below = has_past && strip->row + 1 < FL_SPECTRAL_BLOCKS(shape.height) ? own + down : own;
    strip->before = has_past && strip->first > 0 ? own - across + last : own;
    strip->after = has_past && blocks_left > FL_STRIP_BLOCKS ? own + across : own;
    strip->is_last = fl_block_numbers() + 1 >= blocks_left;
}

/* `first` is a multiple of FL_STRIP_BLOCKS. The memory of a strip lies together, word by word. */
FL_INLINE void fl_spectral_strip(const struct fl_spectral_args *args, int first, int row,
                                 struct fl_spectral_scratch *scratch)
{
    const size_t blocks_before = (size_t)row * FL_SPECTRAL_COLUMNS(args->shape.width) + first;
    const float *past = args->frame.past + args->memory + blocks_before * FL_SPECTRAL_WORDS;
    float *next = args->frame.next + args->memory + blocks_before * FL_SPECTRAL_WORDS;
    if (!args->conditions->lit) {
        FL_FOR_ITEMS (item) {
            for (int word = item; word < FL_SPECTRAL_WORDS; word += FL_BLOCK_ITEMS)
                fl_blocks_store(next + word * FL_STRIP_BLOCKS,
                                fl_blocks_load(past + word * FL_STRIP_BLOCKS));
        }
        return;
    }

    struct fl_strip strip = {
        args, scratch, first, row, args->conditions->lift, args->conditions->rescale, next};
    fl_strip_find_memory(&strip, past);
    strip.shift_x = fl_strip_shift(&strip, 0);
    strip.shift_y = fl_strip_shift(&strip, 1);
    strip.youth = strip.rescale != 0 ? fl_strip_youth(&strip) : fl_blocks_of(1);
    fl_strip_read(&strip);
    const fl_blocks aged = strip.youth * fl_inverse(strip.youth + 1.0F);
    strip.next_youth = aged + (1.0F - aged) * strip.fresh;
    FL_FOR_ITEMS (item) {
        if (item == 0)
            fl_strip_remember(&strip, FL_SPECTRAL_YOUTH * FL_STRIP_BLOCKS, strip.next_youth);
    }

    fl_strip_transform_lines(&strip, true);
    fl_strip_transform_lines(&strip, false);
    strip.excess = args->adapts ? fl_strip_excess(&strip) : fl_blocks_of(0);
    strip.trust = fl_inverse(strip.excess + 1.0F) * (4 / args->strength);
    fl_strip_compare(&strip);
    FL_FOR_ITEMS (item) {
        if (item == 0)
            fl_strip_adapt(&strip);
    }
    fl_strip_find_lines(&strip);
    fl_strip_blend(&strip);
    fl_strip_shrink(&strip);
    fl_strip_write(&strip);
}

#endif

/* kernels/ops/blocks.h for the CPU: a strip is as many blocks as a vector has lanes, and one thread
 * does all its items in turn. */
#ifndef FL_KERNELS_CPU_BLOCKS_H
#define FL_KERNELS_CPU_BLOCKS_H

#include <string.h>

typedef fl_lanes fl_blocks;
typedef fl_ints fl_block_ints;
typedef fl_mask fl_block_mask;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `item` */
#define FL_FOR_ITEMS(item) FL_ROLLED for (int item = 0; item < FL_BLOCK_ITEMS; item++)
#define FL_IN_REGISTERS FL_ROLLED
#define FL_STRIP_BARRIER() ((void)0)

/* So many numbers, from `n` on. */
#define FL_NUMBERS_4(n) (n), (n) + 1, (n) + 2, (n) + 3
#define FL_NUMBERS_8(n) FL_NUMBERS_4(n), FL_NUMBERS_4((n) + 4)
#define FL_NUMBERS_16(n) FL_NUMBERS_8(n), FL_NUMBERS_8((n) + 8)
#define FL_NUMBERS_PASTED(lanes, n) FL_NUMBERS_##lanes(n)
#define FL_NUMBERS(lanes, n) FL_NUMBERS_PASTED(lanes, n)

#define fl_blocks_of fl_splat
#define fl_block_ints_of fl_splat_int
#define fl_blocks_gather_aligned_runs fl_blocks_gather_runs
#define fl_block_numbers fl_lane_numbers

FL_INLINE bool fl_blocks_all(fl_block_mask mask)
{
    return !fl_any(~mask);
}

/* A strip goes along too many rows at once for the processor's own prefetcher. */
FL_INLINE void fl_blocks_expect(const float *values, int count)
{
    FL_UNROLL
    for (int i = 0; i < count; i += 16)
        __builtin_prefetch(values + i, 0, 2);
}

FL_INLINE fl_blocks fl_blocks_load(const float *values)
{
    return *(const fl_lanes *)values;
}

FL_INLINE fl_blocks fl_blocks_load_left(const float *values, const float *before)
{
    return fl_select(fl_lane_numbers() == 0, fl_splat(*before), fl_blocks_load(values - 1));
}

FL_INLINE fl_blocks fl_blocks_load_right(const float *values, const float *after)
{
    return fl_select(fl_lane_numbers() == FL_LANES - 1, fl_splat(*after),
                     fl_blocks_load(values + 1));
}

FL_INLINE fl_blocks fl_blocks_next(fl_blocks x)
{
    return __builtin_shufflevector(x, fl_splat(0), FL_NUMBERS(FL_LANES, 1));
}

FL_INLINE void fl_blocks_store(float *values, fl_blocks x)
{
    *(fl_lanes *)values = x;
}

FL_INLINE fl_blocks fl_blocks_gather(const float *values, fl_block_ints indices)
{
#if defined(__AVX512F__)
    return _mm512_i32gather_ps((__m512i)indices, values, sizeof *values);
#elif defined(__AVX2__)
    return _mm256_i32gather_ps(values, (__m256i)indices, sizeof *values);
#else
    return (fl_lanes){values[indices[0]], values[indices[1]], values[indices[2]],
                      values[indices[3]]};
#endif
}

/* The lanes of two vectors in turn, from lane `n` of each on. */
#define FL_ZIP_4(n) (n), (n) + FL_LANES, (n) + 1, (n) + 1 + FL_LANES
#define FL_ZIP_8(n) FL_ZIP_4(n), FL_ZIP_4((n) + 2)
#define FL_ZIP_16(n) FL_ZIP_8(n), FL_ZIP_8((n) + 4)
#define FL_ZIP_PASTED(lanes, n) FL_ZIP_##lanes(n)
#define FL_ZIP(lanes, n) FL_ZIP_PASTED(lanes, n)

/* Interleaves the first half of the floats with the second. */
FL_INLINE void fl_blocks_zip(fl_blocks values[FL_BLOCK_STEP])
{
    fl_lanes zipped[FL_BLOCK_STEP];
    FL_UNROLL
    for (int i = 0; i < FL_BLOCK_STEP / 2; i++) {
        const fl_lanes a = values[i], b = values[i + FL_BLOCK_STEP / 2];
        zipped[2 * i] = __builtin_shufflevector(a, b, FL_ZIP(FL_LANES, 0));
        zipped[2 * i + 1] = __builtin_shufflevector(a, b, FL_ZIP(FL_LANES, FL_LANES / 2));
    }
    memcpy(values, zipped, sizeof zipped);
}

/* Turns `rows` rows of floats, one after the other, into as many columns. */
FL_INLINE void fl_blocks_transpose(fl_blocks values[FL_BLOCK_STEP], int rows)
{
#if FL_LANES == 8
    /* AVX2 interleaves within the halves of a vector, so those are sorted last. */
    (void)rows;
    fl_lanes pairs[8], quads[8];
    FL_UNROLL
    for (int i = 0; i < 8; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(values[i], values[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(values[i], values[i + 1]);
    }
    FL_UNROLL
    for (int i = 0; i < 8; i += 2) {
        const int from = i / 4 * 4 + i / 2 % 2;
        quads[i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        quads[i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
    }
    FL_UNROLL
    for (int i = 0; i < 4; i++) {
        values[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        values[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
#else
    FL_UNROLL
    for (int done = 1; done < rows; done *= 2)
        fl_blocks_zip(values);
#endif
}

FL_INLINE void fl_blocks_gather_runs(fl_blocks runs[FL_BLOCK_STEP], const float *values,
                                     fl_block_ints indices)
{
    FL_UNROLL
    for (int i = 0; i < FL_LANES; i++)
        memcpy((float *)runs + i * FL_BLOCK_STEP, values + indices[i],
               FL_BLOCK_STEP * sizeof *values);
    fl_blocks_transpose(runs, FL_LANES);
}

FL_INLINE void fl_blocks_store_first_run(float *to, const fl_blocks runs[FL_BLOCK_STEP])
{
    FL_UNROLL
    for (int i = 0; i < FL_BLOCK_STEP; i++)
        to[i] = runs[i][0];
}

FL_INLINE void fl_blocks_store_runs(float *row, int x, int pitch, fl_blocks runs[FL_BLOCK_STEP])
{
    fl_blocks_expect(row + x + FL_LANES * FL_BLOCK_STEP, FL_LANES * FL_BLOCK_STEP);
    fl_blocks_transpose(runs, FL_BLOCK_STEP);
    FL_UNROLL
    for (int i = 0; i < FL_LANES * FL_BLOCK_STEP; i += FL_BLOCK_STEP) {
        if (x + i < pitch)
            memcpy(row + x + i, (const float *)runs + i, FL_BLOCK_STEP * sizeof *row);
    }
}

#endif

/* A column is one byte of every plane, and holds eight elements. A vector takes as many columns as
 * it has bytes: bits are transposed between vectors, and bytes by interleaving them, so the planes
 * are read once and the elements written once. */
#include "proto/codec/shuffle.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#ifdef __SSE2__
#include <immintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#ifdef FL_KEEP_LOOPS
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

/* Interleaving works within lanes of 16 bytes. */
enum {
    LANE = 16,
    WIDEST_ELEMENT = 4,
};

#if defined __AVX512BW__
typedef __m512i vector;
#define ZIP(half, a, b) _mm512_unpack##half##_epi8(a, b)
#elif defined __AVX2__
typedef __m256i vector;
#define ZIP(half, a, b) _mm256_unpack##half##_epi8(a, b)
#elif defined __SSE2__
typedef __m128i vector;
#define ZIP(half, a, b) _mm_unpack##half##_epi8(a, b)
#else
typedef uint8_t vector __attribute__((vector_size(LANE)));
#define ZIP_lo 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define ZIP_hi 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#define ZIP(half, a, b) __builtin_shufflevector(a, b, ZIP_##half)
#endif
typedef uint64_t words __attribute__((vector_size(sizeof(vector))));

#if defined __AVX512BW__
INLINE vector load_lanes(const uint8_t *at, size_t step)
{
    const __m256i low = _mm256_loadu2_m128i((const void *)(at + step), (const void *)at);
    const __m256i high =
        _mm256_loadu2_m128i((const void *)(at + 3 * step), (const void *)(at + 2 * step));
    return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

INLINE void store_lanes(uint8_t *at, size_t step, vector lanes)
{
    _mm_storeu_si128((void *)at, _mm512_castsi512_si128(lanes));
    _mm_storeu_si128((void *)(at + step), _mm512_extracti32x4_epi32(lanes, 1));
    _mm_storeu_si128((void *)(at + 2 * step), _mm512_extracti32x4_epi32(lanes, 2));
    _mm_storeu_si128((void *)(at + 3 * step), _mm512_extracti32x4_epi32(lanes, 3));
}
#elif defined __AVX2__
INLINE vector load_lanes(const uint8_t *at, size_t step)
{
    return _mm256_loadu2_m128i((const void *)(at + step), (const void *)at);
}

INLINE void store_lanes(uint8_t *at, size_t step, vector lanes)
{
    _mm256_storeu2_m128i((void *)(at + step), (void *)at, lanes);
}
#else
INLINE vector load_lanes(const uint8_t *at, size_t step)
{
    (void)step;
    vector lane;
    memcpy(&lane, at, LANE);
    return lane;
}

INLINE void store_lanes(uint8_t *at, size_t step, vector lane)
{
    (void)step;
    memcpy(at, &lane, LANE);
}
#endif

/* In every byte, bit b of row k changes places with bit k of row b. */
INLINE void transpose_bits(vector *rows, size_t step)
{
    static const uint64_t low_bits[] = {0x5555555555555555, 0x3333333333333333, 0x0F0F0F0F0F0F0F0F};
    UNROLLED
    for (int level = 0; level < 3; level++) {
        const int distance = 1 << level;
        UNROLLED
        for (int k = 0; k < 8; k++) {
            if (k & distance)
                continue;
            const words a = (words)rows[k * step], b = (words)rows[(k + distance) * step];
            const words differing = (a >> distance ^ b) & low_bits[level];
            rows[k * step] = (vector)(a ^ differing << distance);
            rows[(k + distance) * step] = (vector)(b ^ differing);
        }
    }
}

/* A byte's index is its row and then its place in the lane. Each round rotates that by a bit. */
INLINE void interleave(vector *rows, size_t count, int rounds)
{
    UNROLLED
    for (int round = 0; round < rounds; round++) {
        vector zipped[8 * WIDEST_ELEMENT];
        UNROLLED
        for (size_t i = 0; i < count / 2; i++) {
            zipped[2 * i] = ZIP(lo, rows[i], rows[i + count / 2]);
            zipped[2 * i + 1] = ZIP(hi, rows[i], rows[i + count / 2]);
        }
        UNROLLED
        for (size_t i = 0; i < count; i++)
            rows[i] = zipped[i];
    }
}

INLINE void unshuffle_vector(uint8_t *elements, const uint8_t *planes, size_t columns, size_t size)
{
    vector rows[8 * WIDEST_ELEMENT];
    UNROLLED
    for (size_t byte = 0; byte < size; byte++) {
        UNROLLED
        for (size_t bit = 0; bit < 8; bit++)
            memcpy(&rows[bit * size + byte], planes + (8 * byte + bit) * columns, sizeof(vector));
        transpose_bits(rows + byte, size);
    }
    interleave(rows, 8 * size, __builtin_ctzl(8 * size));
    UNROLLED
    for (size_t i = 0; i < 8 * size; i++)
        store_lanes(elements + i * LANE, 8 * size * LANE, rows[i]);
}

INLINE void shuffle_vector(uint8_t *planes, const uint8_t *elements, size_t columns, size_t size)
{
    vector rows[8 * WIDEST_ELEMENT];
    UNROLLED
    for (size_t i = 0; i < 8 * size; i++)
        rows[i] = load_lanes(elements + i * LANE, 8 * size * LANE);
    interleave(rows, 8 * size, __builtin_ctz(LANE));
    UNROLLED
    for (size_t byte = 0; byte < size; byte++) {
        transpose_bits(rows + byte, size);
        UNROLLED
        for (size_t bit = 0; bit < 8; bit++)
            memcpy(planes + (8 * byte + bit) * columns, &rows[bit * size + byte], sizeof(vector));
    }
}

/* Transposes the bits of eight bytes that lie apart. */
static void transpose_bytes(uint8_t *to, size_t to_step, const uint8_t *from, size_t from_step)
{
    static const uint64_t off_diagonal[] = {0x00AA00AA00AA00AA, 0x0000CCCC0000CCCC, 0xF0F0F0F0};
    uint64_t bits = 0;
    for (int i = 0; i < 8; i++)
        bits |= (uint64_t)from[i * from_step] << 8 * i;
    for (int level = 0; level < 3; level++) {
        const uint64_t differing = (bits ^ bits >> (7 << level)) & off_diagonal[level];
        bits ^= differing ^ differing << (7 << level);
    }
    for (int i = 0; i < 8; i++)
        to[i * to_step] = (uint8_t)(bits >> 8 * i);
}

/* Returns how many columns it has done. */
INLINE size_t take_vectors(uint8_t *to, const uint8_t *from, size_t columns, size_t size, bool back)
{
    size_t column = 0;
    for (; column + sizeof(vector) <= columns; column += sizeof(vector)) {
        if (back)
            unshuffle_vector(to + column * 8 * size, from + column, columns, size);
        else
            shuffle_vector(to + column, from + column * 8 * size, columns, size);
    }
    return column;
}

INLINE void transform(uint8_t *to, const uint8_t *from, size_t bytes, size_t size, bool back)
{
    const size_t columns = bytes / (8 * size);
    size_t column = size == 1   ? take_vectors(to, from, columns, 1, back)
                    : size == 2 ? take_vectors(to, from, columns, 2, back)
                    : size == 4 ? take_vectors(to, from, columns, 4, back)
                                : 0;
    for (; column < columns; column++) {
        for (size_t byte = 0; byte < size; byte++) {
            const size_t in_elements = column * 8 * size + byte;
            const size_t in_planes = 8 * byte * columns + column;
            if (back)
                transpose_bytes(to + in_elements, size, from + in_planes, columns);
            else
                transpose_bytes(to + in_planes, columns, from + in_elements, size);
        }
    }
}

static void shuffle(void *to, const void *from, size_t bytes, size_t element_bytes)
{
    transform(to, from, bytes, element_bytes, false);
}

static void unshuffle(void *to, const void *from, size_t bytes, size_t element_bytes)
{
    transform(to, from, bytes, element_bytes, true);
}

#define DEFINE(isa) const struct fl_shuffler fl_shuffler_##isa = {#isa, shuffle, unshuffle}
#define DEFINE_FOR(isa) DEFINE(isa)
DEFINE_FOR(FL_ISA);

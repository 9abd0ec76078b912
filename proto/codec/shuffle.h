/* Bitshuffle's transform. A block of elements becomes a plane for each of their bits, the lowest
 * bit of the first byte first, in which element i is bit i % 8 of byte i / 8. */
#ifndef FL_PROTO_CODEC_SHUFFLE_H
#define FL_PROTO_CODEC_SHUFFLE_H

#include <stddef.h>

/* `bytes` is a multiple of 8 elements. The two sides must not overlap, and need no alignment. */
typedef void fl_transform(void *to, const void *from, size_t bytes, size_t element_bytes);

struct fl_shuffler {
    const char *isa;
    fl_transform *shuffle, *unshuffle;
};

/* shuffle.c is compiled once for each. */
extern const struct fl_shuffler fl_shuffler_baseline, fl_shuffler_avx2, fl_shuffler_avx512;

/* Those that this CPU can run, fastest first; NULL past the last. */
static inline const struct fl_shuffler *fl_shuffler_available(int index)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw") && index-- == 0)
        return &fl_shuffler_avx512;
    if (__builtin_cpu_supports("avx2") && index-- == 0)
        return &fl_shuffler_avx2;
#endif
    return index == 0 ? &fl_shuffler_baseline : NULL;
}

#endif

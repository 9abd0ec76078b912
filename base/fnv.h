/* FNV-1a of 64 bits, for keys in memory. It is no defence against input made to collide. */
#ifndef FL_BASE_FNV_H
#define FL_BASE_FNV_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define FL_FNV_START UINT64_C(0xcbf29ce484222325)

/* `unit` is a byte in FNV proper, and may be a whole word where speed matters more. */
static inline uint64_t fl_fnv_step(uint64_t hash, uint64_t unit)
{
    return (hash ^ unit) * UINT64_C(0x100000001b3);
}

static inline uint64_t fl_fnv(uint64_t hash, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        hash = fl_fnv_step(hash, ((const uint8_t *)data)[i]);
    return hash;
}

/* With its terminator, so that two texts in a row keep their boundary. */
static inline uint64_t fl_fnv_text(uint64_t hash, const char *text)
{
    return fl_fnv(hash, text, strlen(text) + 1);
}

#endif

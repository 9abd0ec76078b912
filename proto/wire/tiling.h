/* A frame that is sent in parts of equal size, which lie in rows and columns. */
#ifndef FL_PROTO_WIRE_TILING_H
#define FL_PROTO_WIRE_TILING_H

#include <stdbool.h>
#include <stdint.h>

enum {
    FL_MAX_TILES = 256
};

/* All zero for a frame that comes whole. */
struct fl_tile_place {
    int32_t rows, columns;
    int32_t row, column; /* of one tile */
};

/* Tiles, by their index. */
struct fl_tile_set {
    uint64_t words[FL_MAX_TILES / 64];
};

static inline bool fl_tiling_is_valid(struct fl_tile_place tiling)
{
    return tiling.row >= 0 && tiling.row < tiling.rows && tiling.column >= 0 &&
           tiling.column < tiling.columns && (int64_t)tiling.rows * tiling.columns <= FL_MAX_TILES;
}

static inline int fl_tiling_count(struct fl_tile_place tiling)
{
    return tiling.rows * tiling.columns;
}

static inline int fl_tiling_index(struct fl_tile_place tiling)
{
    return tiling.row * tiling.columns + tiling.column;
}

static inline void fl_tile_set_add(struct fl_tile_set *set, int index)
{
    set->words[index / 64] |= UINT64_C(1) << index % 64;
}

static inline void fl_tile_set_remove(struct fl_tile_set *set, int index)
{
    set->words[index / 64] &= ~(UINT64_C(1) << index % 64);
}

static inline bool fl_tile_set_has(const struct fl_tile_set *set, int index)
{
    return set->words[index / 64] >> index % 64 & 1;
}

static inline int fl_tile_set_count(const struct fl_tile_set *set)
{
    int count = 0;
    for (int i = 0; i < FL_MAX_TILES / 64; i++)
        count += __builtin_popcountll(set->words[i]);
    return count;
}

#endif

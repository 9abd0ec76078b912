/* Both sweeps of a blur with a short reach, in one trip through memory. A warp goes down a strip of
 * tiles, and keeps what it has swept across in registers until the sweep down is done with it.
 *
 * That needs no exchange among threads, because the weights are the left factor both times. The
 * first product comes out transposed, and with the order of rows and columns that is chosen here,
 * each thread has just the elements that it is to give to the second. */
#ifndef FL_KERNELS_CUDA_BLUR_STRIPS_CUH
#define FL_KERNELS_CUDA_BLUR_STRIPS_CUH

#include "kernels/ops/blur.h"

/* Four codes, as a word for each of their bytes. */
struct fl_code_bytes {
    uint32_t words[FL_BLUR_CODE_BYTES];
};

FL_INLINE fl_code_bytes fl_split_codes(fl_ints codes)
{
    const uint32_t low[] = {__byte_perm(codes.lane[0], codes.lane[1], 0x5140),
                            __byte_perm(codes.lane[2], codes.lane[3], 0x5140)};
    return {{__byte_perm(low[0], low[1], 0x5410), __byte_perm(low[0], low[1], 0x7632),
             __byte_perm(__byte_perm(codes.lane[0], codes.lane[1], 0x62),
                         __byte_perm(codes.lane[2], codes.lane[3], 0x62), 0x5410)}};
}

/* 16 x 16 weights times 16 x 8 codes, of a byte each, in the layout that PTX documents. */
FL_INLINE void fl_add_product(uint32_t (&sums)[4], uint2 weights, uint32_t codes)
{
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.s32.u8.u8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
        "{%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(weights.x), "r"(weights.y), "r"(codes));
#else
    FL_UNROLL
    for (int half = 0; half < 2; half++)
        asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+r"(sums[2 * half]), "+r"(sums[2 * half + 1])
            : "r"(half ? weights.y : weights.x), "r"(codes));
#endif
}

/* REACH is the margin, in tiles. Of a tile, a thread has a quad in each of two rows, or in each of
 * two columns once that is swept across. */
template <int REACH> struct fl_blur_strip {
    static constexpr int TILE = FL_BLUR_TILE, BAND = 2 * REACH + 1;
    static constexpr int WIDTH = 2, READ = WIDTH + 2 * REACH; /* in tiles */

    struct CodeTile {
        fl_code_bytes quads[2];
    };

    const fl_blur_args &args;
    int left; /* the thread's first column */
    int line; /* its first row in a tile; the other is two further */
    uint2 weights[BAND][FL_BLUR_WEIGHT_BYTES];

    __device__ __forceinline__ fl_blur_strip(const fl_blur_args &args_, int first_column)
        : args(args_), left(first_column + threadIdx.x % 4 * FL_LANES),
          line(threadIdx.x / 8 * 4 + threadIdx.x / 4 % 2)
    {
        const auto *words =
            reinterpret_cast<const uint32_t *>(args.band) + line * 4 + threadIdx.x % 4;
        FL_UNROLL
        for (int i = 0; i < BAND * FL_BLUR_WEIGHT_BYTES; i++, words += TILE * TILE / 4)
            weights[i / FL_BLUR_WEIGHT_BYTES][i % FL_BLUR_WEIGHT_BYTES] = {__ldg(words),
                                                                           __ldg(words + 2 * 4)};
    }

    /* The tiles from row `top` on. Outside the frame, these are the nearest quads inside. */
    __device__ __forceinline__ void read(int top, fl_lanes (&pixels)[READ][2]) const
    {
        const int width = args.shape.width;
        FL_UNROLL
        for (int i = 0; i < 2 * READ; i++) {
            const int x = min(max(left + (i / 2 - REACH) * TILE, 0), (width - 1) & ~3);
            const int y = min(max(top + line + i % 2 * 2, 0), args.shape.height - 1);
            pixels[i / 2][i % 2] = fl_load(args.from, {x, y, uint32_t(y * FL_PITCH(width) + x)});
        }
    }

    /* Gives the pixels beside the frame the values that the border calls for. */
    __device__ __forceinline__ void extend(fl_lanes (&pixels)[READ][2]) const
    {
        const int width = args.shape.width;
        FL_UNROLL
        for (int tile = 0; tile < READ; tile++) {
            const int x = left + (tile - REACH) * TILE;
            if (x >= 0 && x + FL_LANES <= width)
                continue;
            FL_UNROLL
            for (fl_lanes &quad : pixels[tile]) {
                const fl_lanes nearest =
                    fl_in_turn(quad, x < 0 ? 0 : unsigned(width - 1) % FL_LANES);
                quad = fl_select(FL_LANEWISE(unsigned(x + i) < unsigned(width)), quad,
                                 args.zero_border ? fl_splat(0) : nearest);
            }
        }
    }

    /* fl_blur_encode(), in half the instructions: the product is exact or all but 0. */
    __device__ __forceinline__ fl_code_bytes encode(fl_lanes pixels, int y, float per_unit) const
    {
        const float factor =
            args.zero_border && unsigned(y) >= unsigned(args.shape.height) ? 0 : per_unit;
        const fl_lanes sums = FL_LANEWISE(__fmaf_rd(pixels.lane[i], factor, 0.5F));
        const fl_lanes held = fl_limit(sums, FL_BLUR_ZERO - 1);
        return fl_split_codes(FL_LANEWISE(__float2int_rd(held.lane[i]) + FL_BLUR_ZERO));
    }

    /* The codes that BAND tiles make of the middle one. No sum of 65 taps overflows. */
    __device__ __forceinline__ void sweep(const CodeTile *tiles, fl_ints (&codes)[2]) const
    {
        FL_UNROLL
        for (int half = 0; half < 2; half++) {
            const uint32_t bias = 1U << (args.shift - 1);
            uint32_t sums[FL_BLUR_CODE_BYTES + FL_BLUR_WEIGHT_BYTES - 1][4] = {
                {bias, bias, bias, bias}};
            FL_UNROLL
            for (int i = 0; i < BAND * FL_BLUR_CODE_BYTES; i++) {
                const int tile = i / FL_BLUR_CODE_BYTES, byte = i % FL_BLUR_CODE_BYTES;
                FL_UNROLL
                for (int other = 0; other < FL_BLUR_WEIGHT_BYTES; other++)
                    fl_add_product(sums[byte + other], weights[tile][other],
                                   tiles[tile].quads[half].words[byte]);
            }
            FL_UNROLL
            for (int i = 0; i < 4; i++) {
                const uint64_t sum = uint64_t(sums[2][i] + (sums[3][i] << 8)) * 0x10000 +
                                     (sums[0][i] + (sums[1][i] << 8));
                codes[i / 2].lane[2 * half + i % 2] =
                    __funnelshift_r(uint32_t(sum), uint32_t(sum >> 32), args.shift);
            }
        }
    }

    __device__ __forceinline__ void write(int x, int top, const fl_ints (&codes)[2],
                                          float unit) const
    {
        const int pitch = FL_PITCH(args.shape.width);
        FL_UNROLL
        for (int half = 0; half < 2; half++)
            fl_store(args.to, {0, 0, uint32_t((top + line + 2 * half) * pitch + x), x < pitch},
                     fl_to_float(codes[half] - FL_BLUR_ZERO) * unit);
    }

    /* Makes the tiles from row `first` to before `last`. */
    __device__ __forceinline__ void run(int first, int last) const
    {
        fl_lanes pixels[READ][2];
        read(first - REACH * TILE, pixels);
        const float unit = fl_blur_unit(args.peak->found, 1);
        const float per_unit = fl_blur_unit(args.peak->found, -1);

        CodeTile across[WIDTH][BAND] = {};
        FL_ROLLED
        for (int top = first - REACH * TILE; top < last + REACH * TILE; top += TILE) {
            extend(pixels);
            CodeTile row[READ];
            FL_UNROLL
            for (int i = 0; i < 2 * READ; i++)
                row[i / 2].quads[i % 2] =
                    encode(pixels[i / 2][i % 2], top + line + i % 2 * 2, per_unit);
            if (top + TILE < last + REACH * TILE)
                read(top + TILE, pixels);

            fl_ints codes[2];
            FL_UNROLL
            for (int column = 0; column < WIDTH; column++) {
                FL_UNROLL
                for (int i = 0; i + 1 < BAND; i++)
                    across[column][i] = across[column][i + 1];
                sweep(row + column, codes);
                across[column][BAND - 1] = {{fl_split_codes(codes[0]), fl_split_codes(codes[1])}};
            }
            if (top < first + REACH * TILE)
                continue;
            FL_UNROLL
            for (int column = 0; column < WIDTH; column++) {
                sweep(across[column], codes);
                write(left + column * TILE, top - REACH * TILE, codes, unit);
            }
        }
    }
};

#endif

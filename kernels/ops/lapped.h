/* The Fourier transform of a block's row or column under a sine window, at the 8 frequencies of
 * 1/2, 3/2, ... cycles a block. An even level then lies in the first cosine alone, and blocks that
 * overlap by half add up to the image again.
 *
 * With t = -7.5 ... 7.5 for the 16 pixels, and a = pi (2 k + 1) t / 16, a line becomes
 *
 *     line[k] = sum(cos(pi t / 16) x cos(a))    line[8 + k] = sum(cos(pi t / 16) x sin(a)) */
#ifndef FL_KERNELS_OPS_LAPPED_H
#define FL_KERNELS_OPS_LAPPED_H

#include "kernels/ops/blocks.h"

/* cos(pi n / 32), for n from 0 to 16. It costs nothing for a constant. */
FL_INLINE float fl_lapped_cosine(int n)
{
    const float cosines[] = {1,
                             0.99518473F,
                             0.98078528F,
                             0.95694034F,
                             0.92387953F,
                             0.88192126F,
                             0.83146961F,
                             0.77301045F,
                             0.70710678F,
                             0.63439328F,
                             0.55557023F,
                             0.47139674F,
                             0.38268343F,
                             0.29028468F,
                             0.19509032F,
                             0.09801714F,
                             0};
    return cosines[n];
}

FL_INLINE float fl_lapped_window(int pixel)
{
    return fl_lapped_cosine(pixel < FL_LAPPED_BINS ? 15 - 2 * pixel : 2 * pixel - 15);
}

struct fl_phasor {
    fl_blocks re, im;
};

FL_INLINE struct fl_phasor fl_phasor_times(struct fl_phasor a, struct fl_phasor b)
{
    const struct fl_phasor product = {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
    return product;
}

/* Turns it back by pi n / 32. */
FL_INLINE struct fl_phasor fl_lapped_twiddle(struct fl_phasor a, int n)
{
    const struct fl_phasor turn = {fl_blocks_of(fl_lapped_cosine(n)),
                                   fl_blocks_of(-fl_lapped_cosine(16 - n))};
    return n ? fl_phasor_times(a, turn) : a;
}

/* The DCT-IV of 8 values, by a complex FFT of 4. Done twice, it multiplies them by 4. */
FL_INLINE void fl_lapped_dct(fl_blocks x[FL_LAPPED_BINS])
{
    struct fl_phasor t[4];
    FL_UNROLL
    for (int n = 0; n < 4; n++) {
        const struct fl_phasor pair = {x[2 * n], x[7 - 2 * n]};
        t[n] = fl_lapped_twiddle(pair, 4 * n + 1);
    }
    const struct fl_phasor a = {t[0].re + t[2].re, t[0].im + t[2].im},
                           b = {t[0].re - t[2].re, t[0].im - t[2].im},
                           c = {t[1].re + t[3].re, t[1].im + t[3].im},
                           d = {t[1].re - t[3].re, t[1].im - t[3].im};
    const struct fl_phasor bins[4] = {{a.re + c.re, a.im + c.im},
                                      {b.re + d.im, b.im - d.re},
                                      {a.re - c.re, a.im - c.im},
                                      {b.re - d.im, b.im + d.re}};
    FL_UNROLL
    for (int k = 0; k < 4; k++) {
        const struct fl_phasor y = fl_lapped_twiddle(bins[k], 4 * k);
        x[2 * k] = y.re;
        x[7 - 2 * k] = -y.im;
    }
}

/* Of a line that has its window already. The sines are the DCT of the odd part, reversed. */
FL_INLINE void fl_lapped_project(fl_blocks line[FL_BLOCK_SIDE])
{
    fl_blocks even[FL_LAPPED_BINS], odd[FL_LAPPED_BINS];
    FL_UNROLL
    for (int m = 0; m < FL_LAPPED_BINS; m++) {
        even[m] = line[8 + m] + line[7 - m];
        odd[7 - m] = line[8 + m] - line[7 - m];
    }
    fl_lapped_dct(even);
    fl_lapped_dct(odd);
    FL_UNROLL
    for (int k = 0; k < FL_LAPPED_BINS; k++) {
        line[k] = even[k];
        line[8 + k] = k % 2 ? -odd[k] : odd[k];
    }
}

FL_INLINE void fl_lapped_forward(fl_blocks line[FL_BLOCK_SIDE])
{
    FL_UNROLL
    for (int i = 0; i < FL_BLOCK_SIDE; i++)
        line[i] = line[i] * fl_lapped_window(i);
    fl_lapped_project(line);
}

/* The transform of the line as it would be `shift` pixels further on, for up to half a pixel. The
 * window moves and the phases turn, which blurs far less than an interpolation does. */
FL_INLINE void fl_lapped_forward_shifted(fl_blocks line[FL_BLOCK_SIDE], fl_blocks shift)
{
    const fl_blocks angle = shift * 0.19634954F, square = angle * angle;
    struct fl_phasor turn = {1.0F - square * (0.5F - square * (1.0F / 24)),
                             angle * (1.0F - square * (1.0F / 6 - square * (1.0F / 120)))};
    FL_UNROLL
    for (int m = 0; m < FL_LAPPED_BINS; m++) {
        const fl_blocks even = turn.re * fl_lapped_cosine(2 * m + 1);
        const fl_blocks odd = turn.im * fl_lapped_cosine(15 - 2 * m);
        line[8 + m] = line[8 + m] * (even + odd);
        line[7 - m] = line[7 - m] * (even - odd);
    }
    fl_lapped_project(line);

    const struct fl_phasor step = fl_phasor_times(turn, turn);
    FL_UNROLL
    for (int k = 0; k < FL_LAPPED_BINS; k++) {
        const fl_blocks cosine = line[k], sine = line[8 + k];
        line[k] = cosine * turn.re + sine * turn.im;
        line[8 + k] = sine * turn.re - cosine * turn.im;
        turn = fl_phasor_times(turn, step);
    }
}

/* Gives the block's share of each pixel: the line under the window's square. */
FL_INLINE void fl_lapped_inverse(fl_blocks line[FL_BLOCK_SIDE])
{
    fl_blocks even[FL_LAPPED_BINS], odd[FL_LAPPED_BINS];
    FL_UNROLL
    for (int k = 0; k < FL_LAPPED_BINS; k++) {
        even[k] = line[k];
        odd[k] = k % 2 ? -line[8 + k] : line[8 + k];
    }
    fl_lapped_dct(even);
    fl_lapped_dct(odd);
    FL_UNROLL
    for (int m = 0; m < FL_LAPPED_BINS; m++) {
        const float weight = fl_lapped_window(8 + m) / 8;
        line[8 + m] = (even[m] + odd[7 - m]) * weight;
        line[7 - m] = (even[m] - odd[7 - m]) * weight;
    }
}

#endif

/* The Gram matrix of a panel of columns, in float64. BLAS would be as quick, but its rounding
   depends on the CPU and the number of threads, and it needs a float64 copy of float32 data. */
#ifndef BODY
#include "vector.h"

#define PANEL 256     /* columns packed at a time */
#define PITCH 264     /* a packed row's length; the excess keeps rows off each other's cache sets */
#define TILE 4        /* packed rows are padded with zeros to a multiple of this */
#define BAND 256      /* rows of a panel that stay in the L2 cache together */
#define GRAM_LANES 8  /* the same for every vector width, so that sums round alike */

#define BODY "gram.h"
#include "each_target.h"

typedef void (*pack_op)(const void *x, ptrdiff_t width, double *packed);
typedef void (*multiply_op)(const double *panel, ptrdiff_t n, double *gram);
static const pack_op PACK[][2] = VARIANTS(pack);
static const multiply_op MULTIPLY[][2] = VARIANTS(multiply);

#else

TARGET static void NAME(pack)(const void *row, ptrdiff_t width, double *restrict packed) {
    const REAL *restrict x = row;
    for (ptrdiff_t j = 0; j < width; j++) packed[j] = x[j];
    for (ptrdiff_t j = width; j < PANEL; j++) packed[j] = 0;
}

typedef double NAME(wide) VECTOR_OF(double, VECTOR_BYTES);
#define WIDE NAME(wide)
#define WIDTH (VECTOR_BYTES / 8)
#define PARTS (GRAM_LANES / WIDTH)
/* As many sums as the registers hold. */
#define TALL (VECTOR_BYTES == 16 ? 1 : VECTOR_BYTES / 16)
#define BROAD (VECTOR_BYTES == 64 ? 4 : 2)

/* In the float variant the panel holds float32 values. Their products are exact in float64, so
   a fused multiply-add rounds as the separate operations do. */
TARGET INLINE WIDE NAME(multiply_add)(WIDE a, WIDE b, WIDE sum) {
#if VECTOR_BYTES == 64
    if (sizeof(REAL) == 4) return _mm512_fmadd_pd(a, b, sum);
#elif VECTOR_BYTES == 32
    if (sizeof(REAL) == 4) return _mm256_fmadd_pd(a, b, sum);
#endif
    return sum + a * b;
}

TARGET INLINE void NAME(multiply_tile)(const double *a, const double *b, ptrdiff_t n, double *out) {
    WIDE sums[TALL][BROAD][PARTS] = {0};
    for (int k = 0; k < PANEL; k += GRAM_LANES)
        UNROLL for (int p = 0; p < PARTS; p++)
            UNROLL for (int i = 0; i < TALL; i++)
                UNROLL for (int j = 0; j < BROAD; j++)
                    sums[i][j][p] = NAME(multiply_add)(
                        *(const WIDE *)(a + i * PITCH + k + p * WIDTH),
                        *(const WIDE *)(b + j * PITCH + k + p * WIDTH), sums[i][j][p]);
    typedef double pair VECTOR_OF(double, 16);
    UNROLL for (int i = 0; i < TALL; i++)
        UNROLL for (int j = 0; j < BROAD; j++) {
            pair pairs[GRAM_LANES / 2];
            memcpy(pairs, sums[i][j], sizeof pairs);
            pair total = (pairs[0] + pairs[2]) + (pairs[1] + pairs[3]);
            out[i * n + j] += total[0] + total[1];
        }
}

/* Add the panel's products to the lower triangle of the n × n matrix gram. */
TARGET static void NAME(multiply)(const double *panel, ptrdiff_t n, double *gram) {
    for (ptrdiff_t band = 0; band < n; band += BAND)
        for (ptrdiff_t i = band; i < n; i += TALL)
            for (ptrdiff_t j = band; j < band + BAND && j < i + TALL; j += BROAD)
                NAME(multiply_tile)(panel + i * PITCH, panel + j * PITCH, n, gram + i * n + j);
}

#undef WIDE
#undef WIDTH
#undef PARTS
#undef TALL
#undef BROAD

#endif

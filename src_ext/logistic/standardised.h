/* Passes over a dense X that measure its columns, or read them standardised and rounded to
   integers. Integer sums are exact, so their Gram matrix is the same on every CPU, and a vector
   holds four times as many of them as of float64 values. */
#ifndef BODY
#include "vector.h"

#define PANEL 1024   /* columns rounded at a time */
#define PITCH 1056   /* a rounded row's length; the excess keeps rows off each other's cache sets */
#define LARGEST 1448 /* PANEL × LARGEST² < 2³¹ */
#define TILE 4       /* rounded rows are padded with zeros to a multiple of this */
#define ROWS 8       /* rows read together, to share the loads of what belongs to their columns */
#define BAND 16      /* rows of a panel that stay in the L1 cache together */

/* Running sums for each column. Row i is also added to row cells[i] of cell_sums. */
typedef struct {
    const double *origin;
    double *count, *sum, *squares;
    const ptrdiff_t *cells;
    double *cell_sums;
    ptrdiff_t cell_pitch;
} tallies;

/* Adding 1.5 × 2⁵² pushes the fraction out of a float64. */
INLINE double rounded(double x, double centre, double scale) {
    return ((x - centre) * scale + 0x1.8p52) - 0x1.8p52;
}

/* Add the panel's products to the lower triangle of the n × n matrix gram. */
INLINE void multiply_panel(const int16_t *panel, ptrdiff_t n, double *gram) {
    for (ptrdiff_t band = 0; band < n; band += BAND)
        for (ptrdiff_t i = band; i < n; i += TILE)
            for (ptrdiff_t j = band; j < band + BAND && j <= i; j += TILE) {
                const int16_t *a = panel + i * PITCH, *b = panel + j * PITCH;
                int32_t sums[TILE][TILE] = {0};
                for (int k = 0; k < PANEL; k++)
                    UNROLL for (int r = 0; r < TILE; r++)
                        UNROLL for (int c = 0; c < TILE; c++)
                            sums[r][c] += a[r * PITCH + k] * b[c * PITCH + k];
                UNROLL for (int r = 0; r < TILE; r++)
                    UNROLL for (int c = 0; c < TILE; c++) gram[(i + r) * n + j + c] += sums[r][c];
            }
}

#ifdef __x86_64__
__attribute__((target("avx512f,avx512bw,avx512vl,avx512vnni")))
static void multiply_vnni(const int16_t *panel, ptrdiff_t n, double *gram) {
    multiply_panel(panel, n, gram);
}
#endif

#define BODY "standardised.h"
#include "each_target.h"

typedef void (*tally_op)(const void *X, ptrdiff_t pitch, ptrdiff_t n, ptrdiff_t d, tallies into);
typedef void (*round_op)(const void *X, ptrdiff_t pitch, ptrdiff_t n, ptrdiff_t width,
                         const double *centre, const double *scale, int16_t *panel);
typedef void (*multiply_op)(const int16_t *panel, ptrdiff_t n, double *gram);
typedef void (*add_op)(const void *X, ptrdiff_t pitch, ptrdiff_t n, ptrdiff_t d,
                       const double *centre, const double *scale, const double *shares,
                       double *out);
static const tally_op TALLY[][2] = VARIANTS(tally);
static const round_op ROUND[][2] = VARIANTS(round);
static const multiply_op MULTIPLY[][2] = VARIANTS(multiply);
static const add_op ADD_ROUNDED[][2] = VARIANTS(add_rounded);

#else

typedef double NAME(vec) VECTOR_OF(double, VECTOR_BYTES);
typedef int64_t NAME(bits) VECTOR_OF(double, VECTOR_BYTES);
typedef REAL NAME(stored) VECTOR_OF(REAL, VECTOR_BYTES / 8 * sizeof(REAL));
#define VEC NAME(vec)
#define BITS NAME(bits)
#define WIDTH (VECTOR_BYTES / 8)
#define AT(array) (*(VEC *)((array) + j))

TARGET INLINE void NAME(tally_rows)(const REAL *x, ptrdiff_t pitch, int rows, ptrdiff_t d,
                                    tallies into) {
    const VEC zero = {0};
    double *cell_sums[ROWS];
    UNROLL for (int i = 0; i < rows; i++)
        cell_sums[i] = into.cell_sums + into.cells[i] * into.cell_pitch;
    ptrdiff_t j = 0;
    for (; j + WIDTH <= d; j += WIDTH) {
        VEC origin = AT(into.origin), count = AT(into.count);
        VEC sum = AT(into.sum), squares = AT(into.squares);
        UNROLL for (int i = 0; i < rows; i++) {
            VEC value = __builtin_convertvector(*(NAME(stored) *)(x + i * pitch + j), VEC);
            BITS present = (BITS)(value != zero);
            VEC distance = (VEC)((BITS)(value - origin) & present);
            count += (VEC)((BITS)(zero + 1) & present);
            sum += distance;
            squares += distance * distance;
            AT(cell_sums[i]) += value;
        }
        AT(into.count) = count, AT(into.sum) = sum, AT(into.squares) = squares;
    }
    for (; j < d; j++)
        for (int i = 0; i < rows; i++) {
            double value = x[i * pitch + j], distance = value != 0 ? value - into.origin[j] : 0;
            into.count[j] += value != 0;
            into.sum[j] += distance;
            into.squares[j] += distance * distance;
            cell_sums[i][j] += value;
        }
}

/* Count each column's non-zeros, and sum their distances from origin and the squares of those. */
TARGET static void NAME(tally)(const void *values, ptrdiff_t pitch, ptrdiff_t n, ptrdiff_t d,
                               tallies into) {
    const REAL *X = values;
    ptrdiff_t i = 0;
    for (; i + ROWS <= n; i += ROWS, into.cells += ROWS)
        NAME(tally_rows)(X + i * pitch, pitch, ROWS, d, into);
    for (; i < n; i++, into.cells++) NAME(tally_rows)(X + i * pitch, pitch, 1, d, into);
}

TARGET INLINE void NAME(round_rows)(const REAL *x, ptrdiff_t pitch, int rows, ptrdiff_t width,
                                    const double *centre, const double *scale, int16_t *out) {
    ptrdiff_t j = 0;
#if VECTOR_BYTES == 64
    /* The rounded value is also in the sum's low bits, and AVX-512 can store just those. */
    for (; j + WIDTH <= width; j += WIDTH) {
        VEC from = AT(centre), times = AT(scale);
        UNROLL for (int i = 0; i < rows; i++) {
            VEC value = __builtin_convertvector(*(NAME(stored) *)(x + i * pitch + j), VEC);
            __m512i sum = (__m512i)((value - from) * times + 0x1.8p52);
            _mm_storeu_si128((__m128i *)(out + i * PITCH + j), _mm512_cvtepi64_epi16(sum));
        }
    }
#endif
    for (int i = 0; i < rows; i++, x += pitch, out += PITCH) {
        for (ptrdiff_t k = j; k < width; k++) out[k] = (int32_t)rounded(x[k], centre[k], scale[k]);
        memset(out + width, 0, (PANEL - width) * sizeof(int16_t));
    }
}

TARGET static void NAME(round)(const void *values, ptrdiff_t pitch, ptrdiff_t n, ptrdiff_t width,
                               const double *centre, const double *scale, int16_t *panel) {
    const REAL *X = values;
    ptrdiff_t i = 0;
    for (; i + ROWS <= n; i += ROWS)
        NAME(round_rows)(X + i * pitch, pitch, ROWS, width, centre, scale, panel + i * PITCH);
    for (; i < n; i++)
        NAME(round_rows)(X + i * pitch, pitch, 1, width, centre, scale, panel + i * PITCH);
}

TARGET static void NAME(multiply)(const int16_t *panel, ptrdiff_t n, double *gram) {
#if VECTOR_BYTES == 64
    if (__builtin_cpu_supports("avx512vnni")) {
        multiply_vnni(panel, n, gram);
        return;
    }
#endif
    multiply_panel(panel, n, gram);
}

TARGET INLINE void NAME(add_rows)(const REAL *restrict x, ptrdiff_t pitch, int rows, ptrdiff_t d,
                                  const double *restrict centre, const double *restrict scale,
                                  const double *restrict shares, double *restrict out) {
    for (ptrdiff_t j = 0; j < d; j++)
        UNROLL for (int i = 0; i < rows; i++)
            out[j] += shares[i] * rounded(x[i * pitch + j], centre[j], scale[j]);
}

TARGET static void NAME(add_rounded)(const void *values, ptrdiff_t pitch, ptrdiff_t n, ptrdiff_t d,
                                     const double *centre, const double *scale,
                                     const double *shares, double *out) {
    const REAL *X = values;
    ptrdiff_t i = 0;
    for (; i + ROWS <= n; i += ROWS)
        NAME(add_rows)(X + i * pitch, pitch, ROWS, d, centre, scale, shares + i, out);
    for (; i < n; i++) NAME(add_rows)(X + i * pitch, pitch, 1, d, centre, scale, shares + i, out);
}

#undef VEC
#undef BITS
#undef WIDTH
#undef AT

#endif

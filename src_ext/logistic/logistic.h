/* Eight logistic models side by side, one in each lane of a vector. Every sum runs in order down
   its own lane, so all instruction sets round alike, and skipping zeros changes nothing. */
#ifndef BODY
#include "vector.h"

#define LANES 8
#define STRIP 256 /* columns whose weights stay in the L1 cache */

/* Sums over a lane's training rows, where u is the direction in which the scores move. */
typedef struct {
    double residual[LANES], residual_u[LANES];
    double curvature[LANES], curvature_u[LANES], curvature_uu[LANES];
} slopes;

#define BODY "logistic.h"
#include "each_target.h"

typedef void (*dense_op)(const void *X, ptrdiff_t pitch, ptrdiff_t n, ptrdiff_t d, double *by_row,
                         double *by_column, int transposed);
typedef void (*sparse_op)(const void *x, const void *columns, int long_columns, ptrdiff_t count,
                          double *row, double *by_column, int transposed);
typedef void (*slopes_op)(const double *scores, const double *u, const double *step,
                          const double *shift, const float *signs, ptrdiff_t n, double *residuals,
                          slopes *out);
static const dense_op DENSE_PRODUCT[][2] = VARIANTS(dense_product);
static const sparse_op SPARSE_PRODUCT[][2] = VARIANTS(sparse_product);
static const slopes_op MEASURE_SLOPES[][2] = VARIANTS(measure_slopes);

#else

typedef double NAME(vec) VECTOR_OF(double, VECTOR_BYTES);
typedef uint64_t NAME(bits) VECTOR_OF(double, VECTOR_BYTES);
#define VEC NAME(vec)
#define BITS NAME(bits)
#define WIDTH (VECTOR_BYTES / 8)
#define PARTS (LANES / WIDTH)
#define ROWS WIDTH /* taken together, they fill eight registers */
#define AT(array, i, part) (*(VEC *)((array) + (i) * LANES + (part) * WIDTH))

TARGET INLINE void NAME(strip_product)(const REAL *X, ptrdiff_t pitch, int rows, ptrdiff_t width,
                                       double *by_row, double *by_column, int transposed) {
    double widened[ROWS][STRIP];
    const double *x[ROWS];
    VEC held[ROWS][PARTS];
    UNROLL for (int i = 0; i < rows; i++) {
        if (sizeof(REAL) == 4)
            for (ptrdiff_t j = 0; j < width; j++) widened[i][j] = X[i * pitch + j];
        x[i] = sizeof(REAL) == 4 ? widened[i] : (const double *)(X + i * pitch);
        UNROLL for (int p = 0; p < PARTS; p++) held[i][p] = AT(by_row, i, p);
    }
    for (ptrdiff_t j = 0; j < width; j++)
        UNROLL for (int p = 0; p < PARTS; p++) {
            VEC column = AT(by_column, j, p);
            UNROLL for (int i = 0; i < rows; i++) {
                if (transposed) column += x[i][j] * held[i][p];
                else held[i][p] += x[i][j] * column;
            }
            if (transposed) AT(by_column, j, p) = column;
        }
    if (!transposed)
        UNROLL for (int i = 0; i < rows; i++)
            UNROLL for (int p = 0; p < PARTS; p++) AT(by_row, i, p) = held[i][p];
}

TARGET INLINE void NAME(rows_product)(const REAL *X, ptrdiff_t pitch, int rows, ptrdiff_t d,
                                      double *by_row, double *by_column, int transposed) {
    if (!transposed) memset(by_row, 0, rows * LANES * sizeof(double));
    for (ptrdiff_t j = 0; j < d; j += STRIP) {
        ptrdiff_t width = d - j < STRIP ? d - j : STRIP;
        double *columns = by_column + j * LANES;
        if (transposed) NAME(strip_product)(X + j, pitch, rows, width, by_row, columns, 1);
        else NAME(strip_product)(X + j, pitch, rows, width, by_row, columns, 0);
    }
}

/* by_row = X by_column, or if transposed, by_column += Xᵀ by_row. */
TARGET static void NAME(dense_product)(const void *values, ptrdiff_t pitch, ptrdiff_t n,
                                       ptrdiff_t d, double *by_row, double *by_column,
                                       int transposed) {
    const REAL *X = values;
    ptrdiff_t i = 0;
    for (; i + ROWS <= n; i += ROWS, by_row += ROWS * LANES)
        NAME(rows_product)(X + i * pitch, pitch, ROWS, d, by_row, by_column, transposed);
    for (; i < n; i++, by_row += LANES)
        NAME(rows_product)(X + i * pitch, pitch, 1, d, by_row, by_column, transposed);
}

/* The same for one sparse row. */
TARGET static void NAME(sparse_product)(const void *values, const void *columns, int long_columns,
                                        ptrdiff_t count, double *row, double *by_column,
                                        int transposed) {
    const REAL *x = values;
    VEC held[PARTS];
    UNROLL for (int p = 0; p < PARTS; p++) held[p] = transposed ? AT(row, 0, p) : (VEC){0};
    for (ptrdiff_t k = 0; k < count; k++) {
        ptrdiff_t j = long_columns ? ((const int64_t *)columns)[k] : ((const int32_t *)columns)[k];
        UNROLL for (int p = 0; p < PARTS; p++) {
            if (transposed) AT(by_column, j, p) += (double)x[k] * held[p];
            else held[p] += (double)x[k] * AT(by_column, j, p);
        }
    }
    UNROLL for (int p = 0; p < PARTS; p++) AT(row, 0, p) = held[p];
}

/* exp(x) to 11 digits. Past ±36 a probability no longer differs from 0 or 1, so x stops there. */
TARGET INLINE VEC NAME(bounded_exp)(VEC x) {
    const VEC zero = {0}, limit = zero + 36;
    BITS high = (BITS)(x > limit), low = (BITS)(x < -limit);
    x = (VEC)(((BITS)x & ~(high | low)) | ((BITS)limit & high) | ((BITS)-limit & low));
    /* Adding 1.5 × 2⁵² rounds to an integer, and leaves it in the low bits. */
    VEC doublings = x * M_LOG2E + 0x1.8p52;
    VEC r = x - (doublings - 0x1.8p52) * M_LN2, r2 = r * r, r4 = r2 * r2;
    VEC series = (1 + r) + r2 * (1. / 2 + r * (1. / 6)) +
                 r4 * ((1. / 24 + r * (1. / 120)) + r2 * (1. / 720 + r * (1. / 5040)) +
                       r4 * (1. / 40320 + r * (1. / 362880)));
    return (VEC)((BITS)series + ((BITS)doublings << 52));
}

/* The log loss at scores + step × u + shift. A sign is the label as ±1, or 0 if held out. */
TARGET static void NAME(measure_slopes)(const double *scores, const double *u, const double *step,
                                        const double *shift, const float *signs, ptrdiff_t n,
                                        double *residuals, slopes *out) {
    typedef float narrow VECTOR_OF(float, VECTOR_BYTES / 2);
    for (int p = 0; p < PARTS; p++) {
        VEC sums[5] = {0};
        for (ptrdiff_t i = 0; i < n; i++) {
            VEC sign = __builtin_convertvector(*(narrow *)(signs + i * LANES + p * WIDTH), VEC);
            VEC along = AT(u, i, p);
            VEC score = AT(scores, i, p) + AT(step, 0, p) * along + AT(shift, 0, p);
            VEC miss = 1 / (1 + NAME(bounded_exp)(sign * score));
            VEC residual = sign * miss, curvature = sign * residual * (1 - miss);
            if (residuals) AT(residuals, i, p) = residual;
            sums[0] += residual;
            sums[1] += residual * along;
            sums[2] += curvature;
            sums[3] += curvature * along;
            sums[4] += curvature * along * along;
        }
        AT(out->residual, 0, p) = sums[0];
        AT(out->residual_u, 0, p) = sums[1];
        AT(out->curvature, 0, p) = sums[2];
        AT(out->curvature_u, 0, p) = sums[3];
        AT(out->curvature_uu, 0, p) = sums[4];
    }
}

#undef VEC
#undef BITS
#undef WIDTH
#undef PARTS
#undef ROWS
#undef AT

#endif

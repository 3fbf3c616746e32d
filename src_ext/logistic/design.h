/* Read Z = (X − centre) × scale in float32, and multiply it by 8 or 16 vectors at once, one
   in each lane. Every sum runs in order down its own lane, so skipping zeros changes nothing. */
#ifndef BODY
#include "vector.h"

#define STRIP 256 /* columns whose lanes stay in the L1 cache */

/* Row i of Z comes from row rows[i] of a dense X. Without a scale, X is Z already. */
typedef struct {
    const void *values;
    ptrdiff_t pitch, n, d;
    const ptrdiff_t *rows;
    const double *centre, *scale;
} dense_table;

/* CSR rows that hold Z itself: the given `rows`, or if that is null, the first n. */
typedef struct {
    const float *values;
    const int32_t *columns;
    const int64_t *starts;
    ptrdiff_t n;
    const ptrdiff_t *rows;
} sparse_table;

#define BODY "design.h"
#include "each_target.h"

typedef void (*read_op)(dense_table Z, float *out, ptrdiff_t out_pitch);
typedef void (*squares_op)(dense_table Z, const double *square, const double *linear, double *out);
/* by_row = Z by_column, or if transposed, by_column += Zᵀ by_row. AVX-512 needs 16 lanes. */
typedef void (*dense_op)(dense_table Z, float *by_row, float *by_column, int lanes, int transposed);
typedef void (*sparse_op)(sparse_table Z, float *by_row, float *by_column, int lanes,
                          int transposed);
static const read_op READ[][2] = VARIANTS(read);
static const squares_op ROW_SQUARES[][2] = VARIANTS(row_squares);
static const dense_op DENSE_PRODUCT[][2] = VARIANTS(dense_product);
static const sparse_op SPARSE_PRODUCT[][2] = VARIANTS(sparse_product);

#else

typedef float NAME(vec) VECTOR_OF(float, VECTOR_BYTES);
typedef double NAME(wide) VECTOR_OF(double, VECTOR_BYTES);
typedef float NAME(half) VECTOR_OF(float, VECTOR_BYTES / 2);
typedef REAL NAME(stored) VECTOR_OF(REAL, VECTOR_BYTES / 8 * sizeof(REAL));
#define VEC NAME(vec)
#define WIDE NAME(wide)
#define WIDTH (VECTOR_BYTES / 4)
#define AT(array, i, part) (*(VEC *)((array) + (ptrdiff_t)(i) * lanes + (part) * WIDTH))
#define EACH_PART UNROLL for (int p = 0; p < lanes / WIDTH; p++)
#define EACH_ROW UNROLL for (int i = 0; i < rows; i++)
#define ROW(i) ((const REAL *)Z.values + Z.rows[i] * Z.pitch)
#define WIDE_AT(array) (*(WIDE *)((array) + j))
/* Compile a product once for each number of lanes and each direction. */
#define SPECIALISED(product)                                                     \
    if (lanes == 8 && WIDTH <= 8 && transposed) product(Z, by_row, by_column, 8, 1); \
    else if (lanes == 8 && WIDTH <= 8) product(Z, by_row, by_column, 8, 0);      \
    else if (transposed) product(Z, by_row, by_column, 16, 1);                   \
    else product(Z, by_row, by_column, 16, 0)

TARGET INLINE WIDE NAME(load)(const REAL *x) {
#if VECTOR_BYTES == 64
    if (sizeof(REAL) == 4) return _mm512_cvtps_pd(_mm256_loadu_ps((const float *)x));
#elif VECTOR_BYTES == 32
    if (sizeof(REAL) == 4) return _mm256_cvtps_pd(_mm_loadu_ps((const float *)x));
#endif
    return __builtin_convertvector(*(NAME(stored) *)x, WIDE);
}

TARGET INLINE VEC NAME(multiply_add)(float a, VEC b, VEC sum) {
#if VECTOR_BYTES == 64
    return _mm512_fmadd_ps(_mm512_set1_ps(a), b, sum);
#elif VECTOR_BYTES == 32
    return _mm256_fmadd_ps(_mm256_set1_ps(a), b, sum);
#else
    return sum + a * b;
#endif
}

/* Write the columns from `start` to `stop` of some rows. */
TARGET INLINE void NAME(standardise)(dense_table Z, const REAL **x, int rows, ptrdiff_t start,
                                     ptrdiff_t stop, float *out, ptrdiff_t out_pitch) {
    ptrdiff_t j = start;
    for (; j + WIDTH / 2 <= stop; j += WIDTH / 2) {
        const WIDE centre = WIDE_AT(Z.centre), scale = WIDE_AT(Z.scale);
        EACH_ROW *(NAME(half) *)(out + i * out_pitch + j - start) =
            __builtin_convertvector((NAME(load)(x[i] + j) - centre) * scale, NAME(half));
    }
    for (; j < stop; j++)
        EACH_ROW out[i * out_pitch + j - start] = (x[i][j] - Z.centre[j]) * Z.scale[j];
}

TARGET static void NAME(read)(dense_table Z, float *out, ptrdiff_t out_pitch) {
    for (ptrdiff_t i = 0; i < Z.n; i++) {
        const REAL *x = ROW(i);
        /* The CPU cannot foresee rows that are short and scattered. */
        for (ptrdiff_t j = 0; i + 8 < Z.n && j < Z.d && j < 32; j += 4)
            __builtin_prefetch(ROW(i + 8) + j);
        NAME(standardise)(Z, &x, 1, 0, Z.d, out + i * out_pitch, 0);
    }
}

TARGET INLINE void NAME(some_squares)(dense_table Z, ptrdiff_t first, int rows,
                                      const double *square, const double *linear, double *out) {
    const REAL *x[4];
    WIDE sums[4] = {0};
    ptrdiff_t j = 0;
    EACH_ROW x[i] = ROW(first + i);
    for (; j + WIDTH / 2 <= Z.d; j += WIDTH / 2) EACH_ROW {
        WIDE u = NAME(load)(x[i] + j) - WIDE_AT(Z.centre);
        sums[i] += (WIDE_AT(square) * u + WIDE_AT(linear)) * u;
    }
    EACH_ROW {
        double total = 0;
        for (int k = 0; k < WIDTH / 2; k++) total += sums[i][k];
        for (ptrdiff_t k = j; k < Z.d; k++)
            total += (square[k] * (x[i][k] - Z.centre[k]) + linear[k]) * (x[i][k] - Z.centre[k]);
        out[first + i] = total;
    }
}

/* out[i] = Σ (square × u + linear) × u along row i, where u = x − centre. */
TARGET static void NAME(row_squares)(dense_table Z, const double *square, const double *linear,
                                     double *out) {
    ptrdiff_t i = 0;
    for (; i + 4 <= Z.n; i += 4) NAME(some_squares)(Z, i, 4, square, linear, out);
    for (; i < Z.n; i++) NAME(some_squares)(Z, i, 1, square, linear, out);
}

TARGET INLINE void NAME(some_rows)(dense_table Z, ptrdiff_t first, int rows, float *by_row,
                                   float *by_column, int lanes, int transposed) {
    float tile[8 * STRIP];
    const REAL *x[8];
    const float *z[8];
    VEC held[8][16 / WIDTH];
    EACH_ROW {
        x[i] = ROW(first + i);
        EACH_PART held[i][p] = transposed ? AT(by_row, first + i, p) : (VEC){0};
    }
    for (ptrdiff_t start = 0; start < Z.d; start += STRIP) {
        const ptrdiff_t width = Z.d - start < STRIP ? Z.d - start : STRIP;
        if (Z.scale) NAME(standardise)(Z, x, rows, start, start + width, tile, STRIP);
        EACH_ROW z[i] = Z.scale ? tile + i * STRIP : (const float *)x[i] + start;
        for (ptrdiff_t j = 0; j < width; j++) EACH_PART {
            VEC column = AT(by_column, start + j, p);
            EACH_ROW {
                if (transposed) column = NAME(multiply_add)(z[i][j], held[i][p], column);
                else held[i][p] = NAME(multiply_add)(z[i][j], column, held[i][p]);
            }
            if (transposed) AT(by_column, start + j, p) = column;
        }
    }
    if (!transposed) EACH_ROW EACH_PART AT(by_row, first + i, p) = held[i][p];
}

TARGET INLINE void NAME(dense)(dense_table Z, float *by_row, float *by_column, int lanes,
                               int transposed) {
    const int rows = 8 * WIDTH / lanes; /* taken together, they fill eight registers */
    ptrdiff_t i = 0;
    for (; i + rows <= Z.n; i += rows)
        NAME(some_rows)(Z, i, rows, by_row, by_column, lanes, transposed);
    for (; i < Z.n; i++) NAME(some_rows)(Z, i, 1, by_row, by_column, lanes, transposed);
}

TARGET static void NAME(dense_product)(dense_table Z, float *by_row, float *by_column, int lanes,
                                       int transposed) {
    SPECIALISED(NAME(dense));
}

TARGET INLINE void NAME(sparse)(sparse_table Z, float *by_row, float *by_column, int lanes,
                                int transposed) {
    for (ptrdiff_t i = 0; i < Z.n; i++) {
        VEC held[16 / WIDTH];
        EACH_PART held[p] = transposed ? AT(by_row, i, p) : (VEC){0};
        const ptrdiff_t row = Z.rows ? Z.rows[i] : i;
        for (int64_t k = Z.starts[row], stop = Z.starts[row + 1]; k < stop; k++) {
            const float z = Z.values[k];
            const ptrdiff_t j = Z.columns[k];
            EACH_PART {
                VEC *column = &AT(by_column, j, p);
                if (transposed) *column = NAME(multiply_add)(z, held[p], *column);
                else held[p] = NAME(multiply_add)(z, *column, held[p]);
            }
        }
        if (!transposed) EACH_PART AT(by_row, i, p) = held[p];
    }
}

TARGET static void NAME(sparse_product)(sparse_table Z, float *by_row, float *by_column, int lanes,
                                        int transposed) {
    SPECIALISED(NAME(sparse));
}

#undef VEC
#undef WIDE
#undef WIDTH
#undef AT
#undef EACH_PART
#undef EACH_ROW
#undef ROW
#undef WIDE_AT
#undef SPECIALISED

#endif

/* The passes that an SGD step makes over one dense row. Each also returns the weights' dot product
   with the next row, so that the next row streams in from memory while this one is applied. */
#ifndef BODY
#include "vector.h"

/* Sums run in this many bytes of lanes whatever the vector width, so that they round alike. */
#define LANE_BYTES 128
#define PREFETCH_BYTES 2048
#define TOGETHER 3 /* rows whose sums fit in the registers, to share the loads of the weights */
/* Short rows gain little from lanes. Summed in order, they round exactly as in scikit-learn. */
#define VECTOR_PART(n) ((n) < 64 ? 0 : (n) - (n) % LANES)

#define BODY "row_ops.h"
#include "each_target.h"

typedef double (*dot_op)(const void *w, const void *next, ptrdiff_t n);
typedef void (*dots_op)(const void *w, const void *const *rows, ptrdiff_t n, double *out);
typedef double (*add_op)(void *w, const void *x, double step, const void *next, ptrdiff_t n,
                         double *norms);
typedef double (*truncate_op)(void *w, void *applied, double total, double scale, const void *next,
                              ptrdiff_t n);
static const dot_op DOT[][2] = VARIANTS(dot);
static const dots_op DOTS[][2] = VARIANTS(dots);
static const add_op ADD[][2] = VARIANTS(add);
static const truncate_op TRUNCATE[][2] = VARIANTS(truncate);

#else

typedef REAL NAME(vec) VECTOR_OF(REAL, VECTOR_BYTES);
typedef REAL_BITS NAME(bits) VECTOR_OF(REAL, VECTOR_BYTES);
#define VEC NAME(vec)
#define BITS NAME(bits)
#define WIDTH ((ptrdiff_t)(VECTOR_BYTES / sizeof(REAL)))
#define LANES ((ptrdiff_t)(LANE_BYTES / sizeof(REAL)))
#define PARTS (LANE_BYTES / VECTOR_BYTES)
#define AT(array, j, part) (*(VEC *)((array) + (j) + (part) * WIDTH))

TARGET INLINE double NAME(total)(const VEC *parts) {
    double lanes[LANES];
    UNROLL for (int p = 0; p < PARTS; p++)
        UNROLL for (int k = 0; k < WIDTH; k++) lanes[p * WIDTH + k] = parts[p][k];
    UNROLL for (int half = LANES / 2; half; half /= 2)
        UNROLL for (int k = 0; k < half; k++) lanes[k] += lanes[k + half];
    return lanes[0];
}

/* What lies past a shuffled row's end is not needed next. */
TARGET INLINE void NAME(fetch_ahead)(const REAL *row, ptrdiff_t j, ptrdiff_t n) {
    if ((n - j) * sizeof(REAL) <= PREFETCH_BYTES) return;
    prefetch_to_l2((const char *)(row + j) + PREFETCH_BYTES);
    prefetch_to_l2((const char *)(row + j) + PREFETCH_BYTES + 64);
}

TARGET INLINE void NAME(dot_body)(const REAL *w, const REAL *const *rows, int n_rows, ptrdiff_t n,
                                  double *out) {
    VEC dot[TOGETHER][PARTS] = {0};
    for (ptrdiff_t j = 0; j < VECTOR_PART(n); j += LANES) {
        UNROLL for (int r = 0; r < n_rows; r++) NAME(fetch_ahead)(rows[r], j, n);
        UNROLL for (int p = 0; p < PARTS; p++)
            UNROLL for (int r = 0; r < n_rows; r++) dot[r][p] += AT(w, j, p) * AT(rows[r], j, p);
    }
    UNROLL for (int r = 0; r < n_rows; r++) {
        double tail = 0;
        for (ptrdiff_t j = VECTOR_PART(n); j < n; j++) tail += w[j] * rows[r][j];
        out[r] = NAME(total)(dot[r]) + tail;
    }
}

TARGET static double NAME(dot)(const void *w, const void *row, ptrdiff_t n) {
    const REAL *rows[] = {row};
    double dot;
    NAME(dot_body)(w, rows, 1, n, &dot);
    return dot;
}

/* The same for TOGETHER rows. */
TARGET static void NAME(dots)(const void *w, const void *const *rows, ptrdiff_t n, double *out) {
    NAME(dot_body)(w, (const REAL *const *)rows, TOGETHER, n, out);
}

TARGET INLINE double NAME(add_body)(REAL *w, const REAL *x, REAL step, const REAL *next,
                                    ptrdiff_t n, double *norms) {
    VEC dot[PARTS] = {0}, squares[PARTS] = {0}, sizes[PARTS] = {0};
    const BITS sign_bit = (BITS)(-(VEC){0});
    ptrdiff_t j = 0;
    for (; j < VECTOR_PART(n); j += LANES) {
        NAME(fetch_ahead)(next, j, n);
        UNROLL for (int p = 0; p < PARTS; p++) {
            VEC moved = AT(w, j, p) + AT(x, j, p) * step;
            AT(w, j, p) = moved;
            dot[p] += moved * AT(next, j, p);
            squares[p] += moved * moved;
            sizes[p] += (VEC)((BITS)moved & ~sign_bit);
        }
    }
    double tail = 0, tail_squares = 0, tail_sizes = 0;
    for (; j < n; j++) {
        w[j] += x[j] * step;
        tail += w[j] * next[j];
        tail_squares += w[j] * w[j];
        tail_sizes += fabs(w[j]);
    }
    if (norms) {
        norms[0] = NAME(total)(squares) + tail_squares;
        norms[1] = NAME(total)(sizes) + tail_sizes;
    }
    return NAME(total)(dot) + tail;
}

/* w += step * x. Unless NULL, norms gets the squared L2 norm and the L1 norm of the new w. */
TARGET static double NAME(add)(void *w, const void *x, double step, const void *next, ptrdiff_t n,
                               double *norms) {
    return norms ? NAME(add_body)(w, x, step, next, n, norms)
                 : NAME(add_body)(w, x, step, next, n, NULL);
}

/* Move each weight toward zero by the L1 penalty that is still due to it, stopping at zero. */
TARGET INLINE VEC NAME(shrink)(VEC old, VEC *applied, REAL total, REAL scale, REAL inverse) {
    const VEC zero = {0};
    VEC down = old - (total + *applied) * inverse, up = old + (total - *applied) * inverse;
    VEC moved = (VEC)(((BITS)down & (BITS)(old > zero) & (BITS)(down > zero)) |
                      ((BITS)up & (BITS)(old < zero) & (BITS)(up < zero)));
    *applied += scale * (moved - old);
    return moved;
}

TARGET static double NAME(truncate)(void *weights, void *applied_penalty, double total,
                                    double scale, const void *next_row, ptrdiff_t n) {
    REAL *w = weights, *applied = applied_penalty;
    const REAL *next = next_row, inverse = 1 / scale;
    VEC dot[PARTS] = {0};
    ptrdiff_t j = 0;
    for (; j < VECTOR_PART(n); j += LANES) {
        NAME(fetch_ahead)(next, j, n);
        UNROLL for (int p = 0; p < PARTS; p++) {
            VEC moved = NAME(shrink)(AT(w, j, p), &AT(applied, j, p), total, scale, inverse);
            AT(w, j, p) = moved;
            dot[p] += moved * AT(next, j, p);
        }
    }
    double tail = 0;
    for (; j < n; j++) {
        VEC one_applied = {applied[j]};
        w[j] = NAME(shrink)((VEC){w[j]}, &one_applied, total, scale, inverse)[0];
        applied[j] = one_applied[0];
        tail += w[j] * next[j];
    }
    return NAME(total)(dot) + tail;
}

#undef VEC
#undef BITS
#undef WIDTH
#undef LANES
#undef PARTS
#undef AT

#endif

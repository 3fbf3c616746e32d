/* Passes over a table of class scores. Each lane of a vector holds one row, so few classes, many
   classes and any strides all take the same path. */
#ifndef BODY
#include "vector.h"

#define MAX_LANES 8
#define RULED_OUT 1e20 /* a gap that only −∞ or the lowest float makes */
#define NEGLIGIBLE 50 /* a logit this far below its row's best has probability 0 */

/* The logits are slope × score + intercept. With k − 1 columns, class 0 scores 0 in every row. */
typedef struct {
    const char *values;
    ptrdiff_t n, k, columns, row_bytes, column_bytes;
    double slope;
    const double *intercepts;
} score_table;

/* What to sum, and where. softmax.pyx describes the layout of `out`. */
typedef struct {
    const double *weights;
    const ptrdiff_t *codes;
    double sharpness, width, *confidence, *out;
    int pairs;
} sum_request;

#define BODY "softmax.h"
#include "each_target.h"

typedef void (*sums_op)(const score_table *, const sum_request *, double *scratch);
typedef ptrdiff_t (*leaders_op)(const score_table *, double width, ptrdiff_t *best,
                                ptrdiff_t *places, ptrdiff_t room, double *scratch);
static const sums_op SOFTMAX_SUMS[][2] = VARIANTS(softmax_sums);
static const leaders_op LEADERS[][2] = VARIANTS(leaders);

#else

typedef double NAME(vec) VECTOR_OF(double, VECTOR_BYTES);
typedef int64_t NAME(mask) VECTOR_OF(int64_t, VECTOR_BYTES);
typedef uint64_t NAME(bits) VECTOR_OF(uint64_t, VECTOR_BYTES);
typedef REAL NAME(stored) VECTOR_OF(REAL, VECTOR_BYTES / 8 * sizeof(REAL));
#define VEC NAME(vec)
#define MASK NAME(mask)
#define BITS NAME(bits)
#define WIDTH (VECTOR_BYTES / 8)
#define EACH_LANE UNROLL for (int l = 0; l < WIDTH; l++)
#define ALL(x) ((VEC){0} + (x))
#define WHERE(flags, a) ((VEC)((MASK)(flags) & (MASK)(a)))
#define CHOOSE(flags, a, b) ((VEC)(((MASK)(flags) & (MASK)(a)) | (~(MASK)(flags) & (MASK)(b))))

TARGET INLINE double NAME(total)(VEC x) {
    double total = 0;
    EACH_LANE total += x[l];
    return total;
}

/* exp(x) to 11 digits, for x from −NEGLIGIBLE to 0. Below that the result is of no use. */
TARGET INLINE VEC NAME(exponential)(VEC x) {
    /* Adding 1.5 × 2⁵² rounds to an integer, and leaves it in the low bits. */
    VEC doublings = x * M_LOG2E + 0x1.8p52;
    VEC r = x - (doublings - 0x1.8p52) * M_LN2, r2 = r * r, r4 = r2 * r2;
    VEC series = (1 + r) + r2 * (1. / 2 + r * (1. / 6)) +
                 r4 * ((1. / 24 + r * (1. / 120)) + r2 * (1. / 720 + r * (1. / 5040)) +
                       r4 * (1. / 40320 + r * (1. / 362880)));
    return (VEC)((BITS)series + ((BITS)doublings << 52));
}

/* log(x) to 12 digits, for x ≥ 1: split off a power of 2, and sum the series of 2 atanh. */
TARGET INLINE VEC NAME(logarithm)(VEC x) {
    BITS power = ((BITS)x - (BITS)ALL(M_SQRT1_2)) >> 52;
    VEC rest = (VEC)((BITS)x - (power << 52));
    VEC s = (rest - 1) / (rest + 1), s2 = s * s, s4 = s2 * s2;
    VEC series = (2 + s2 * (2. / 3)) + s4 * (2. / 5 + s2 * (2. / 7)) +
                 s4 * s4 * ((2. / 9 + s2 * (2. / 11)) + s4 * (2. / 13 + s2 * (2. / 15)));
    return ((VEC)(power | (BITS)ALL(0x1p52)) - 0x1p52) * M_LN2 + s * series;
}

/* Write the logits of the rows from `start` to z. Return their maxima, and set `best` to the first
   class that has each. Lanes past the last row repeat it. */
TARGET INLINE VEC NAME(load_logits)(const score_table *t, ptrdiff_t k, ptrdiff_t start, VEC *z,
                                    MASK *best) {
    const ptrdiff_t first = k - t->columns, step = t->column_bytes;
    const double slope = t->slope, *intercepts = t->intercepts;
    const char *row[WIDTH];
    EACH_LANE row[l] = t->values + (start + l < t->n ? start + l : t->n - 1) * t->row_bytes;
    VEC top = z[0] = ALL(first ? intercepts[0] : -INFINITY);
    MASK leader = {0};
    for (ptrdiff_t j = first; j < k; j++) {
        NAME(stored) scores;
        EACH_LANE scores[l] = *(const REAL *)(row[l] + (j - first) * step);
        VEC logit = z[j] = __builtin_convertvector(scores, VEC) * slope + intercepts[j];
        leader = (MASK)CHOOSE(logit > top, (MASK){0} + j, leader);
        top = CHOOSE(logit > top, logit, top);
    }
    *best = leader;
    return top;
}

/* The next rows' values, and 0 in the lanes past the last row. */
#define LOAD_ROWS(into, from) \
    if (rows == WIDTH) memcpy(&into, from, sizeof into); \
    else for (int l = 0; l < rows; l++) into[l] = (from)[l]

/* `scratch` is zeroed, and holds 6k vectors, and k(k − 1) / 2 more for `pairs`. */
TARGET INLINE void NAME(sum_rows)(const score_table table, const sum_request ask,
                                  const ptrdiff_t k, VEC *restrict scratch) {
    const ptrdiff_t pitch = k + 1;
    VEC *u = scratch, *p = u + k, *mass = p + k, *counts = mass + k, *variance = counts + k;
    VEC *cross = variance + k, *products = cross + k;
    VEC loss = {0}, slope = {0}, curvature = {0}, listed = {0}, lane = {0};
    EACH_LANE lane[l] = l;
    for (ptrdiff_t i = 0; i < table.n; i += WIDTH) {
        const int rows = table.n - i < WIDTH ? table.n - i : WIDTH;
        MASK code;
        VEC top = NAME(load_logits)(&table, k, i, u, &code);
        VEC present = WHERE(lane < (double)rows, ALL(1)), w = present;
        if (ask.weights) { LOAD_ROWS(w, ask.weights + i); }
        if (ask.codes) { LOAD_ROWS(code, ask.codes + i); }

        VEC sum = {0}, mean = {0}, square = {0}, near = {0}, own = {0}, lower = {0};
        /* Of two classes one has the gap 0, so one exponential serves. */
        if (k == 2)
            lower = NAME(exponential)((CHOOSE(u[0] < top, u[0], u[1]) - top) * ask.sharpness);
        for (ptrdiff_t j = 0; j < k; j++) {
            MASK behind = (MASK)(u[j] < top);
            VEC gap = WHERE(behind, (u[j] - top) * ask.sharpness);
            if (ask.codes) own = CHOOSE(code == j, gap, own);
            else near += WHERE(gap > -ask.width, ALL(1));
            MASK counted = (MASK)(gap > -NEGLIGIBLE);
            gap = WHERE(counted, gap);
            VEC odds = k == 2 ? CHOOSE(behind, lower, ALL(1)) : NAME(exponential)(gap);
            sum += p[j] = odds = WHERE(counted, odds);
            if (ask.codes) u[j] = gap, mean += odds * gap, square += odds * gap * gap;
        }
        VEC scale = 1 / sum;
        mean *= scale;
        listed += present * WHERE(near > 1, near);
        if (ask.codes) {
            w = WHERE(own > -RULED_OUT, w);
            own = WHERE(own > -RULED_OUT, own);
            loss += w * (NAME(logarithm)(sum) - own);
            slope += w * (mean - own);
            curvature += w * (square * scale - mean * mean);
        }
        if (ask.confidence) memcpy(ask.confidence + i, &scale, rows * sizeof(double));

        VEC *product = products;
        for (ptrdiff_t j = 0; j < k; j++) {
            VEC probability = p[j] = p[j] * scale, weighted = w * probability;
            mass[j] += weighted;
            counts[j] += WHERE(code == j, w);
            variance[j] += weighted * (1 - probability);
            if (ask.codes) cross[j] += weighted * (u[j] - mean);
            if (ask.pairs)
                for (ptrdiff_t other = 0; other < j; other++) *product++ += weighted * p[other];
        }
    }
    double *out = ask.out, *hessian = out + 3 * pitch;
    double *last = hessian + (ask.pairs ? k * pitch : 0);
    for (ptrdiff_t j = 0; j < k; j++) {
        out[j] = NAME(total)(mass[j]);
        out[pitch + j] = NAME(total)(counts[j]);
        out[2 * pitch + j] = NAME(total)(variance[j]);
        last[j] = NAME(total)(cross[j]);
        if (!ask.pairs) continue;
        hessian[j * pitch + j] = out[2 * pitch + j];
        hessian[j * pitch + k] = last[j];
        for (ptrdiff_t other = 0; other < j; other++)
            hessian[j * pitch + other] = hessian[other * pitch + j] = -NAME(total)(*products++);
    }
    out[k] = NAME(total)(slope);
    out[pitch + k] = NAME(total)(loss);
    out[2 * pitch + k] = NAME(total)(listed);
    last[k] = NAME(total)(curvature);
}

TARGET static void NAME(softmax_sums)(const score_table *table, const sum_request *ask,
                                      double *scratch) {
    if (table->k == 2) NAME(sum_rows)(*table, *ask, 2, (VEC *)scratch);
    else NAME(sum_rows)(*table, *ask, table->k, (VEC *)scratch);
}

/* `scratch` holds k vectors. */
TARGET static ptrdiff_t NAME(leaders)(const score_table *t, double width, ptrdiff_t *best,
                                      ptrdiff_t *places, ptrdiff_t room, double *scratch) {
    const ptrdiff_t k = t->k;
    VEC *z = (VEC *)scratch;
    ptrdiff_t found = 0;
    for (ptrdiff_t i = 0; i < t->n; i += WIDTH) {
        MASK leader, near = {0};
        VEC edge = NAME(load_logits)(t, k, i, z, &leader) - width;
        if (width > 0)
            for (ptrdiff_t j = 0; j < k; j++) near -= (MASK)(z[j] > edge);
        for (int l = 0; l < WIDTH && i + l < t->n; l++) {
            best[i + l] = leader[l];
            if (near[l] < 2) continue;
            if (found + near[l] > room) {
                found += near[l];
                continue;
            }
            const double least = edge[l], *logit = scratch + l;
            for (ptrdiff_t j = 0, end = found + near[l]; found < end; j++) {
                places[found] = (i + l) * k + j;
                found += logit[j * WIDTH] > least;
            }
        }
    }
    return found;
}

#undef VEC
#undef MASK
#undef BITS
#undef WIDTH
#undef EACH_LANE
#undef ALL
#undef WHERE
#undef CHOOSE
#undef LOAD_ROWS

#endif

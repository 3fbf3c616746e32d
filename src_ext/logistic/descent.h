/* Conjugate gradients for 8 or 16 logistic regressions, one in each lane of a vector.

   A model's weights are spread × theta, and it minimises its log loss + penalty × |theta|² / 2.
   The caller multiplies by Z between the steps. */
#ifndef BODY
#include "vector.h"

#define RUN 256 /* terms that are summed apart, so that long float32 sums keep their digits */

typedef struct {
    ptrdiff_t n, d, lanes; /* AVX-512 needs 16 lanes */
    const float *signs; /* a row's weight, negative for the other classes; 0 if it is held out */
    float *scores, *by_row;
    const float *spread;
    float *theta, *gradient, *direction, *by_column;
    float *intercept;
    float last_size[16], theta_p[16], p_p[16];
    float gain; /* of the last step, in the lane that gained most */
} descent;

#define BODY "descent.h"
#include "each_target.h"

typedef void (*step_op)(descent *, float penalty);
static const step_op RESIDUALS[][2] = VARIANTS(residuals);
static const step_op TURN[][2] = VARIANTS(turn);
static const step_op ADVANCE[][2] = VARIANTS(advance);

#else

typedef float NAME(vec) VECTOR_OF(float, VECTOR_BYTES);
typedef uint32_t NAME(bits) VECTOR_OF(float, VECTOR_BYTES);
#define VEC NAME(vec)
#define BITS NAME(bits)
#define WIDTH (VECTOR_BYTES / 4)
#define EACH_PART for (int part = 0; part < m.lanes / WIDTH; part++)
#define AT(array, i) (*(VEC *)((array) + (i) * m.lanes + part * WIDTH))
#define CHOOSE(mask, a, b) ((VEC)(((BITS)(a) & (BITS)(mask)) | ((BITS)(b) & ~(BITS)(mask))))
#define ABS(x) ((VEC)((BITS)(x) & 0x7fffffff))
#define ZERO ((VEC){0})
#define TINY 1e-30f

TARGET INLINE VEC NAME(clip)(VEC x, float limit) {
    return CHOOSE(x > limit, ZERO + limit, CHOOSE(x < -limit, ZERO - limit, x));
}

/* The probability of the wrong class, 1 / (1 + exp(margin)), to six digits. */
TARGET INLINE VEC NAME(miss)(VEC score, VEC sign) {
    VEC x = NAME(clip)((VEC)((BITS)score ^ ((BITS)sign & 0x80000000)), 15);
    /* Adding 1.5 × 2²³ rounds to an integer, and leaves it in the low bits. */
    VEC doublings = x * (float)M_LOG2E + 0x1.8p23f;
    VEC r = x - (doublings - 0x1.8p23f) * (float)M_LN2, r2 = r * r;
    VEC series = (1 + r) + r2 * ((0.5f + r * (1.f / 6)) + r2 * (1.f / 24 + r * (1.f / 120)));
    return 1 / (1 + (VEC)((BITS)series + ((BITS)doublings << 23)));
}

/* Set by_row to the residuals that remain once the intercept has moved. They sum to zero, so Z
   need not be centred. */
TARGET static void NAME(residuals)(descent *at, float penalty) {
    const descent m = *at;
    EACH_PART {
        VEC residual = ZERO, curvature = ZERO;
        for (ptrdiff_t first = 0; first < m.n; first += RUN) {
            VEC r = ZERO, h = ZERO;
            for (ptrdiff_t i = first; i < m.n && i < first + RUN; i++) {
                VEC sign = AT(m.signs, i), miss = NAME(miss)(AT(m.scores, i), sign);
                AT(m.by_row, i) = miss;
                r += sign * miss, h += ABS(sign) * miss * (1 - miss);
            }
            residual += r, curvature += h;
        }
        VEC shift = residual / (curvature + TINY);
        for (ptrdiff_t i = 0; i < m.n; i++) {
            VEC sign = AT(m.signs, i), miss = AT(m.by_row, i);
            AT(m.by_row, i) = miss * (sign - shift * ABS(sign) * (1 - miss));
        }
    }
}

/* Given Zᵀ residuals in by_column, leave there the weights' next direction (Polak–Ribière). */
TARGET static void NAME(turn)(descent *at, float penalty) {
    const descent m = *at;
    EACH_PART {
        VEC size = ZERO, overlap = ZERO, theta_p = ZERO, p_p = ZERO;
        for (ptrdiff_t j = 0; j < m.d; j++) {
            VEC gradient = AT(m.spread, j) * AT(m.by_column, j) - penalty * AT(m.theta, j);
            size += gradient * gradient, overlap += gradient * AT(m.gradient, j);
            AT(m.gradient, j) = gradient;
        }
        VEC kept = (size - overlap) / AT(m.last_size, 0);
        kept = CHOOSE((kept > 0) & (AT(m.last_size, 0) > 1e-12f), kept, ZERO);
        for (ptrdiff_t j = 0; j < m.d; j++) {
            VEC p = AT(m.gradient, j) + kept * AT(m.direction, j);
            theta_p += p * AT(m.theta, j), p_p += p * p;
            AT(m.direction, j) = p, AT(m.by_column, j) = p * AT(m.spread, j);
        }
        AT(at->last_size, 0) = size, AT(at->theta_p, 0) = theta_p, AT(at->p_p, 0) = p_p;
    }
}

/* At scores + length × u, where u = by_row − centre, sum the residual r and the
   curvature h as r, r u, h, h u and h u². */
TARGET INLINE void NAME(slopes)(const descent m, int part, VEC centre, VEC length, VEC *totals) {
    UNROLL for (int k = 0; k < 5; k++) totals[k] = ZERO;
    for (ptrdiff_t first = 0; first < m.n; first += RUN) {
        VEC sums[5] = {0};
        for (ptrdiff_t i = first; i < m.n && i < first + RUN; i++) {
            VEC sign = AT(m.signs, i), u = AT(m.by_row, i) - centre;
            VEC miss = NAME(miss)(AT(m.scores, i) + length * u, sign);
            VEC r = sign * miss, h = ABS(r) * (1 - miss);
            sums[0] += r, sums[1] += r * u, sums[2] += h, sums[3] += h * u, sums[4] += h * u * u;
        }
        UNROLL for (int k = 0; k < 5; k++) totals[k] += sums[k];
    }
}

/* Given Z × direction in by_row, find how far to go, by Newton's method inside a bracket. */
TARGET static void NAME(advance)(descent *at, float penalty) {
    const descent m = *at;
    at->gain = 0;
    EACH_PART {
        VEC sums[5], length = ZERO, low = ZERO - 1e30f, high = ZERO + 1e30f, first_fall = ZERO;
        /* The intercept follows the step, so that it leaves the curvature's centre in place. */
        NAME(slopes)(m, part, ZERO, ZERO, sums);
        const VEC centre = sums[3] / (sums[2] + TINY);
        sums[1] -= centre * sums[0], sums[4] = ABS(sums[4] - centre * sums[3]);
        for (int trial = 0; trial < 30; trial++) {
            VEC fall = sums[1] - penalty * (AT(m.theta_p, 0) + length * AT(m.p_p, 0));
            if (trial == 0) first_fall = ABS(fall);
            BITS open = (BITS)(ABS(fall) > 0.05f * first_fall);
            open &= (BITS)(fall * fall > 1e-6f * (sums[4] + penalty * AT(m.p_p, 0)));
            uint32_t any = 0;
            for (int k = 0; k < WIDTH; k++) any |= open[k];
            if (!any) break;
            low = CHOOSE(fall > 0, length, low), high = CHOOSE(fall > 0, high, length);
            VEC next = length + fall / (sums[4] + penalty * AT(m.p_p, 0) + TINY);
            next = CHOOSE((next >= low) & (next <= high), next, (low + high) / 2);
            length = CHOOSE(open, next, length);
            NAME(slopes)(m, part, centre, length, sums);
        }
        VEC shift = NAME(clip)(sums[0] / (sums[2] + TINY), 1);
        for (ptrdiff_t i = 0; i < m.n; i++)
            AT(m.scores, i) += length * (AT(m.by_row, i) - centre) + shift;
        for (ptrdiff_t j = 0; j < m.d; j++) AT(m.theta, j) += length * AT(m.direction, j);
        AT(m.intercept, 0) += shift - length * centre;
        VEC gain = first_fall * ABS(length) / 2;
        for (int k = 0; k < WIDTH; k++) at->gain = gain[k] > at->gain ? gain[k] : at->gain;
    }
}

#undef VEC
#undef BITS
#undef WIDTH
#undef EACH_PART
#undef AT
#undef CHOOSE
#undef ABS
#undef ZERO
#undef TINY

#endif

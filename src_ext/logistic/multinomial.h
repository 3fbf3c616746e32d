/* Turn a block of logits into the residuals of the multinomial log loss. The table has a line for
   each class, and each lane of a vector holds one row. */
#ifndef BODY
#include "vector.h"

#define LEAST_LOGIT -30.0f /* below a row's best; less would give subnormal products */

/* With one line, the logits are those of class 1, and class 0 scores 0. */
typedef struct {
    float *logits;
    ptrdiff_t n_lines, n_rows, pitch;
    const float *intercepts, *weights;
    const int32_t *codes;
    float *sums, *curvatures; /* for each line, Σ w (p − y) and Σ w p (1 − p) */
} logit_block;

#define BODY "multinomial.h"
#include "each_target.h"

typedef double (*residuals_op)(logit_block);
static const residuals_op RESIDUALS[][2] = VARIANTS(residuals);

#else

typedef float NAME(vec) VECTOR_OF(float, VECTOR_BYTES);
typedef int32_t NAME(mask) VECTOR_OF(int32_t, VECTOR_BYTES);
typedef uint32_t NAME(bits) VECTOR_OF(uint32_t, VECTOR_BYTES);
#define VEC NAME(vec)
#define MASK NAME(mask)
#define BITS NAME(bits)
#define WIDTH (VECTOR_BYTES / 4)
#define TOGETHER 64 /* rows, so that each line is read in whole cache lines */
#define PARTS (TOGETHER / WIDTH)
#define EACH_PART UNROLL for (int p = 0; p < PARTS; p++)
#define ALL(x) ((VEC){0} + (x))
#define WHERE(flags, a) ((VEC)((MASK)(flags) & (MASK)(a)))
#define CHOOSE(flags, a, b) ((VEC)(((MASK)(flags) & (MASK)(a)) | (~(MASK)(flags) & (MASK)(b))))
#define LINE(j) (*(VEC *)(block.logits + (j) * block.pitch + i + p * WIDTH))

/* exp(x) to six digits, for x up to 0. */
TARGET INLINE VEC NAME(exponential)(VEC x) {
    x = CHOOSE(x > LEAST_LOGIT, x, ALL(LEAST_LOGIT));
    /* Adding 1.5 × 2²³ rounds to an integer, and leaves it in the low bits. */
    VEC doublings = x * (float)M_LOG2E + 0x1.8p23f;
    VEC r = x - (doublings - 0x1.8p23f) * (float)M_LN2, r2 = r * r;
    VEC series = (1 + r) + r2 * ((0.5f + r * (1.f / 6)) + r2 * (1.f / 24 + r * (1.f / 120)));
    return (VEC)((BITS)series + ((BITS)doublings << 23));
}

/* log(x) to seven digits, for x ≥ 1: split off a power of 2, and sum the series of 2 atanh. */
TARGET INLINE VEC NAME(logarithm)(VEC x) {
    BITS power = ((BITS)x - (BITS)ALL((float)M_SQRT1_2)) >> 23;
    VEC rest = (VEC)((BITS)x - (power << 23));
    VEC s = (rest - 1) / (rest + 1), s2 = s * s;
    VEC series = 2 + s2 * (2.f / 3 + s2 * (2.f / 5 + s2 * (2.f / 7)));
    return __builtin_convertvector((MASK)power, VEC) * (float)M_LN2 + s * series;
}

TARGET INLINE float NAME(total)(VEC x) {
    float total = 0;
    UNROLL for (int l = 0; l < WIDTH; l++) total += x[l];
    return total;
}

/* Return the summed loss. `n_rows` is a multiple of TOGETHER, padded with rows of no weight.
   `sums` and `curvatures` have room for a widest vector for each line, and are added to. */
TARGET static double NAME(residuals)(logit_block block) {
    const int first = block.n_lines == 1; /* the class of the first line */
    VEC *sums = (VEC *)block.sums, *curvatures = (VEC *)block.curvatures;
    const ptrdiff_t stride = 16 / WIDTH;
    double loss = 0;
    for (ptrdiff_t i = 0; i < block.n_rows; i += TOGETHER) {
        VEC top[PARTS], total[PARTS], own[PARTS], weight[PARTS], losses = {0};
        MASK code[PARTS];
        EACH_PART {
            top[p] = ALL(first ? 0.f : -INFINITY);
            own[p] = ALL(0);
            code[p] = *(const MASK *)(block.codes + i + p * WIDTH) - first;
            weight[p] = *(const VEC *)(block.weights + i + p * WIDTH);
        }
        for (int j = 0; j < block.n_lines; j++) EACH_PART {
            const VEC logit = LINE(j) += block.intercepts[j];
            top[p] = CHOOSE(logit > top[p], logit, top[p]);
            own[p] = CHOOSE(code[p] == j, logit, own[p]);
        }
        EACH_PART total[p] = ALL(0);
        if (first) EACH_PART total[p] = NAME(exponential)(-top[p]);
        for (int j = 0; j < block.n_lines; j++)
            EACH_PART total[p] += LINE(j) = NAME(exponential)(LINE(j) - top[p]);
        EACH_PART {
            losses += weight[p] * (NAME(logarithm)(total[p]) + (top[p] - own[p]));
            total[p] = 1 / total[p];
        }
        for (int j = 0; j < block.n_lines; j++) {
            VEC sum = {0}, curvature = {0};
            EACH_PART {
                const VEC probability = LINE(j) * total[p], weighted = weight[p] * probability;
                sum += LINE(j) = weighted - WHERE(code[p] == j, weight[p]);
                curvature += weighted * (1 - probability);
            }
            sums[j * stride] += sum;
            curvatures[j * stride] += curvature;
        }
        loss += NAME(total)(losses);
    }
    return loss;
}

#undef VEC
#undef MASK
#undef BITS
#undef WIDTH
#undef PARTS
#undef EACH_PART
#undef ALL
#undef WHERE
#undef CHOOSE
#undef LINE

#endif

/* Count positive predictions from one row's α and β sums. */
#ifndef BODY
#include "vector.h"

#define BODY "tally.h"
#include "each_target.h"

typedef void (*tile_op)(const double *a, const double *b, int kinds, int32_t *counts);
typedef void (*cells_op)(const double *a, ptrdiff_t n_a, const double *b, ptrdiff_t n_b,
                         int32_t *counts);
static const tile_op TALLY_TILE[][2] = VARIANTS(tile);
static const cells_op TALLY_CELLS[][2] = VARIANTS(cells);

#else
#include "lanes.h"

/* counts[k] += value > b[k], for eight values. */
TARGET INLINE void NAME(count_below)(double value, const PART *b, int32_t *counts) {
    typedef int32_t narrow VECTOR_OF(int32_t, VECTOR_BYTES / 2);
    EACH_PART {
        narrow *at = (narrow *)(counts + p * WIDTH);
#if VECTOR_BYTES == 64
        __mmask8 more = _mm512_cmp_pd_mask(_mm512_set1_pd(value), b[p], _CMP_GT_OQ);
        *at = (narrow)_mm256_mask_sub_epi32((__m256i)*at, more, (__m256i)*at,
                                            _mm256_set1_epi32(-1));
#else
        *at -= __builtin_convertvector(value > b[p], narrow);
#endif
    }
}

TARGET static void NAME(tile)(const double *a, const double *b, int kinds, int32_t *counts) {
    for (int kind = 0; kind < kinds; kind++, a += 8, b += 8, counts += 64)
        UNROLL for (int i = 0; i < 8; i++) NAME(count_below)(a[i], (const PART *)b, counts + 8 * i);
}

TARGET static void NAME(cells)(const double *a, ptrdiff_t n_a, const double *b, ptrdiff_t n_b,
                               int32_t *counts) {
    for (ptrdiff_t i = 0; i < n_a; i++, counts += n_b) {
        const double value = a[i];
        ptrdiff_t j = 0;
        for (; j + 8 <= n_b; j += 8) NAME(count_below)(value, (const PART *)(b + j), counts + j);
        for (; j < n_b; j++) counts[j] += value > b[j];
    }
}

#endif

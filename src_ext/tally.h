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

TARGET static void NAME(tile)(const double *a, const double *b, int kinds, int32_t *counts) {
    NAME(tally_tile)(a, 1, b, kinds, counts);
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

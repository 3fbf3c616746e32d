/* Read a group of eight dense rows by columns, so that a vector has a lane for each row. */
#ifndef BODY
#include "vector.h"

#define LOOKAHEAD 64 /* `columns` is padded by this much, for prefetching */
#define PREFETCH_BYTES 1024 /* ahead in each row, since the hardware stops at every page */

/* A group of fewer than eight rows repeats its first. `stride` is between a row's values.
   `buffer` is NULL, or aligned room for the rows transposed, if that stride is 1. */
typedef struct {
    const void *row[8];
    ptrdiff_t rows, width, stride;
    double *buffer;
} group_t;

#define BODY "dense_rows.h"
#include "each_target.h"

#else
#include "lanes.h"

typedef REAL NAME(stored) VECTOR_OF(REAL, WIDTH * sizeof(REAL));

typedef struct {
    const REAL *row[8];
    ptrdiff_t stride;
    int adjacent; /* a column's eight values lie side by side */
    const double *transposed;
} NAME(source);

TARGET INLINE NAME(source) NAME(open)(const group_t *group) {
    NAME(source) from = {.stride = group->stride, .adjacent = 1};
    for (int r = 0; r < 8; r++) {
        from.row[r] = group->row[r];
        from.adjacent &= from.row[r] == from.row[0] + r;
    }
    return from;
}

TARGET INLINE void NAME(column)(const NAME(source) *from, ptrdiff_t j, PART *out) {
    const ptrdiff_t at = j * from->stride;
    if (from->transposed) {
        EACH_PART out[p] = PART_AT(from->transposed + 8 * j);
    } else if (from->adjacent) {
        const NAME(stored) *values = (const NAME(stored) *)(from->row[0] + at);
        EACH_PART out[p] = __builtin_convertvector(values[p], PART);
    } else {
        EACH_PART {
            NAME(stored) values = {0};
            UNROLL for (int r = 0; r < WIDTH; r++) values[r] = from->row[p * WIDTH + r][at];
            out[p] = __builtin_convertvector(values, PART);
        }
    }
}

/* Read WIDTH columns of contiguous rows, from column j on. */
TARGET INLINE void NAME(columns)(const NAME(source) *from, ptrdiff_t j, PART out[WIDTH][PARTS]) {
    EACH_PART {
        PART square[WIDTH];
        UNROLL for (int r = 0; r < WIDTH; r++) {
            const REAL *values = from->row[p * WIDTH + r] + j;
            prefetch_to_l2((const char *)values + PREFETCH_BYTES);
            square[r] = NAME(widen)(values);
        }
        NAME(turn)(square);
        UNROLL for (int k = 0; k < WIDTH; k++) out[k][p] = square[k];
    }
}

/* Afterwards a column is one cache line, in place of eight. */
TARGET INLINE void NAME(transpose)(NAME(source) *source, const group_t *group) {
    const NAME(source) from = *source;
    const ptrdiff_t width = group->width;
    PART (*out)[PARTS] = (PART(*)[PARTS])group->buffer;
    ptrdiff_t j = 0;
    for (; j + WIDTH <= width; j += WIDTH) NAME(columns)(&from, j, out + j);
    for (; j < width; j++) NAME(column)(&from, j, out[j]);
    source->transposed = group->buffer;
}

#endif

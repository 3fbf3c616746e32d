/* Prefix sums of dense rows in influence order. Each sum is sequential, so the vectors run across
   a group of eight rows. Position k of a side is the sum of its first k terms.

   A group's table has eight lanes in each line: for every block of 64 positions, the first sum,
   the least and the greatest; after each side's blocks, its whole sum; and in its last line, the
   total size of the row's terms. */
#ifndef BODY
#include "vector.h"

#define BLOCK 64
#define GATHER_COST 8 /* a value from a random column costs as much as transposing this many */
#define LOOKAHEAD 32 /* `columns` is padded by this much, for prefetching */

typedef struct {
    const int32_t *columns;
    const double *weights;
    ptrdiff_t size, first_rank, first_line;
    double start;
    int32_t last_columns[BLOCK]; /* the last block, filled up with weights of 0 */
    double last_weights[BLOCK];
} side_t;

/* Up to eight rows, with strides in values. `buffer` is NULL, or aligned room to transpose them.
   With `ranks`, each column's place among the sides, it is too large for any cache. */
typedef struct {
    const void *x;
    ptrdiff_t rows, width, row_stride, column_stride;
    void *buffer;
    const int32_t *ranks;
} group_t;

#define BLOCK_LINE(side, position) ((side).first_line + (size_t)(position) / BLOCK * 3)
#define END_LINE(side) (BLOCK_LINE(side, (side).size) + 3)

#define BODY "dense_sums.h"
#include "each_target.h"

typedef void (*summarise_op)(const group_t *, const side_t *, double *table);
typedef void (*sums_op)(const group_t *, const side_t *, const double *table,
                        const int64_t *positions, ptrdiff_t n, double *out);
static const summarise_op SUMMARISE[][2] = VARIANTS(summarise);
static const sums_op SUMS_AT[][2] = VARIANTS(sums_at);

#else
#include "lanes.h"

typedef struct {
    const REAL *row[8];
    ptrdiff_t stride;
    int adjacent; /* a column's eight values lie side by side */
    const double *ranked; /* if set, the columns are here, in the order of the walk */
} NAME(source);

typedef REAL NAME(stored) VECTOR_OF(REAL, WIDTH * sizeof(REAL));

TARGET INLINE NAME(stored) NAME(gather)(const REAL *const *row, ptrdiff_t at) {
    NAME(stored) values = {0};
    UNROLL for (int r = 0; r < WIDTH; r++) values[r] = row[r][at];
    return values;
}

/* Outside the cache, writing lines at random is far quicker than reading them at random. */
TARGET static void NAME(transpose)(const REAL *const *rows, const group_t *group) {
    const REAL *row[8];
    const ptrdiff_t width = group->width;
    const int32_t *ranks = group->ranks;
    UNROLL for (int r = 0; r < 8; r++) row[r] = rows[r];
    if (!ranks) {
        NAME(stored) *out = group->buffer;
        for (ptrdiff_t j = 0; j < width; j++)
            EACH_PART *out++ = NAME(gather)(row + p * WIDTH, j);
        return;
    }
    PART *out = group->buffer;
    for (ptrdiff_t j = 0; j < width; j++)
        EACH_PART NAME(stream)(out + (ptrdiff_t)ranks[j] * PARTS + p,
                               __builtin_convertvector(NAME(gather)(row + p * WIDTH, j), PART));
}

/* Prepare to read n_values. Transposing first makes each term one cache line, in place of eight. */
TARGET INLINE NAME(source) NAME(open)(const group_t *group, ptrdiff_t n_values) {
    NAME(source) from = {.stride = group->column_stride};
    for (ptrdiff_t r = 0; r < 8; r++)
        from.row[r] = (const REAL *)group->x + (r < group->rows ? r : 0) * group->row_stride;
    from.adjacent = group->rows == 8 && group->row_stride == 1;
    if (group->buffer && GATHER_COST * n_values > 8 * group->width) {
        NAME(transpose)(from.row, group);
        from.ranked = group->ranks ? group->buffer : NULL;
        from.row[0] = group->buffer, from.stride = 8, from.adjacent = 1;
    }
    return from;
}

TARGET INLINE void NAME(term)(const NAME(source) *from, const side_t *side, ptrdiff_t k,
                              PART *out) {
    const ptrdiff_t at = side->columns[k] * from->stride;
    if (from->ranked) {
        EACH_PART out[p] = PART_AT(from->ranked + 8 * (side->first_rank + k));
    } else if (from->adjacent) {
        const NAME(stored) *values = (const NAME(stored) *)(from->row[0] + at);
        __builtin_prefetch(from->row[0] + side->columns[k + LOOKAHEAD] * from->stride);
        EACH_PART out[p] = __builtin_convertvector(values[p], PART);
    } else {
        EACH_PART out[p] = __builtin_convertvector(NAME(gather)(from->row + p * WIDTH, at), PART);
    }
    EACH_PART out[p] *= side->weights[k];
}

/* sides[2] holds the columns of no influence, which only add to the sizes. NaN or infinity
   anywhere in a row makes its size NaN or infinite. */
TARGET static void NAME(summarise)(const group_t *group, const side_t *sides, double *table) {
    const NAME(source) from = NAME(open)(group, 8 * group->width);
    const FLAGS sign_bit = (FLAGS)(-(PART){0});
    PART size[PARTS] = {0};
    for (int s = 0; s < 3; s++) {
        const side_t side = sides[s];
        PART sum[PARTS], low[PARTS], high[PARTS], term[PARTS];
        EACH_PART sum[p] = (PART){0} + side.start;
        for (ptrdiff_t first = 0; first <= side.size; first += BLOCK) {
            const ptrdiff_t last = first + BLOCK < side.size ? first + BLOCK : side.size;
            PART initial[PARTS];
            EACH_PART initial[p] = low[p] = high[p] = sum[p];
            for (ptrdiff_t k = first; k < last; k++) {
                NAME(term)(&from, &side, k, term);
                EACH_PART {
                    low[p] = NAME(least)(low[p], sum[p]);
                    high[p] = NAME(greatest)(high[p], sum[p]);
                    sum[p] += term[p];
                    size[p] += (PART)((FLAGS)term[p] & ~sign_bit);
                }
            }
            if (s == 2) continue;
            double *lines = table + 8 * BLOCK_LINE(side, first);
            const int ends_here = last < first + BLOCK;
            EACH_PART {
                PART_AT(lines) = initial[p];
                PART_AT(lines + 8) = ends_here ? NAME(least)(low[p], sum[p]) : low[p];
                PART_AT(lines + 16) = ends_here ? NAME(greatest)(high[p], sum[p]) : high[p];
            }
        }
        if (s < 2) EACH_PART PART_AT(table + 8 * END_LINE(side)) = sum[p];
    }
    EACH_PART PART_AT(table + 8 * sides[2].first_line) = size[p];
}

/* out[r][i] is row r's sum at positions[i], which is walked to from its block's checkpoint, unless
   the last position is nearer. */
TARGET static void NAME(sums_at)(const group_t *group, const side_t *side, const double *table,
                                 const int64_t *positions, ptrdiff_t n, double *out) {
    const NAME(source) from = NAME(open)(group, 8 * n * BLOCK / 2);
    PART sum[PARTS] = {0}, term[PARTS];
    for (ptrdiff_t i = 0, at = -1; i < n; i++) {
        const int is_end = positions[i] == side->size;
        const ptrdiff_t checkpoint = is_end ? side->size : positions[i] - positions[i] % BLOCK;
        if (at > positions[i] || at < checkpoint) {
            at = checkpoint;
            const ptrdiff_t line = is_end ? END_LINE(*side) : BLOCK_LINE(*side, at);
            EACH_PART sum[p] = PART_AT(table + 8 * line);
        }
        for (; at < positions[i]; at++) {
            NAME(term)(&from, side, at, term);
            EACH_PART sum[p] += term[p];
        }
        double lanes[8];
        EACH_PART PART_AT(lanes) = sum[p];
        for (ptrdiff_t r = 0; r < group->rows; r++) out[r * n + i] = lanes[r];
    }
}

#endif

/* A slot is one row's sums along one side of a tile. It is filled from the table of dense_sums.h
   where the tile's parts are whole blocks, and otherwise by walking one block of X. */
#ifndef BODY
#include "dense_sums.h"

#define CHAINS 4 /* blocks that are walked together, since each sum waits for the last */

/* Tiles of 8 × 8 parts, each `step` positions wide. Tile t starts at starts[s][slots[s][t]].
   With `parts`, the step is 8, and what is counted is the cells of the parts whose bits are set
   in parts[t]. Those parts are numbered from firsts[t]. */
typedef struct {
    ptrdiff_t n, step, n_starts[2];
    const int64_t *starts[2], *slots[2], *firsts;
    const uint64_t *parts;
} tiles_t;

/* The least and greatest sums of eight rows, or of eight parts. Rounding them to floats keeps their
   order, ties aside. */
typedef float eight_floats VECTOR_OF(float, 32);
typedef struct {
    eight_floats low, high;
} range_t;

/* A slot holds its parts' first sums, least and greatest; or for cells, 64 sums and a range_t. */
#define SLOT_SIZE(cells) ((cells) ? BLOCK + 8 : 24)

typedef struct {
    range_t *ranges;
    double *slots;
    int32_t *open_tiles, *row_tiles, *row_slots;
    uint8_t *open_rows, *needed; /* a bit for each row, by entry of open_tiles and by slot */
    size_t n_bytes;
} scratch_t;

static inline scratch_t lay_out(const tiles_t *tiles, uintptr_t start) {
    const size_t n_slots = tiles->n_starts[0] + tiles->n_starts[1];
    const size_t n_rows = tiles->step < BLOCK ? 1 : 8;
    uintptr_t end = start;
    scratch_t room;
#define TAKE(field, n) room.field = (void *)end, end += (n) * sizeof *room.field
    TAKE(ranges, n_slots);
    TAKE(slots, n_rows * n_slots * SLOT_SIZE(tiles->parts));
    TAKE(open_tiles, tiles->n);
    TAKE(row_tiles, tiles->n);
    TAKE(row_slots, n_slots + CHAINS);
    TAKE(open_rows, tiles->n);
    TAKE(needed, n_slots);
#undef TAKE
    room.n_bytes = end - start;
    return room;
}

#define BODY "dense_slots.h"
#include "each_target.h"

#else

TARGET INLINE range_t NAME(range)(const PART *low, const PART *high) {
    typedef float narrow VECTOR_OF(float, VECTOR_BYTES / 2);
    range_t range;
    EACH_PART {
        ((narrow *)&range.low)[p] = __builtin_convertvector(low[p], narrow);
        ((narrow *)&range.high)[p] = __builtin_convertvector(high[p], narrow);
    }
    return range;
}

/* Fill one slot of all eight rows, `pitch` apart, from whole blocks. Return the rows' ranges. */
TARGET INLINE range_t NAME(merge_blocks)(const side_t *side, const double *table, size_t start,
                                         size_t step, double *slot, ptrdiff_t pitch) {
    const size_t n_blocks = side->size / BLOCK + 1;
    PART all_low[PARTS], all_high[PARTS], kinds[3][PARTS];
    EACH_PART all_low[p] = (PART){0} + INFINITY, all_high[p] = -all_low[p];
    for (int part = 0; part < 8; part++, start += step) {
        const size_t first = start / BLOCK < n_blocks ? start / BLOCK : n_blocks;
        const double *lines = table + 8 * (side->first_line + 3 * first);
        EACH_PART kinds[0][p] = kinds[1][p] = kinds[2][p] = PART_AT(lines);
        for (size_t b = first; b < first + step / BLOCK && b < n_blocks; b++, lines += 24)
            EACH_PART {
                kinds[1][p] = NAME(least)(kinds[1][p], PART_AT(lines + 8));
                kinds[2][p] = NAME(greatest)(kinds[2][p], PART_AT(lines + 16));
            }
        EACH_PART {
            all_low[p] = NAME(least)(all_low[p], kinds[1][p]);
            all_high[p] = NAME(greatest)(all_high[p], kinds[2][p]);
        }
        UNROLL for (int r = 0; r < 8; r++)
            UNROLL for (int kind = 0; kind < 3; kind++)
                slot[r * pitch + 8 * kind + part] = kinds[kind][r / WIDTH][r % WIDTH];
    }
    return NAME(range)(all_low, all_high);
}

/* Fill CHAINS slots of one row, each from its block's checkpoint in the row's lane of the table. */
TARGET INLINE void NAME(walk)(int cells, const REAL *x, ptrdiff_t stride, const side_t *sides,
                              const double *lane, const tiles_t *tiles, const int32_t *chosen,
                              double *slots) {
    const int32_t *columns[CHAINS];
    const double *weights[CHAINS];
    double *out[CHAINS], sum[CHAINS], low[CHAINS], high[CHAINS];
    ptrdiff_t longest = 0;
    UNROLL for (int c = 0; c < CHAINS; c++) {
        const int s = chosen[c] >= tiles->n_starts[0];
        const side_t *side = sides + s;
        const ptrdiff_t start = tiles->starts[s][chosen[c] - s * tiles->n_starts[0]];
        const ptrdiff_t left = side->size - start;
        columns[c] = left < BLOCK ? side->last_columns : side->columns + start;
        weights[c] = left < BLOCK ? side->last_weights : side->weights + start;
        sum[c] = lane[8 * BLOCK_LINE(*side, start)];
        out[c] = slots + (ptrdiff_t)chosen[c] * SLOT_SIZE(cells);
        longest = left > longest ? left : longest;
    }
    /* Narrow data is spared the padding: no tile of cells starts in it. */
    for (int part = 0; part < 8 && (!cells || 8 * part <= longest); part++) {
        UNROLL for (int c = 0; c < CHAINS; c++)
            out[c][cells ? 8 * part : part] = low[c] = high[c] = sum[c];
        if (8 * part <= longest)
            UNROLL for (int k = 0; k < 8; k++)
                UNROLL for (int c = 0; c < CHAINS; c++) {
                    if (k && cells) out[c][8 * part + k] = sum[c];
                    if (k) low[c] = low[c] < sum[c] ? low[c] : sum[c];
                    if (k) high[c] = high[c] > sum[c] ? high[c] : sum[c];
                    sum[c] += x[columns[c][8 * part + k] * stride] * weights[c][8 * part + k];
                }
        UNROLL for (int c = 0; c < CHAINS; c++) {
            range_t *range = (range_t *)(out[c] + BLOCK);
            if (cells) range->low[part] = low[c], range->high[part] = high[c];
            else out[c][8 + part] = low[c], out[c][16 + part] = high[c];
        }
    }
}

/* Fill the slots that row r needs. */
TARGET INLINE void NAME(walk_row)(int cells, const group_t *group, int r, const side_t *sides,
                                  const double *table, const tiles_t *tiles,
                                  const scratch_t *room) {
    const REAL *x = (const REAL *)group->x + r * group->row_stride;
    const ptrdiff_t stride = group->column_stride, line = 64 / sizeof(REAL);
    int32_t *chosen = room->row_slots;
    ptrdiff_t n = 0;
    for (ptrdiff_t i = 0; i < tiles->n_starts[0] + tiles->n_starts[1]; i++)
        chosen[n] = i, n += room->needed[i] >> r & 1;
    /* If the walks will need most of the row's lines, it is quicker to read them in order first.
       Prefetches would be dropped, so many at once. */
    if (stride == 1 && 2 * n * BLOCK * line > group->width)
        for (ptrdiff_t j = 0; j < group->width; j += line) (void)((const volatile REAL *)x)[j];
    for (; n % CHAINS; n++) chosen[n] = chosen[0];
    for (ptrdiff_t i = 0; i < n; i += CHAINS)
        if (stride == 1) NAME(walk)(cells, x, 1, sides, table + r, tiles, chosen + i, room->slots);
        else NAME(walk)(cells, x, stride, sides, table + r, tiles, chosen + i, room->slots);
}

#endif

// The search's counts for a slab of rows: rank the columns, walk the prefix sums, count the tiles.
// fastbias/_search/backend.py defines the sums. Scratch is laid out as [line][row], so that the
// threads of a warp, one a row, read and write neighbouring addresses.

constexpr int PARTS = 8;  // along each side of a tile
// A slot is one side of a tile. It has KINDS lines a part (the first sum, then unless parts are
// single cells the least and the greatest), and two for the extremes of the whole slot.
constexpr int FIRST = 0, LEAST = 1, GREATEST = 2;
constexpr int SLOT_LEAST = PARTS * KINDS, SLOT_GREATEST = SLOT_LEAST + 1;
constexpr int SLOT_LINES = SLOT_GREATEST + 1;

typedef decltype(decode(VALUE{})) Real;  // float, or double if X is

// Copy X[rows[i], j] to ranked[rank[j], i]. A block turns a 32 x 32 square in shared memory, so
// that both its reads and its writes are contiguous.
extern "C" __global__ void rank_columns(
    const VALUE* __restrict__ X, int64 row_stride, int64 column_stride,
    const int* __restrict__ rows, int64 n_rows, const int* __restrict__ rank, int64 n_columns,
    Real* __restrict__ ranked)
{
    __shared__ VALUE square[WARP][WARP + 1];  // the odd width spreads a column over the banks
    const int64 n_across = (n_columns + WARP - 1) / WARP;
    const int64 top = blockIdx.x / n_across * WARP, left = blockIdx.x % n_across * WARP;
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const bool by_columns = row_stride == 1;

#pragma unroll
    for (int k = 0; k < WARP; k += BLOCK / WARP) {
        const int i = by_columns ? lane : warp + k, j = by_columns ? warp + k : lane;
        if (top + i < n_rows && left + j < n_columns) {
            square[i][j] = X[rows[top + i] * row_stride + (left + j) * column_stride];
        }
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < WARP; k += BLOCK / WARP) {
        const int j = warp + k;
        if (top + lane < n_rows && left + j < n_columns) {
            ranked[rank[left + j] * n_rows + top + lane] = decode(square[lane][j]);
        }
    }
}

struct Extremes {
    double least, greatest;

    __device__ void include(double low, double high) {
        least = low < least ? low : least;
        greatest = high > greatest ? high : greatest;
    }
};

// Writes one row's parts to the table, in order.
struct PartWriter {
    double* __restrict__ column;
    int64 n_rows, part;
    Extremes whole_slot;

    __device__ void write(double first, Extremes sums) {
        double* slot = column + part / PARTS * SLOT_LINES * n_rows;
        const int index = part++ % PARTS;
        slot[(FIRST * PARTS + index) * n_rows] = first;
        if (KINDS > 1) {
            slot[(LEAST * PARTS + index) * n_rows] = sums.least;
            slot[(GREATEST * PARTS + index) * n_rows] = sums.greatest;
        }
        if (index == 0) whole_slot = sums;
        whole_slot.include(sums.least, sums.greatest);
        if (index == PARTS - 1) {
            slot[SLOT_LEAST * n_rows] = whole_slot.least;
            slot[SLOT_GREATEST * n_rows] = whole_slot.greatest;
        }
    }
};

constexpr int TERMS_IN_FLIGHT = 16;  // the sum is serial, so only early loads hide their latency

// A thread adds one row's terms on one side, in order: a parallel scan would round differently.
// Side 0 is alpha's and side 1 is beta's. Side 2, the unranked columns, is only checked for NaN.
extern "C" __global__ void prefix_sums(
    const Real* __restrict__ ranked, const double* __restrict__ weights, double intercept,
    int64 n_rows,
    const int64* __restrict__ side_columns,  // [4]: where each side starts in `ranked`
    const int64* __restrict__ side_parts,    // [4]: and in `starts`
    const int64* __restrict__ starts,        // of the parts, rising by `step` or more on a side
    int64 step, double* __restrict__ table, int* __restrict__ not_finite)
{
    const int64 row = int64(blockIdx.x) * BLOCK + threadIdx.x;
    if (row >= n_rows) return;
    const int side = blockIdx.y;
    const int64 n_terms = side_columns[side + 1] - side_columns[side];
    const int64 end_part = side_parts[side + 1], never = n_terms + 1;
    ranked += side_columns[side] * n_rows + row;
    weights += side_columns[side];

    PartWriter writer = {table + row, n_rows, side_parts[side], {}};
    int64 start = writer.part < end_part ? starts[writer.part] : never;
    double sum = side == 0 ? intercept : 0.0, first = sum;
    Extremes sums = {sum, sum};
    for (int64 base = 0; base <= n_terms; base += TERMS_IN_FLIGHT) {
        Real values[TERMS_IN_FLIGHT] = {};
#pragma unroll
        for (int k = 0; k < TERMS_IN_FLIGHT; ++k) {
            if (base + k < n_terms) values[k] = ranked[(base + k) * n_rows];
        }
#pragma unroll
        for (int k = 0; k < TERMS_IN_FLIGHT; ++k) {
            const int64 position = base + k;  // how many terms `sum` holds
            if (position > n_terms) break;
            if (position == start) {
                first = sum;
                sums = {sum, sum};
            }
            sums.include(sum, sum);
            if (position >= start && (position == start + step - 1 || position == n_terms)) {
                writer.write(first, sums);
                start = writer.part < end_part ? starts[writer.part] : never;
            }
            if (position < n_terms) sum += widen(values[k]) * weights[position];
        }
    }
    while (writer.part < end_part) writer.write(sum, {sum, sum});  // past the grid
    if (!isfinite(sum)) *not_finite = 1;
}

// A warp takes one tile and a span of rows. Its threads test 32 rows at once against the tile's
// extremes, which settles most. For each row that is left, each thread takes 2 of the 64 parts.
extern "C" __global__ void count_tiles(
    const double* __restrict__ table, int64 n_rows, int64 rows_per_span,
    const int* __restrict__ slots,  // [2][n_tiles]: each tile's alpha slot, and its beta slot
    int64 n_tiles, int64 label,
    int* __restrict__ counts)       // [n_tiles][label][KINDS][PARTS][PARTS]
{
    // Warps that run together share their rows, which keeps the table in the caches.
    const int64 task = int64(blockIdx.x) * (BLOCK / WARP) + threadIdx.x / WARP;
    const int64 tile = task % n_tiles, start = task / n_tiles * rows_per_span;
    const int64 stop = min(start + rows_per_span, n_rows);
    const int lane = threadIdx.x % WARP, i = lane / (PARTS / 2), j = lane % (PARTS / 2) * 2;
    const double* alpha = table + int64(slots[tile]) * SLOT_LINES * n_rows;
    const double* beta = table + int64(slots[n_tiles + tile]) * SLOT_LINES * n_rows;

    int everywhere = 0, here[KINDS][2] = {};
    for (int64 first = start; first < stop; first += WARP) {
        const int64 own = min(first + lane, stop - 1);
        const bool always = alpha[SLOT_LEAST * n_rows + own] > beta[SLOT_GREATEST * n_rows + own];
        const bool ever = alpha[SLOT_GREATEST * n_rows + own] > beta[SLOT_LEAST * n_rows + own];
        const bool inside = first + lane < stop;
        everywhere += __popc(__ballot_sync(WHOLE_WARP, inside && always));
        unsigned unsettled = __ballot_sync(WHOLE_WARP, inside && ever && !always);
        for (; unsettled; unsettled &= unsettled - 1) {
            const int64 row = first + __ffs(unsettled) - 1;
#pragma unroll
            for (int kind = 0; kind < KINDS; ++kind) {
                // The score is least where the beta sum is greatest.
                const int opposite = kind == FIRST ? FIRST : LEAST + GREATEST - kind;
                const double a = alpha[(kind * PARTS + i) * n_rows + row];
                here[kind][0] += a > beta[(opposite * PARTS + j) * n_rows + row];
                here[kind][1] += a > beta[(opposite * PARTS + j + 1) * n_rows + row];
            }
        }
    }

#pragma unroll
    for (int kind = 0; kind < KINDS; ++kind) {
        int* pair = counts + (((tile * 2 + label) * KINDS + kind) * PARTS + i) * PARTS + j;
        if (everywhere + here[kind][0]) atomicAdd(pair, everywhere + here[kind][0]);
        if (everywhere + here[kind][1]) atomicAdd(pair + 1, everywhere + here[kind][1]);
    }
}

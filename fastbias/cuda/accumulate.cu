// Add a batch to each class's count and to its sums of a, a * a, g and g * a.
//
// A block takes one class, one span of rows and one strip of columns, and owns the matching slot
// of the sums. So there are no atomics, and the same batches give the same bits. A warp reads a
// contiguous run of each row, WIDTH values a thread.

constexpr int ROWS_IN_FLIGHT = 4;  // loads issued before the first is used, to hide their latency

constexpr int PACK_BYTES = sizeof(VALUE) * WIDTH;

#if WIDTH > 1
typedef unsigned WORD;
#else
typedef VALUE WORD;
#endif

// Held as whole words: the compiler would otherwise wait for each load, to repack its halves.
struct alignas(PACK_BYTES < 16 ? PACK_BYTES : 16) Pack {
    WORD words[PACK_BYTES / sizeof(WORD)];

    __device__ double at(int j) const {
        VALUE value;
        memcpy(&value, reinterpret_cast<const char*>(words) + j * sizeof(VALUE), sizeof(VALUE));
        return widen(decode(value));
    }
};

extern "C" __global__ void accumulate(
    const Pack* __restrict__ activations,  // [n_rows][n_packs]
    const Pack* __restrict__ gradients,    // [n_rows][n_packs]
    const int64* __restrict__ labels,      // [n_rows]
    int64 n_rows, int64 n_packs, int64 n_classes, int64 rows_per_span,
    int64* __restrict__ counts,            // [span][n_classes]
    double* __restrict__ sums)             // [span][n_classes][4][n_packs * WIDTH]
{
    const int64 n_strips = (n_packs + BLOCK - 1) / BLOCK;
    const int64 pack = blockIdx.x % n_strips * BLOCK + threadIdx.x;
    const int64 slot = blockIdx.x / n_strips;
    const int64 label = slot % n_classes;
    const int64 start = slot / n_classes * rows_per_span;
    const int64 stop = min(start + rows_per_span, n_rows);
    // Threads past the last column still vote, so they reread it and write nothing.
    const int64 source = min(pack, n_packs - 1);

    double totals[4][WIDTH] = {};
    int64 count = 0;
    for (int64 first = start; first < stop; first += WARP) {
        const int64 row = first + threadIdx.x % WARP;
        unsigned pending = __ballot_sync(WHOLE_WARP, row < stop && labels[row] == label);
        count += __popc(pending);
        while (pending) {
            Pack a[ROWS_IN_FLIGHT] = {}, g[ROWS_IN_FLIGHT] = {};
#pragma unroll
            for (int k = 0; k < ROWS_IN_FLIGHT; ++k) {
                if (pending) {
                    const int64 at = (first + __ffs(pending) - 1) * n_packs + source;
                    a[k] = activations[at];
                    g[k] = gradients[at];
                }
                pending &= pending - 1;
            }
#pragma unroll
            for (int k = 0; k < ROWS_IN_FLIGHT; ++k) {
#pragma unroll
                for (int j = 0; j < WIDTH; ++j) {
                    const double activation = a[k].at(j), gradient = g[k].at(j);
                    totals[0][j] += activation;
                    totals[1][j] = fma(activation, activation, totals[1][j]);
                    totals[2][j] += gradient;
                    totals[3][j] = fma(gradient, activation, totals[3][j]);
                }
            }
        }
    }

    if (count == 0 || pack >= n_packs) return;
    if (pack == 0) counts[slot] += count;
#pragma unroll
    for (int kind = 0; kind < 4; ++kind) {
#pragma unroll
        for (int j = 0; j < WIDTH; ++j) {
            sums[((slot * 4 + kind) * n_packs + pack) * WIDTH + j] += totals[kind][j];
        }
    }
}

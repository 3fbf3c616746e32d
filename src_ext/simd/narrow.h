/* Read integers, booleans and float16 as float64. Kernels convert a strip at a time, which stays in
   the L1 cache, so none of them is compiled again for each type. */
#if !defined(BODY) && !defined(FASTBIAS_NARROW_H)
#define FASTBIAS_NARROW_H
#include "vector.h"

#define WINDOW 512 /* values that are converted at a time */

/* How to read one type. Offsets and strides count values. */
typedef struct {
    ptrdiff_t size; /* of a value, in bytes */
    /* out[j] = x[j], for n values. */
    void (*widen)(const void *x, ptrdiff_t n, double *out);
    /* out[k] = x[columns[k] × stride], for n columns. */
    void (*pick)(const void *x, ptrdiff_t stride, const int32_t *columns, int n, double *out);
    /* out[r] = rows[r][at], for eight rows. */
    void (*across)(const void *const *rows, ptrdiff_t at, double *out);
} reader_t;

/* A vector or a matrix. Without a reader, its values have the type that the kernel is for. */
typedef struct {
    const char *values;
    ptrdiff_t n, d, pitch, stride, size; /* `pitch` is between rows, and `stride` along one */
    const reader_t *reader;
} source_t;

enum { INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64, HALF, SINGLE, BOOLEAN, N_TYPES };

#define value_address(X, i, j) ((X).values + ((i) * (X).pitch + (j) * (X).stride) * (X).size)

/* Return n values of a row from `start` on: where they lie, or converted into `buffer`. */
INLINE const void *window(const reader_t *reader, const void *row, ptrdiff_t size, ptrdiff_t start,
                          ptrdiff_t n, double *buffer) {
    if (!reader) return (const char *)row + start * size;
    reader->widen((const char *)row + start * reader->size, n, buffer);
    return buffer;
}

#define BODY "narrow.h"
#include "each_target.h"

#ifdef __x86_64__
static const reader_t *const READERS[] = {readers_baseline_double, readers_avx2_double,
                                          readers_avx512_double};
#else
static const reader_t *const READERS[] = {readers_baseline_double};
#endif

#elif defined(BODY) && IS_DOUBLE

TARGET INLINE float NAME(from_half)(uint16_t half) {
#if VECTOR_BYTES > 16
    return _cvtsh_ss(half);
#else
    /* Move the exponent and the fraction into place, and then correct the exponent's bias. */
    union { uint32_t bits; float value; } single = {(uint32_t)(half & 0x7fff) << 13};
    if ((half & 0x7c00) == 0x7c00) single.bits |= 0x7f800000; /* infinity or NaN */
    return (half & 0x8000 ? -0x1p112f : 0x1p112f) * single.value;
#endif
}

#if VECTOR_BYTES > 16
/* Convert eight values of one or two bytes. GCC would leave float16 to scalar code, and would
   shuffle the integers far more than it must. */
TARGET INLINE void NAME(widen_eight)(int type, const void *x, ptrdiff_t size, double *out) {
    __m128i bits = size == 1 ? _mm_loadl_epi64(x) : _mm_loadu_si128(x);
    if (type == BOOLEAN) bits = _mm_min_epu8(bits, _mm_set1_epi8(1));
    const __m256i whole = type == INT8    ? _mm256_cvtepi8_epi32(bits)
                          : size == 1     ? _mm256_cvtepu8_epi32(bits)
                          : type == INT16 ? _mm256_cvtepi16_epi32(bits)
                                          : _mm256_cvtepu16_epi32(bits);
    const __m256 halves = _mm256_cvtph_ps(bits);
#if VECTOR_BYTES == 64
    _mm512_storeu_pd(out, type == HALF ? _mm512_cvtps_pd(halves) : _mm512_cvtepi32_pd(whole));
#else
    _mm256_storeu_pd(out, type == HALF ? _mm256_cvtps_pd(_mm256_castps256_ps128(halves))
                                       : _mm256_cvtepi32_pd(_mm256_castsi256_si128(whole)));
    _mm256_storeu_pd(out + 4, type == HALF
                                  ? _mm256_cvtps_pd(_mm256_extractf128_ps(halves, 1))
                                  : _mm256_cvtepi32_pd(_mm256_extracti128_si256(whole, 1)));
#endif
}
#endif

/* Convert n values eight at a time, of which the last eight may overlap, or return 0. */
TARGET INLINE int NAME(widen_vectors)(int type, const char *x, ptrdiff_t size, ptrdiff_t n,
                                      double *out) {
#if VECTOR_BYTES > 16
    if (n >= 8 && size <= 2) {
        _Pragma("GCC unroll 4") for (ptrdiff_t j = 0; j < n - 8; j += 8)
            NAME(widen_eight)(type, x + j * size, size, out + j);
        NAME(widen_eight)(type, x + (n - 8) * size, size, out + n - 8);
        return 1;
    }
#endif
    return 0;
}

#define DEFINE_READER(TYPE, stored, convert)                                                      \
    TARGET static void NAME(widen_##TYPE)(const void *values, ptrdiff_t n, double *restrict out) { \
        const stored *restrict x = values;                                                        \
        if (NAME(widen_vectors)(TYPE, values, sizeof(stored), n, out)) return;                    \
        for (ptrdiff_t j = 0; j < n; j++) out[j] = convert(x[j]);                                 \
    }                                                                                             \
    TARGET static void NAME(pick_##TYPE)(const void *x, ptrdiff_t stride, const int32_t *columns, \
                                         int n, double *out) {                                    \
        for (int k = 0; k < n; k++) out[k] = convert(((const stored *)x)[columns[k] * stride]);   \
    }                                                                                             \
    TARGET static void NAME(across_##TYPE)(const void *const *rows, ptrdiff_t at, double *out) {  \
        stored values[8];                                                                         \
        UNROLL for (int r = 0; r < 8; r++) values[r] = ((const stored *)rows[r])[at];             \
        NAME(widen_##TYPE)(values, 8, out);                                                       \
    }
#define READER(TYPE, stored, convert) \
    [TYPE] = {sizeof(stored), NAME(widen_##TYPE), NAME(pick_##TYPE), NAME(across_##TYPE)},
#define EACH_TYPE(APPLY)                                                                     \
    APPLY(INT8, int8_t, ) APPLY(UINT8, uint8_t, ) APPLY(INT16, int16_t, )                    \
    APPLY(UINT16, uint16_t, ) APPLY(INT32, int32_t, ) APPLY(UINT32, uint32_t, )              \
    APPLY(INT64, int64_t, ) APPLY(UINT64, uint64_t, ) APPLY(HALF, uint16_t, NAME(from_half)) \
    APPLY(SINGLE, float, ) APPLY(BOOLEAN, uint8_t, !!) /* Pillow stores True as 255 */

EACH_TYPE(DEFINE_READER)
static const reader_t NAME(readers)[N_TYPES] = {EACH_TYPE(READER)};

#undef DEFINE_READER
#undef READER
#undef EACH_TYPE

#endif

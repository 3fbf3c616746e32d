/* Eight doubles at a time, as PARTS native vectors. Included once for each target and dtype. */
typedef double NAME(part) VECTOR_OF(double, VECTOR_BYTES);
typedef int64_t NAME(flags) VECTOR_OF(int64_t, VECTOR_BYTES);

#undef PART
#undef FLAGS
#undef WIDTH
#undef PARTS
#undef EACH_PART
#undef PART_AT
#define PART NAME(part)
#define FLAGS NAME(flags)
#define WIDTH (VECTOR_BYTES / 8)
#define PARTS (8 / WIDTH)
#define EACH_PART UNROLL for (int p = 0; p < PARTS; p++)
#define PART_AT(array) (*(PART *)((array) + p * WIDTH))

TARGET INLINE PART NAME(least)(PART a, PART b) {
#if VECTOR_BYTES == 64
    return _mm512_min_pd(a, b);
#elif VECTOR_BYTES == 32
    return _mm256_min_pd(a, b);
#else
    return (PART)(((FLAGS)a & (FLAGS)(a < b)) | ((FLAGS)b & ~(FLAGS)(a < b)));
#endif
}

TARGET INLINE PART NAME(greatest)(PART a, PART b) {
#if VECTOR_BYTES == 64
    return _mm512_max_pd(a, b);
#elif VECTOR_BYTES == 32
    return _mm256_max_pd(a, b);
#else
    return (PART)(((FLAGS)a & (FLAGS)(a > b)) | ((FLAGS)b & ~(FLAGS)(a > b)));
#endif
}

TARGET INLINE PART NAME(magnitude)(PART a) { return (PART)((FLAGS)a & ~(FLAGS)(-(PART){0})); }

/* Load WIDTH values as doubles. GCC would convert floats half a vector at a time. */
TARGET INLINE PART NAME(widen)(const REAL *values) {
    if (sizeof(REAL) == 8) return *(const PART *)values;
#if VECTOR_BYTES == 64
    return _mm512_cvtps_pd(_mm256_loadu_ps((const float *)values));
#elif VECTOR_BYTES == 32
    return _mm256_cvtps_pd(_mm_loadu_ps((const float *)values));
#else
    return (PART){values[0], values[1]};
#endif
}

/* Transpose a square of WIDTH vectors. */
TARGET INLINE void NAME(turn)(PART *v) {
#if VECTOR_BYTES == 64
    PART pairs[8], fours[8];
    UNROLL for (int k = 0; k < 8; k += 2) {
        pairs[k] = _mm512_unpacklo_pd(v[k], v[k + 1]);
        pairs[k + 1] = _mm512_unpackhi_pd(v[k], v[k + 1]);
    }
    UNROLL for (int k = 0; k < 4; k++) {
        const int at = k % 2 + k / 2 * 4;
        fours[at] = _mm512_shuffle_f64x2(pairs[at], pairs[at + 2], 0x88);
        fours[at + 2] = _mm512_shuffle_f64x2(pairs[at], pairs[at + 2], 0xdd);
    }
    UNROLL for (int k = 0; k < 4; k++) {
        v[k] = _mm512_shuffle_f64x2(fours[k], fours[k + 4], 0x88);
        v[k + 4] = _mm512_shuffle_f64x2(fours[k], fours[k + 4], 0xdd);
    }
#elif VECTOR_BYTES == 32
    const PART pairs[] = {_mm256_unpacklo_pd(v[0], v[1]), _mm256_unpackhi_pd(v[0], v[1]),
                          _mm256_unpacklo_pd(v[2], v[3]), _mm256_unpackhi_pd(v[2], v[3])};
    UNROLL for (int k = 0; k < 2; k++) {
        v[k] = _mm256_permute2f128_pd(pairs[k], pairs[k + 2], 0x20);
        v[k + 2] = _mm256_permute2f128_pd(pairs[k], pairs[k + 2], 0x31);
    }
#else
    const PART first = {v[0][0], v[1][0]}, second = {v[0][1], v[1][1]};
    v[0] = first, v[1] = second;
#endif
}

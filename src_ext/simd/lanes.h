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

/* Write an aligned vector around the cache, which saves reading its line first. */
TARGET INLINE void NAME(stream)(PART *to, PART value) {
#if VECTOR_BYTES == 64
    _mm512_stream_pd((double *)to, value);
#elif VECTOR_BYTES == 32
    _mm256_stream_pd((double *)to, value);
#else
    *to = value;
#endif
}

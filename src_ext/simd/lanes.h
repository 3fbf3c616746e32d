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

/* Bit k says whether a[k] > b[k], for eight values. A row is predicted positive where its α sum
   exceeds its negated β sum: that is exactly where their rounded total is above zero. */
TARGET INLINE unsigned NAME(exceeds)(const PART *a, const PART *b) {
    unsigned mask = 0;
    EACH_PART {
#if VECTOR_BYTES == 64
        mask = _mm512_cmp_pd_mask(a[p], b[p], _CMP_GT_OQ);
#elif VECTOR_BYTES == 32
        mask |= _mm256_movemask_pd((__m256d)(a[p] > b[p])) << p * WIDTH;
#else
        FLAGS more = (FLAGS)(a[p] > b[p]);
        mask |= ((more[0] & 1) | (more[1] & 2)) << p * WIDTH;
#endif
    }
    return mask;
}

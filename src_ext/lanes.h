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

/* Bit k says whether a[k] > b[k], for eight values. */
TARGET INLINE unsigned NAME(exceeds)(const double *a, const double *b) {
    unsigned mask = 0;
    EACH_PART {
#if VECTOR_BYTES == 64
        mask = _mm512_cmp_pd_mask(PART_AT(a), PART_AT(b), _CMP_GT_OQ);
#elif VECTOR_BYTES == 32
        mask |= _mm256_movemask_pd((__m256d)(PART_AT(a) > PART_AT(b))) << p * WIDTH;
#else
        FLAGS more = (FLAGS)(PART_AT(a) > PART_AT(b));
        mask |= ((more[0] & 1) | (more[1] & 2)) << p * WIDTH;
#endif
    }
    return mask;
}

/* counts[k] += value > b[k], for eight values. */
TARGET INLINE void NAME(count_below)(double value, const PART *b, int32_t *counts) {
    typedef int32_t narrow VECTOR_OF(int32_t, VECTOR_BYTES / 2);
    EACH_PART {
        narrow *at = (narrow *)(counts + p * WIDTH);
#if VECTOR_BYTES == 64
        __mmask8 more = _mm512_cmp_pd_mask(_mm512_set1_pd(value), b[p], _CMP_GT_OQ);
        *at = (narrow)_mm256_mask_sub_epi32((__m256i)*at, more, (__m256i)*at,
                                            _mm256_set1_epi32(-1));
#else
        *at -= __builtin_convertvector(value > b[p], narrow);
#endif
    }
}

/* Count one row in a tile's 8 × 8 parts. It is predicted positive where its α sum exceeds its
   negated β sum: that is exactly where the rounded total of the two is above zero. */
TARGET INLINE void NAME(tally_tile)(const double *a, ptrdiff_t a_stride, const double *b, int kinds,
                                    int32_t *counts) {
    for (int kind = 0; kind < kinds; kind++) {
        PART bar[PARTS];
        EACH_PART bar[p] = PART_AT(b + 8 * kind);
        UNROLL for (int i = 0; i < 8; i++)
            NAME(count_below)(a[(8 * kind + i) * a_stride], bar, counts + 64 * kind + 8 * i);
    }
}

/* ML-DSA's ring, eight coefficients at a time. The bounds are those of the portable code. */
#include "providers/native/ml_dsa/ring.h"

#if defined(__x86_64__)
#include "providers/native/transpose_avx2.h"

enum { VECTORS = KR_DEGREE / 8 };

/* VPMULDQ reads the even lanes alone, so the odd ones take a second turn in their place. */
KR_AVX2 KR_INLINE __m256i odd_lanes(__m256i x)
{
    return _mm256_shuffle_epi32(x, 0xf5);
}

KR_AVX2 KR_INLINE __m256i cancel_low_half(__m256i products)
{
    __m256i multiple = _mm256_mul_epi32(products, _mm256_set1_epi32(KR_DSA_Q_INVERSE));
    return _mm256_sub_epi32(products, _mm256_mul_epi32(multiple, _mm256_set1_epi32(KR_DSA_Q)));
}

/* From the 64-bit products of the even and of the odd lanes. */
KR_AVX2 KR_INLINE __m256i montgomery_reduce(__m256i even, __m256i odd)
{
    return _mm256_blend_epi32(odd_lanes(cancel_low_half(even)), cancel_low_half(odd), 0xaa);
}

KR_AVX2 KR_INLINE __m256i multiply(__m256i a, __m256i b)
{
    return montgomery_reduce(_mm256_mul_epi32(a, b), _mm256_mul_epi32(odd_lanes(a), odd_lanes(b)));
}

/* `count` roots (2, 4 or 8) from `first` on, each repeated so that they fill a vector. */
KR_AVX2 KR_INLINE __m256i spread_zetas(size_t first, int count, bool backwards)
{
    __m256i lanes = backwards ? _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0) : _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    __m256i roots = _mm256_srli_epi32(lanes, 3 - __builtin_ctz((unsigned)count));
    return _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const __m256i *)&kr_dsa_zetas[first]), roots);
}

KR_AVX2 KR_INLINE void butterfly(__m256i *low, __m256i *high, __m256i zeta)
{
    __m256i product = multiply(*high, zeta);
    *high = _mm256_sub_epi32(*low, product);
    *low = _mm256_add_epi32(*low, product);
}

KR_AVX2 KR_INLINE void inverse_butterfly(__m256i *low, __m256i *high, __m256i zeta)
{
    __m256i difference = _mm256_sub_epi32(*high, *low);
    *low = _mm256_add_epi32(*low, *high);
    *high = multiply(difference, zeta);
}

/* Each layer is a pass of its own: its butterflies are independent, which hides the latency of three products. */
KR_AVX2 static void ntt(kr_dsa_poly *out, const kr_dsa_poly *in)
{
    __m256i *v = (__m256i *)out->c;
    if (out != in) {
        *out = *in;
    }
    const int32_t *next_zeta = &kr_dsa_zetas[1];
    KR_UNROLL
    for (size_t layer = 0; layer < 5; layer++) {
        size_t distance = 16 >> layer;
        for (__m256i *low = v; low < v + VECTORS; low += 2 * distance) {
            __m256i zeta = _mm256_set1_epi32(*next_zeta++);
            for (size_t i = 0; i < distance; i++) {
                butterfly(&low[i], &low[i + distance], zeta);
            }
        }
    }
    for (size_t i = 0; i < VECTORS; i += 2) {
        kr_transpose128(&v[i], &v[i + 1]);
        butterfly(&v[i], &v[i + 1], spread_zetas(32 + i, 2, false));
        kr_transpose64(&v[i], &v[i + 1]);
    }
    for (size_t i = 0; i < VECTORS; i += 2) {
        butterfly(&v[i], &v[i + 1], spread_zetas(64 + 2 * i, 4, false));
        kr_transpose32(&v[i], &v[i + 1]);
    }
    for (size_t i = 0; i < VECTORS; i += 2) {
        butterfly(&v[i], &v[i + 1], spread_zetas(128 + 4 * i, 8, false));
        kr_transpose32(&v[i], &v[i + 1]);
        kr_transpose64(&v[i], &v[i + 1]);
        kr_transpose128(&v[i], &v[i + 1]);
    }
}

KR_AVX2 static void inverse_ntt(kr_dsa_poly *poly)
{
    __m256i *v = (__m256i *)poly->c;
    for (size_t i = 0; i < VECTORS; i += 2) {
        kr_transpose128(&v[i], &v[i + 1]);
        kr_transpose64(&v[i], &v[i + 1]);
        kr_transpose32(&v[i], &v[i + 1]);
        inverse_butterfly(&v[i], &v[i + 1], spread_zetas(248 - 4 * i, 8, true));
    }
    for (size_t i = 0; i < VECTORS; i += 2) {
        kr_transpose32(&v[i], &v[i + 1]);
        inverse_butterfly(&v[i], &v[i + 1], spread_zetas(124 - 2 * i, 4, true));
    }
    for (size_t i = 0; i < VECTORS; i += 2) {
        kr_transpose64(&v[i], &v[i + 1]);
        inverse_butterfly(&v[i], &v[i + 1], spread_zetas(62 - i, 2, true));
        kr_transpose128(&v[i], &v[i + 1]);
    }
    const int32_t *next_zeta = &kr_dsa_zetas[31];
    KR_UNROLL
    for (size_t layer = 0; layer < 5; layer++) {
        size_t distance = 1U << layer;
        for (__m256i *low = v; low < v + VECTORS; low += 2 * distance) {
            __m256i zeta = _mm256_set1_epi32(*next_zeta--);
            for (size_t i = 0; i < distance; i++) {
                inverse_butterfly(&low[i], &low[i + distance], zeta);
            }
        }
    }
    for (size_t i = 0; i < VECTORS; i++) {
        v[i] = multiply(v[i], _mm256_set1_epi32(KR_DSA_R2_BY_256));
    }
}

KR_AVX2 static void dot(kr_dsa_poly *out, const kr_dsa_poly *a, const kr_dsa_poly *b, size_t count)
{
    for (size_t i = 0; i < VECTORS; i++) {
        __m256i even = _mm256_setzero_si256(), odd = even;
        for (size_t term = 0; term < count; term++) {
            __m256i x = ((const __m256i *)a[term].c)[i], y = ((const __m256i *)b[term].c)[i];
            even = _mm256_add_epi64(even, _mm256_mul_epi32(x, y));
            odd = _mm256_add_epi64(odd, _mm256_mul_epi32(odd_lanes(x), odd_lanes(y)));
        }
        ((__m256i *)out->c)[i] = montgomery_reduce(even, odd);
    }
}

/* 24 bytes are eight candidates. One in a thousand is rejected, and only then does the portable code take a turn. */
KR_AVX2 static size_t sample_uniform(void *poly, size_t count, kr_span bytes)
{
    const __m256i spread =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11, -1));
    int32_t *c = ((kr_dsa_poly *)poly)->c;
    for (kr_span next; count < KR_DEGREE && kr_read_span(&bytes, 24, &next);) {
        __m256i halves = _mm256_loadu2_m128i((const __m128i *)(next.data + 12), (const __m128i *)next.data);
        __m256i candidates = _mm256_shuffle_epi8(halves, spread) & _mm256_set1_epi32(0x7fffff);
        __m256i rejected = _mm256_cmpgt_epi32(candidates, _mm256_set1_epi32(KR_DSA_Q - 1));
        if (count + 8 <= KR_DEGREE && _mm256_movemask_epi8(rejected) == 0) {
            _mm256_storeu_si256((__m256i *)(c + count), candidates);
            count += 8;
        } else {
            count = kr_dsa_ring_portable.sample_uniform(poly, count, next);
        }
    }
    return count;
}

const kr_dsa_ring kr_dsa_ring_avx2 = {ntt, inverse_ntt, dot, sample_uniform};
#endif

/* ML-KEM's ring, sixteen coefficients at a time. The bounds are those of the portable code. */
#include "providers/native/ml_kem/ring.h"

#if defined(__x86_64__)
#include "providers/native/transpose_avx2.h"

enum { VECTORS = KR_DEGREE / 16 };

/* gcc would spell a product with a constant that it can see as a longer run of shifts and sums. */
KR_AVX2 KR_INLINE __m256i times(__m256i x, int16_t constant)
{
    __m256i hidden = _mm256_set1_epi16(constant);
    __asm__("" : "+x"(hidden));
    return _mm256_mullo_epi16(x, hidden);
}

/* (high * R + low) / R mod q. */
KR_AVX2 KR_INLINE __m256i montgomery_reduce(__m256i high, __m256i low)
{
    __m256i multiple = times(low, KR_KEM_Q_INVERSE);
    return _mm256_sub_epi16(high, _mm256_mulhi_epi16(multiple, _mm256_set1_epi16(KR_KEM_Q)));
}

KR_AVX2 KR_INLINE __m256i multiply(__m256i a, __m256i b)
{
    return montgomery_reduce(_mm256_mulhi_epi16(a, b), _mm256_mullo_epi16(a, b));
}

KR_AVX2 KR_INLINE __m256i barrett_reduce(__m256i x)
{
    __m256i scaled = _mm256_mulhi_epi16(x, _mm256_set1_epi16(KR_KEM_BARRETT));
    __m256i quotient = _mm256_mulhrs_epi16(scaled, _mm256_set1_epi16(1 << 5)); /* A rounding shift by 10. */
    return _mm256_sub_epi16(x, times(quotient, KR_KEM_Q));
}

/* `count` roots (2, 4 or 8) from `first` on, each repeated so that they fill a vector. */
KR_AVX2 KR_INLINE __m256i spread_zetas(size_t first, int count, bool backwards)
{
    __m256i lanes = _mm256_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    lanes = backwards ? _mm256_sub_epi16(_mm256_set1_epi16(15), lanes) : lanes;
    __m256i roots = _mm256_srli_epi16(lanes, 4 - __builtin_ctz((unsigned)count));
    __m256i bytes = _mm256_add_epi16(_mm256_mullo_epi16(roots, _mm256_set1_epi16(0x0202)), _mm256_set1_epi16(0x0100));
    __m128i zetas = count == 8 ? _mm_loadu_si128((const __m128i *)&kr_kem_zetas[first])
                               : _mm_loadl_epi64((const __m128i *)&kr_kem_zetas[first]);
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(zetas), bytes);
}

KR_AVX2 KR_INLINE void butterfly(__m256i *low, __m256i *high, __m256i zeta)
{
    __m256i product = multiply(*high, zeta);
    *high = _mm256_sub_epi16(*low, product);
    *low = _mm256_add_epi16(*low, product);
}

KR_AVX2 KR_INLINE void inverse_butterfly(__m256i *low, __m256i *high, __m256i zeta)
{
    __m256i difference = _mm256_sub_epi16(*high, *low);
    *low = _mm256_add_epi16(*low, *high);
    *high = multiply(difference, zeta);
}

KR_AVX2 static void ntt(kr_kem_poly *poly)
{
    __m256i *v = (__m256i *)poly->c;
    KR_UNROLL
    for (size_t layer = 0; layer < 4; layer++) {
        size_t distance = 8 >> layer;
        KR_UNROLL
        for (size_t i = 0; i < VECTORS / 2; i++) {
            size_t group = i >> (3 - layer), low = i + group * distance;
            butterfly(&v[low], &v[low + distance], _mm256_set1_epi16(kr_kem_zetas[(1U << layer) + group]));
        }
    }
    for (size_t i = 0; i < VECTORS; i += 2) {
        kr_transpose128(&v[i], &v[i + 1]);
        butterfly(&v[i], &v[i + 1], spread_zetas(16 + i, 2, false));
        kr_transpose64(&v[i], &v[i + 1]);
    }
    for (size_t i = 0; i < VECTORS; i += 2) {
        butterfly(&v[i], &v[i + 1], spread_zetas(32 + 2 * i, 4, false));
        kr_transpose32(&v[i], &v[i + 1]);
    }
    for (size_t i = 0; i < VECTORS; i += 2) {
        butterfly(&v[i], &v[i + 1], spread_zetas(64 + 4 * i, 8, false));
        kr_transpose32(&v[i], &v[i + 1]);
        kr_transpose64(&v[i], &v[i + 1]);
        kr_transpose128(&v[i], &v[i + 1]);
    }
    for (size_t i = 0; i < VECTORS; i++) {
        v[i] = barrett_reduce(v[i]);
    }
}

KR_AVX2 static void inverse_ntt(kr_kem_poly *poly)
{
    __m256i *v = (__m256i *)poly->c, scale = _mm256_set1_epi16(KR_KEM_R2_BY_128);
    for (size_t i = 0; i < VECTORS / 2; i++) {
        __m256i a = multiply(v[2 * i], scale), b = multiply(v[2 * i + 1], scale);
        kr_transpose128(&a, &b);
        kr_transpose64(&a, &b);
        kr_transpose32(&a, &b);
        inverse_butterfly(&a, &b, spread_zetas(120 - 8 * i, 8, true));
        kr_transpose32(&a, &b);
        inverse_butterfly(&a, &b, spread_zetas(60 - 4 * i, 4, true));
        kr_transpose64(&a, &b);
        inverse_butterfly(&a, &b, spread_zetas(30 - 2 * i, 2, true));
        a = barrett_reduce(a);
        kr_transpose128(&a, &b);
        v[2 * i] = a;
        v[2 * i + 1] = b;
    }
    KR_UNROLL
    for (size_t layer = 0; layer < 4; layer++) {
        size_t distance = 1U << layer;
        KR_UNROLL
        for (size_t i = 0; i < VECTORS / 2; i++) {
            size_t group = i >> layer, low = i + group * distance;
            inverse_butterfly(&v[low], &v[low + distance], _mm256_set1_epi16(kr_kem_zetas[(15 >> layer) - group]));
            if (distance == 4) {
                v[low] = barrett_reduce(v[low]);
            }
        }
    }
}

KR_AVX2 static void twiddle(kr_kem_factor *factor)
{
    const __m256i signs = _mm256_setr_epi16(0, 1, 0, -1, 0, 1, 0, -1, 0, 1, 0, -1, 0, 1, 0, -1);
    const __m256i *plain = (const __m256i *)factor->plain.c;
    for (size_t i = 0; i < VECTORS; i++) {
        __m256i product = multiply(plain[i], _mm256_sign_epi16(spread_zetas(64 + 4 * i, 4, false), signs));
        ((__m256i *)factor->twiddled.c)[i] = _mm256_blend_epi16(plain[i], product, 0xaa);
    }
}

/* A product of two pairs is two sums of two terms, which is what VPMADDWD computes. */
KR_AVX2 static void dot(kr_kem_poly *out, const kr_kem_poly *a, size_t stride, const kr_kem_factor *b, size_t count)
{
    const __m256i swap =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(2, 3, 0, 1, 6, 7, 4, 5, 10, 11, 8, 9, 14, 15, 12, 13));
    for (size_t i = 0; i < VECTORS; i++) {
        __m256i even = _mm256_setzero_si256(), odd = even;
        for (size_t term = 0; term < count; term++) {
            __m256i x = ((const __m256i *)a[term * stride].c)[i];
            __m256i swapped = _mm256_shuffle_epi8(((const __m256i *)b[term].plain.c)[i], swap);
            even = _mm256_add_epi32(even, _mm256_madd_epi16(x, ((const __m256i *)b[term].twiddled.c)[i]));
            odd = _mm256_add_epi32(odd, _mm256_madd_epi16(x, swapped));
        }
        __m256i high = _mm256_blend_epi16(_mm256_srli_epi32(even, 16), odd, 0xaa);
        __m256i low = _mm256_blend_epi16(even, _mm256_slli_epi32(odd, 16), 0xaa);
        ((__m256i *)out->c)[i] = montgomery_reduce(high, low);
    }
}

/* Each pair joins in the low three bytes of a word, and the fourth bytes are squeezed out. */
KR_AVX2 static void encode(uint8_t out[KR_KEM_POLY_LEN], const kr_kem_poly *poly)
{
    const __m256i squeeze =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1));
    for (size_t i = 0; i < VECTORS; i++, out += 24) {
        __m256i centred = barrett_reduce(((const __m256i *)poly->c)[i]);
        __m256i values = _mm256_add_epi16(centred, _mm256_srai_epi16(centred, 15) & _mm256_set1_epi16(KR_KEM_Q));
        __m256i halves = _mm256_shuffle_epi8(_mm256_madd_epi16(values, _mm256_set1_epi32(1 << 28 | 1)), squeeze);
        __m256i bytes = _mm256_permutevar8x32_epi32(halves, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 7, 7));
        _mm_storeu_si128((__m128i *)out, _mm256_castsi256_si128(bytes));
        _mm_storel_epi64((__m128i *)(out + 16), _mm256_extracti128_si256(bytes, 1));
    }
}

/* Stores those of the first four candidates whose bit is set in `accepted`, and returns how many they are. */
KR_AVX2 KR_INLINE size_t keep_accepted(int16_t *out, __m128i candidates, unsigned accepted)
{
    static const uint64_t shuffles[16] = {
        0,      0x0100,     0x0302,     0x03020100,     0x0504,     0x05040100,     0x05040302,     0x050403020100,
        0x0706, 0x07060100, 0x07060302, 0x070603020100, 0x07060504, 0x070605040100, 0x070605040302, 0x0706050403020100,
    };
    __m128i shuffle = _mm_loadl_epi64((const __m128i *)&shuffles[accepted & 15]);
    _mm_storel_epi64((__m128i *)out, _mm_shuffle_epi8(candidates, shuffle));
    return (size_t)__builtin_popcount(accepted & 15);
}

/* Twelve bytes are eight candidates. The matrix is public, so the table and the count may depend on them. */
KR_AVX2 static size_t sample_uniform(void *poly, size_t count, kr_span bytes)
{
    const __m128i spread = _mm_setr_epi8(0, 1, 1, 2, 3, 4, 4, 5, 6, 7, 7, 8, 9, 10, 10, 11);
    int16_t *c = ((kr_kem_poly *)poly)->c;
    for (kr_span next; count + 8 <= KR_DEGREE && kr_read_span(&bytes, 12, &next);) {
        __m128i words = _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)next.data), spread);
        __m128i candidates = _mm_blend_epi16(words & _mm_set1_epi16(0xfff), _mm_srli_epi16(words, 4), 0xaa);
        __m128i small = _mm_cmplt_epi16(candidates, _mm_set1_epi16(KR_KEM_Q));
        unsigned accepted = (unsigned)_mm_movemask_epi8(_mm_packs_epi16(small, small));
        count += keep_accepted(c + count, candidates, accepted);
        count += keep_accepted(c + count, _mm_srli_si128(candidates, 8), accepted >> 4);
    }
    return kr_kem_ring_portable.sample_uniform(poly, count, bytes);
}

const kr_kem_ring kr_kem_ring_avx2 = {ntt, inverse_ntt, twiddle, dot, encode, sample_uniform};
#endif

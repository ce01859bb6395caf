/* Sixteen compressions at once. */
#include "providers/native/blake3/compress.h"

#if defined(__x86_64__)
#include <immintrin.h>

#include "providers/native/kernel.h"

#define KERNEL __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))
#define PIN_STEP(vector) ((void)0) /* With 32 registers, the compiler's own order is 5% faster. */

enum { LANES = 16 };

typedef uint32_t words __attribute__((vector_size(4 * LANES)));

KERNEL KR_INLINE words rotate_right(words x, int bits)
{
    return x >> bits | x << (32 - bits);
}

/* Four words by four, in each group. */
KERNEL KR_INLINE void transpose_groups(const words in[4], words out[4])
{
    __m512i a = (__m512i)in[0], b = (__m512i)in[1], c = (__m512i)in[2], d = (__m512i)in[3];
    __m512i low_ab = _mm512_unpacklo_epi32(a, b), high_ab = _mm512_unpackhi_epi32(a, b);
    __m512i low_cd = _mm512_unpacklo_epi32(c, d), high_cd = _mm512_unpackhi_epi32(c, d);
    out[0] = (words)_mm512_unpacklo_epi64(low_ab, low_cd);
    out[1] = (words)_mm512_unpackhi_epi64(low_ab, low_cd);
    out[2] = (words)_mm512_unpacklo_epi64(high_ab, high_cd);
    out[3] = (words)_mm512_unpackhi_epi64(high_ab, high_cd);
}

KERNEL KR_INLINE words load_groups(const uint8_t *const *inputs, size_t offset)
{
    __m512i x = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)(inputs[0] + offset)));
    x = _mm512_inserti32x4(x, _mm_loadu_si128((const __m128i *)(inputs[4] + offset)), 1);
    x = _mm512_inserti32x4(x, _mm_loadu_si128((const __m128i *)(inputs[8] + offset)), 2);
    return (words)_mm512_inserti32x4(x, _mm_loadu_si128((const __m128i *)(inputs[12] + offset)), 3);
}

KERNEL KR_INLINE void store_groups(kr_blake3_cv *cvs, size_t word, words x)
{
    _mm_storeu_si128((__m128i *)&cvs[0].words[word], _mm512_castsi512_si128((__m512i)x));
    _mm_storeu_si128((__m128i *)&cvs[4].words[word], _mm512_extracti32x4_epi32((__m512i)x, 1));
    _mm_storeu_si128((__m128i *)&cvs[8].words[word], _mm512_extracti32x4_epi32((__m512i)x, 2));
    _mm_storeu_si128((__m128i *)&cvs[12].words[word], _mm512_extracti32x4_epi32((__m512i)x, 3));
}

#include "providers/native/blake3/lanes.h"

const kr_blake3_kernel kr_blake3_avx512 = {LANES, hash_inputs};
#endif

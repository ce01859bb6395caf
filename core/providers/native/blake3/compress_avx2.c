/* Eight compressions at once. */
#include "providers/native/blake3/compress.h"

#if defined(__x86_64__)
#include <immintrin.h>

#include "providers/native/kernel.h"

#define KERNEL KR_AVX2
#define PIN_STEP(vector) KR_PIN(vector)

enum { LANES = 8 };

typedef uint32_t words __attribute__((vector_size(4 * LANES)));

KERNEL KR_INLINE words rotate_right(words x, int bits)
{
    if (bits % 8 != 0) {
        return x >> bits | x << (32 - bits);
    }
    __m128i by_16 = _mm_setr_epi8(2, 3, 0, 1, 6, 7, 4, 5, 10, 11, 8, 9, 14, 15, 12, 13);
    __m128i by_8 = _mm_setr_epi8(1, 2, 3, 0, 5, 6, 7, 4, 9, 10, 11, 8, 13, 14, 15, 12);
    return (words)_mm256_shuffle_epi8((__m256i)x, _mm256_broadcastsi128_si256(bits == 16 ? by_16 : by_8));
}

/* Four words by four, in each group. */
KERNEL KR_INLINE void transpose_groups(const words in[4], words out[4])
{
    __m256i a = (__m256i)in[0], b = (__m256i)in[1], c = (__m256i)in[2], d = (__m256i)in[3];
    __m256i low_ab = _mm256_unpacklo_epi32(a, b), high_ab = _mm256_unpackhi_epi32(a, b);
    __m256i low_cd = _mm256_unpacklo_epi32(c, d), high_cd = _mm256_unpackhi_epi32(c, d);
    out[0] = (words)_mm256_unpacklo_epi64(low_ab, low_cd);
    out[1] = (words)_mm256_unpackhi_epi64(low_ab, low_cd);
    out[2] = (words)_mm256_unpacklo_epi64(high_ab, high_cd);
    out[3] = (words)_mm256_unpackhi_epi64(high_ab, high_cd);
}

KERNEL KR_INLINE words load_groups(const uint8_t *const *inputs, size_t offset)
{
    return (words)_mm256_loadu2_m128i((const __m128i *)(inputs[4] + offset), (const __m128i *)(inputs[0] + offset));
}

KERNEL KR_INLINE void store_groups(kr_blake3_cv *cvs, size_t word, words x)
{
    _mm256_storeu2_m128i((__m128i *)&cvs[4].words[word], (__m128i *)&cvs[0].words[word], (__m256i)x);
}

#include "providers/native/blake3/lanes.h"

const kr_blake3_kernel kr_blake3_avx2 = {LANES, hash_inputs};
#endif

/* Four permutations at once, one in each quarter of a vector. */
#include "providers/native/keccak/keccak.h"

#if defined(__x86_64__)
#include <immintrin.h>

#include "providers/native/kernel.h"

typedef uint64_t lane __attribute__((vector_size(32), may_alias));

/* AVX2 cannot rotate, but a rotation by whole bytes is one shuffle. */
KR_AVX2 KR_INLINE lane rotate(lane x, int bits)
{
    const __m128i left = _mm_setr_epi8(7, 0, 1, 2, 3, 4, 5, 6, 15, 8, 9, 10, 11, 12, 13, 14);
    const __m128i right = _mm_setr_epi8(1, 2, 3, 4, 5, 6, 7, 0, 9, 10, 11, 12, 13, 14, 15, 8);
    if (bits == 8 || bits == 56) {
        return (lane)_mm256_shuffle_epi8((__m256i)x, _mm256_broadcastsi128_si256(bits == 8 ? left : right));
    }
    return x << bits | x >> (64 - bits);
}

#define KR_TARGET KR_AVX2
#include "providers/native/keccak/rounds.h"

KR_AVX2 void kr_keccak_permute_avx2(kr_keccak_x4 *states)
{
    all_rounds((lane *)states->lanes);
}
#endif

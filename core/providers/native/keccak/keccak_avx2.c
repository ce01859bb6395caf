/* Four permutations at once, one in each quarter of a vector. */
#include "providers/native/keccak/keccak.h"

#if defined(__x86_64__)
#include "providers/native/transpose_avx2.h"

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

/* Turns the rate around, so that each state's part of it is a run of bytes. Both rates are 4n + 1 lanes. */
KR_AVX2 void kr_keccak_output_avx2(const kr_keccak_x4 *states, uint8_t *out, size_t stride)
{
    const __m256i *lanes = (const __m256i *)states->lanes;
    size_t last = states->rate / 8 - 1;
    for (size_t i = 0; i < last; i += 4) {
        __m256i ways[] = {lanes[i], lanes[i + 1], lanes[i + 2], lanes[i + 3]};
        kr_transpose128(&ways[0], &ways[2]);
        kr_transpose128(&ways[1], &ways[3]);
        kr_transpose64(&ways[0], &ways[1]);
        kr_transpose64(&ways[2], &ways[3]);
        KR_UNROLL
        for (size_t way = 0; way < KR_KECCAK_WAYS; way++) {
            _mm256_storeu_si256((__m256i *)(out + way * stride + 8 * i), ways[way]);
        }
    }
    for (size_t way = 0; way < KR_KECCAK_WAYS; way++) {
        kr_store_le64(out + way * stride + 8 * last, states->lanes[last][way]);
    }
}
#endif

/* SHA-256 with the SHA extensions. Each of their rounds waits for the one before, so two blocks take turns. */
#include "providers/native/slh_dsa/sha2.h"

#if defined(__x86_64__)
#include <immintrin.h>

#include "providers/native/kernel.h"

#define SHA_NI __attribute__((target("sha,sse4.1")))

/* The instructions keep the words a to h in this order, highest lane first. */
typedef struct {
    __m128i abef, cdgh;
} state;

SHA_NI KR_INLINE __m128i reverse_bytes(__m128i x)
{
    return _mm_shuffle_epi8(x, _mm_setr_epi8(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0));
}

SHA_NI KR_INLINE state load_state(const uint8_t *chain)
{
    __m128i abcd = reverse_bytes(_mm_loadu_si128((const __m128i *)chain));
    __m128i efgh = reverse_bytes(_mm_loadu_si128((const __m128i *)chain + 1));
    return (state){_mm_unpackhi_epi64(efgh, abcd), _mm_unpacklo_epi64(efgh, abcd)};
}

SHA_NI KR_INLINE void store_sum(uint8_t *output, state x, state y)
{
    __m128i abef = _mm_add_epi32(x.abef, y.abef), cdgh = _mm_add_epi32(x.cdgh, y.cdgh);
    _mm_storeu_si128((__m128i *)output, reverse_bytes(_mm_unpackhi_epi64(cdgh, abef)));
    _mm_storeu_si128((__m128i *)output + 1, reverse_bytes(_mm_unpacklo_epi64(cdgh, abef)));
}

/* Rounds 4i to 4i + 3. `w` is a ring of the latest sixteen words of the schedule. */
SHA_NI KR_INLINE void four_rounds(state *s, __m128i w[4], const uint8_t *input, size_t i)
{
    if (i < 4) {
        __m128i big_endian = _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12);
        w[i] = _mm_shuffle_epi8(_mm_load_si128((const __m128i *)input + i), big_endian);
    } else {
        __m128i latest = w[(i + 3) % 4], seven_back = _mm_alignr_epi8(latest, w[(i + 2) % 4], 4);
        w[i % 4] =
            _mm_sha256msg2_epu32(_mm_add_epi32(_mm_sha256msg1_epu32(w[i % 4], w[(i + 1) % 4]), seven_back), latest);
    }
    __m128i sums = _mm_add_epi32(w[i % 4], _mm_loadu_si128((const __m128i *)kr_sha256_constants + i));
    s->cdgh = _mm_sha256rnds2_epu32(s->cdgh, s->abef, sums);
    s->abef = _mm_sha256rnds2_epu32(s->abef, s->cdgh, _mm_shuffle_epi32(sums, 0x0e));
}

SHA_NI void kr_sha256_ni(const uint8_t *chain, kr_hash_slot *slots, size_t count)
{
    state start = load_state(chain);
    for (size_t done = 0; done < count; done += 2) {
        kr_hash_slot *first = &slots[done], *second = done + 1 < count ? first + 1 : first;
        state first_state = start, second_state = start;
        __m128i first_words[4], second_words[4];
        KR_UNROLL
        for (size_t i = 0; i < 16; i++) {
            four_rounds(&first_state, first_words, first->input, i);
            four_rounds(&second_state, second_words, second->input, i);
        }
        store_sum(first->output, first_state, start);
        store_sum(second->output, second_state, start);
    }
}
#endif

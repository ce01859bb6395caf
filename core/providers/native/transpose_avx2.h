/* Each function trades the odd pieces of `a` for the even pieces of `b`, and is its own inverse. In the last layers
 * of a transform, whose butterflies join coefficients inside one vector, that makes partners face each other; applied
 * from the widest down, they leave the groups of butterflies in their natural order. */
#ifndef KR_NATIVE_TRANSPOSE_AVX2_H
#define KR_NATIVE_TRANSPOSE_AVX2_H

#include <immintrin.h>

#include "providers/native/kernel.h"

KR_AVX2 KR_INLINE void kr_transpose128(__m256i *a, __m256i *b)
{
    __m256i even = _mm256_permute2x128_si256(*a, *b, 0x20);
    *b = _mm256_permute2x128_si256(*a, *b, 0x31);
    *a = even;
}

KR_AVX2 KR_INLINE void kr_transpose64(__m256i *a, __m256i *b)
{
    __m256i even = _mm256_unpacklo_epi64(*a, *b);
    *b = _mm256_unpackhi_epi64(*a, *b);
    *a = even;
}

KR_AVX2 KR_INLINE void kr_transpose32(__m256i *a, __m256i *b)
{
    __m256i even = _mm256_blend_epi32(*a, _mm256_slli_epi64(*b, 32), 0xaa);
    *b = _mm256_blend_epi32(_mm256_srli_epi64(*a, 32), *b, 0xaa);
    *a = even;
}

#endif

/* AEZ's x86 kernel. The including file brings a lanes header and names the result KR_KERNEL. */
#include "providers/native/aez/kernel.h"

enum { VECTORS = KR_AEZ_GROUP_PAIRS / LANES };

KR_TARGET static kr_block aes4(const kr_aez *aez, kr_block block)
{
    block = _mm_aesenc_si128(block, aez->ijl[KR_AEZ_J]);
    block = _mm_aesenc_si128(block, aez->ijl[KR_AEZ_I]);
    block = _mm_aesenc_si128(block, aez->ijl[KR_AEZ_L]);
    return _mm_aesenc_si128(block, _mm_setzero_si128());
}

KR_TARGET static kr_block aes10(const kr_aez *aez, kr_block block)
{
    KR_UNROLL
    for (size_t round = 0; round < 10; round++) {
        block = _mm_aesenc_si128(block, aez->ijl[round % 3]);
    }
    return block;
}

/* The fourth round key is zero, so the mask takes its place and costs nothing. */
KR_TARGET KR_INLINE void aes4_vectors(const kr_aez *aez, lanes *x, const lanes *masks)
{
    static const size_t keys[] = {KR_AEZ_J, KR_AEZ_I, KR_AEZ_L};
    KR_UNROLL
    for (size_t round = 0; round < 4; round++) {
        KR_UNROLL
        for (size_t v = 0; v < VECTORS; v++) {
            x[v] = lanes_aes_round(x[v], round < 3 ? (lanes)lanes_repeat(aez->ijl[keys[round]]) : masks[v]);
            KR_PIN(x[v]);
        }
    }
}

#include "providers/native/aez/passes.h"

const kr_aez_kernel KR_KERNEL = {aes4, aes10, first_pass, second_pass};

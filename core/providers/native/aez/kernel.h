/* What AEZ needs of a processor: bare AES rounds, and the two passes of AEZ-core over long inputs. */
#ifndef KR_PROVIDERS_NATIVE_AEZ_KERNEL_H
#define KR_PROVIDERS_NATIVE_AEZ_KERNEL_H

#include "providers/native/aez/aez.h"

enum { KR_AEZ_I, KR_AEZ_J, KR_AEZ_L };

/* The eight pairs of blocks in a group share one multiple of I. */
enum { KR_AEZ_PAIR = 2 * KR_BLOCK, KR_AEZ_GROUP_PAIRS = 8, KR_AEZ_GROUP = KR_AEZ_GROUP_PAIRS * KR_AEZ_PAIR };

typedef struct kr_aez_kernel {
    kr_block (*aes4)(const kr_aez *aez, kr_block block);
    kr_block (*aes10)(const kr_aez *aez, kr_block block);

    /* The first pass leaves each W and X in `out`, in an order of the kernel's own, and returns the sum of the X.
     * The second turns them into the output, and returns the sum of the Y. */
    kr_block (*first_pass)(const kr_aez *aez, const uint8_t *in, uint8_t *out, size_t groups);
    kr_block (*second_pass)(const kr_aez *aez, kr_block s, uint8_t *out, size_t groups);
} kr_aez_kernel;

extern const kr_aez_kernel kr_aez_portable, kr_aez_ni, kr_aez_vaes;

static inline kr_block kr_aez_double(kr_block block)
{
    uint64_t high = be64toh(block[0]), low = be64toh(block[1]);
    return kr_block_of(htobe64(high << 1 | low >> 63), htobe64(low << 1 ^ ((0 - (high >> 63)) & 0x87)));
}

#endif

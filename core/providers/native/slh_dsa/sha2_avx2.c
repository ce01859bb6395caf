/* Eight blocks of SHA-256 at once, or four of SHA-512. A block that is left alone is quicker without vectors. */
#include "providers/native/slh_dsa/sha2.h"

#if defined(__x86_64__)
#include "providers/native/kernel.h"

#define KR_TARGET KR_AVX2

#define BITS 32
#define WAYS 8
#define FUNCTION sha256_x8
#include "providers/native/slh_dsa/sha2_rounds.h"

#define BITS 64
#define WAYS 4
#define FUNCTION sha512_x4
#include "providers/native/slh_dsa/sha2_rounds.h"

void kr_sha256_avx2(const uint8_t *chain, kr_hash_slot *slots, size_t count)
{
    for (size_t i = 0; i < count; i += 8) {
        (count - i == 1 ? kr_sha256_portable : sha256_x8)(chain, slots + i, count - i);
    }
}

void kr_sha512_avx2(const uint8_t *chain, kr_hash_slot *slots, size_t count)
{
    for (size_t i = 0; i < count; i += 4) {
        (count - i == 1 ? kr_sha512_portable : sha512_x4)(chain, slots + i, count - i);
    }
}
#endif

/* Sixteen bytes in a register. `^` works on them on every processor, and on x86 they are an __m128i. */
#ifndef KR_PROVIDERS_NATIVE_AES_BLOCK_H
#define KR_PROVIDERS_NATIVE_AES_BLOCK_H

#include "base/memory.h"
#include "base/secret.h"
#include "base/span.h"
#include "providers/native/kernel.h"

enum { KR_BLOCK = 16 };

/* The two elements hold bytes 0 to 7 and 8 to 15 in memory order, so a number goes in through htole64 or htobe64. */
typedef long long kr_block __attribute__((vector_size(KR_BLOCK)));

static inline kr_block kr_block_of(uint64_t first, uint64_t second)
{
    return (kr_block){(long long)first, (long long)second};
}

static inline kr_block kr_block_load(const uint8_t *bytes)
{
    kr_block block;
    memcpy(&block, bytes, KR_BLOCK);
    return block;
}

static inline void kr_block_store(uint8_t *bytes, kr_block block)
{
    memcpy(bytes, &block, KR_BLOCK);
}

/* At most 16 bytes, followed by zeros. */
static inline kr_block kr_block_load_part(const uint8_t *bytes, size_t len)
{
    uint8_t padded[KR_BLOCK] = {0};
    kr_span_copy(padded, kr_span_of(bytes, len));
    kr_block block = kr_block_load(padded);
    kr_wipe(padded, sizeof padded);
    return block;
}

static inline void kr_block_store_part(uint8_t *bytes, size_t len, kr_block block)
{
    kr_span_copy(bytes, kr_span_of(&block, len));
    kr_wipe(&block, sizeof block);
}

/* The end of every decryption: wipes `plaintext` unless `difference` is 0, and says whether it was. */
static inline bool kr_release_if_zero(uint64_t difference, uint8_t *plaintext, size_t len)
{
    bool authentic = kr_declassified(difference == 0);
    if (!authentic) {
        kr_wipe(plaintext, len);
    }
    return authentic;
}

#endif

/* Every step waits for the one before, so all that counts is latency: the chained half never leaves its register. */
#include "providers/native/aes/key_wrap.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define KR_TARGET __attribute__((target("aes,sse4.1")))

#define KW_CHECK UINT64_C(0xa6a6a6a6a6a6a6a6)
#define KWP_CHECK UINT64_C(0xa65959a600000000)

enum { PASSES = 6 };

KR_TARGET void kr_key_wrap_init(kr_key_wrap *wrap, kr_span key)
{
    kr_aes_key expanded;
    kr_aes_ni.expand(&expanded, key);
    wrap->rounds = expanded.rounds;
    for (size_t i = 0; i <= wrap->rounds; i++) {
        kr_block round_key = wrap->forward[i] = expanded.blocks[i];
        wrap->inverse[wrap->rounds - i] =
            i == 0 || i == wrap->rounds ? round_key : (kr_block)_mm_aesimc_si128(round_key);
    }
    kr_wipe(expanded.blocks, sizeof expanded.blocks);
}

/* `mask` is XORed into the result by way of the last round key, which costs no time. */
KR_TARGET static inline kr_block encrypt_block(const kr_key_wrap *wrap, kr_block block, kr_block mask)
{
    block ^= wrap->forward[0];
    for (size_t round = 1; round < wrap->rounds; round++) {
        block = _mm_aesenc_si128(block, wrap->forward[round]);
    }
    return _mm_aesenclast_si128(block, wrap->forward[wrap->rounds] ^ mask);
}

KR_TARGET static inline kr_block decrypt_block(const kr_key_wrap *wrap, kr_block block, kr_block mask)
{
    block ^= wrap->inverse[0];
    for (size_t round = 1; round < wrap->rounds; round++) {
        block = _mm_aesdec_si128(block, wrap->inverse[round]);
    }
    return _mm_aesdeclast_si128(block, wrap->inverse[wrap->rounds] ^ mask);
}

static kr_block in_first_half(uint64_t number)
{
    return kr_block_of(htobe64(number), 0);
}

static kr_block with_second_half(kr_block block, const uint8_t *semiblock)
{
    return _mm_unpacklo_epi64(block, _mm_loadu_si64(semiblock));
}

static void store_second_half(uint8_t *semiblock, kr_block block)
{
    _mm_storeu_si64(semiblock, _mm_unpackhi_epi64(block, block));
}

/* W of SP 800-38F, on the `len` bytes that follow the first semiblock of `out`. */
KR_TARGET static void wrap_in_place(const kr_key_wrap *wrap, uint64_t check, uint8_t *out, size_t len)
{
    kr_block chain = in_first_half(check);
    uint64_t step = 0;
    for (size_t pass = 0; pass < PASSES; pass++) {
        for (size_t at = KR_SEMIBLOCK; at <= len; at += KR_SEMIBLOCK) {
            chain = encrypt_block(wrap, with_second_half(chain, out + at), in_first_half(++step));
            store_second_half(out + at, chain);
        }
    }
    _mm_storeu_si64(out, chain);
}

/* Its inverse. Returns the check value. */
KR_TARGET static uint64_t unwrap(const kr_key_wrap *wrap, kr_span wrapped, uint8_t *out)
{
    size_t len = wrapped.len - KR_SEMIBLOCK;
    uint64_t step = PASSES * (uint64_t)(len / KR_SEMIBLOCK);
    kr_block chain = _mm_loadu_si64(wrapped.data) ^ in_first_half(step);
    memcpy(out, wrapped.data + KR_SEMIBLOCK, len);
    for (size_t pass = 0; pass < PASSES; pass++) {
        for (size_t end = len; end > 0; end -= KR_SEMIBLOCK) {
            uint8_t *semiblock = out + end - KR_SEMIBLOCK;
            chain = decrypt_block(wrap, with_second_half(chain, semiblock), in_first_half(--step));
            store_second_half(semiblock, chain);
        }
    }
    return be64toh(chain[0]);
}

void kr_kw_wrap(const kr_key_wrap *wrap, kr_span plaintext, uint8_t *out)
{
    memcpy(out + KR_SEMIBLOCK, plaintext.data, plaintext.len);
    wrap_in_place(wrap, KW_CHECK, out, plaintext.len);
}

bool kr_kw_unwrap(const kr_key_wrap *wrap, kr_span wrapped, uint8_t *out)
{
    return kr_release_if_zero(unwrap(wrap, wrapped, out) ^ KW_CHECK, out, wrapped.len - KR_SEMIBLOCK);
}

KR_TARGET void kr_kwp_wrap(const kr_key_wrap *wrap, kr_span plaintext, uint8_t *out)
{
    size_t padded = kr_wrapped_len(plaintext.len) - KR_SEMIBLOCK;
    uint64_t check = KWP_CHECK | plaintext.len;
    memset(out + padded, 0, KR_SEMIBLOCK);
    memcpy(out + KR_SEMIBLOCK, plaintext.data, plaintext.len);
    if (padded == KR_SEMIBLOCK) {
        kr_block block = with_second_half(in_first_half(check), out + KR_SEMIBLOCK);
        kr_block_store(out, encrypt_block(wrap, block, (kr_block){0}));
    } else {
        wrap_in_place(wrap, check, out, padded);
    }
}

/* The three checks of RFC 5649 section 3 make one verdict, so that timing cannot tell which failed. */
KR_TARGET bool kr_kwp_unwrap(const kr_key_wrap *wrap, kr_span wrapped, uint8_t *out, size_t *out_len)
{
    size_t padded = wrapped.len - KR_SEMIBLOCK;
    uint64_t check, last;
    if (padded == KR_SEMIBLOCK) {
        kr_block block = decrypt_block(wrap, kr_block_load(wrapped.data), (kr_block){0});
        store_second_half(out, block);
        check = be64toh(block[0]);
    } else {
        check = unwrap(wrap, wrapped, out);
    }
    memcpy(&last, out + padded - KR_SEMIBLOCK, sizeof last);
    uint64_t padding = padded - (uint32_t)check;
    uint64_t padding_bytes = be64toh(last) & ~(UINT64_MAX << 8 * (padding & 7));
    uint64_t difference = (check ^ KWP_CHECK) >> 32 | padding >> 3 | padding_bytes;
    *out_len = 0;
    if (!kr_release_if_zero(difference, out, padded)) {
        return false;
    }
    *out_len = (uint32_t)check;
    kr_declassify(out_len, sizeof *out_len);
    return true;
}
#endif

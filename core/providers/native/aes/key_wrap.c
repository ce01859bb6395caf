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

/* All rounds but the first, which is only an XOR with its key. The result is XORed with `mask` by way of the last round
 * key, which costs no time; with the first key in `mask`, the next block needs no XOR either. */
KR_TARGET KR_INLINE kr_block run_rounds(const kr_key_wrap *wrap, bool inverse, kr_block block, kr_block mask)
{
    const kr_block *keys = inverse ? wrap->inverse : wrap->forward;
    KR_UNROLL
    for (size_t round = 1; round < KR_AES_MAX_ROUNDS; round++) {
        if ((round == 10 || round == 12) && round == wrap->rounds) {
            break;
        }
        block = inverse ? _mm_aesdec_si128(block, keys[round]) : _mm_aesenc_si128(block, keys[round]);
    }
    mask ^= keys[wrap->rounds];
    return inverse ? _mm_aesdeclast_si128(block, mask) : _mm_aesenclast_si128(block, mask);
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

/* One step on `chain`, whose first half has the first round key added and so has the result's. `number` is added too.
 */
KR_TARGET KR_INLINE kr_block step(const kr_key_wrap *wrap, bool inverse, kr_block chain, uint64_t number,
                                  const uint8_t *from, uint8_t *to)
{
    kr_block first_key = inverse ? wrap->inverse[0] : wrap->forward[0];
    kr_block semiblock = _mm_loadu_si64(from) ^ _mm_unpackhi_epi64(first_key, first_key);
    chain = run_rounds(wrap, inverse, _mm_unpacklo_epi64(chain, semiblock),
                       in_first_half(number) ^ _mm_move_epi64(first_key));
    store_second_half(to, chain);
    return chain;
}

/* W of SP 800-38F. `in` may be `out` + KR_SEMIBLOCK. */
KR_TARGET static void wrap_semiblocks(const kr_key_wrap *wrap, uint64_t check, kr_span in, uint8_t *out)
{
    kr_block chain = in_first_half(check) ^ wrap->forward[0];
    uint64_t number = 0;
    for (size_t pass = 0; pass < PASSES; pass++, in.data = out + KR_SEMIBLOCK) {
        for (size_t at = 0; at < in.len; at += KR_SEMIBLOCK) {
            chain = step(wrap, false, chain, ++number, in.data + at, out + KR_SEMIBLOCK + at);
        }
    }
    _mm_storeu_si64(out, chain ^ wrap->forward[0]);
}

/* Its inverse. Returns the check value. */
KR_TARGET static uint64_t unwrap(const kr_key_wrap *wrap, kr_span wrapped, uint8_t *out)
{
    size_t len = wrapped.len - KR_SEMIBLOCK;
    uint64_t number = PASSES * (uint64_t)(len / KR_SEMIBLOCK);
    kr_block chain = _mm_loadu_si64(wrapped.data) ^ in_first_half(number) ^ wrap->inverse[0];
    const uint8_t *in = wrapped.data + KR_SEMIBLOCK;
    for (size_t pass = 0; pass < PASSES; pass++, in = out) {
        for (size_t end = len; end > 0; end -= KR_SEMIBLOCK) {
            chain = step(wrap, true, chain, --number, in + end - KR_SEMIBLOCK, out + end - KR_SEMIBLOCK);
        }
    }
    return be64toh((chain ^ wrap->inverse[0])[0]);
}

void kr_kw_wrap(const kr_key_wrap *wrap, kr_span plaintext, uint8_t *out)
{
    wrap_semiblocks(wrap, KW_CHECK, plaintext, out);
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
        kr_block_store(out, run_rounds(wrap, false, block ^ wrap->forward[0], (kr_block){0}));
    } else {
        wrap_semiblocks(wrap, check, kr_span_of(out + KR_SEMIBLOCK, padded), out);
    }
}

/* The three checks of RFC 5649 section 3 make one verdict, so that timing cannot tell which failed. */
KR_TARGET bool kr_kwp_unwrap(const kr_key_wrap *wrap, kr_span wrapped, uint8_t *out, size_t *out_len)
{
    size_t padded = wrapped.len - KR_SEMIBLOCK;
    uint64_t check, last;
    if (padded == KR_SEMIBLOCK) {
        kr_block block = run_rounds(wrap, true, kr_block_load(wrapped.data) ^ wrap->inverse[0], (kr_block){0});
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

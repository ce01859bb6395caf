#include "providers/native/aes/gcm.h"

static kr_block reversed(kr_block block)
{
    return kr_block_of(__builtin_bswap64(block[1]), __builtin_bswap64(block[0]));
}

/* RFC 8452 appendix A: GHASH's key, reversed and multiplied by x, is POLYVAL's. */
static kr_block polyval_key_of(kr_block h)
{
    uint64_t high = be64toh(h[0]), low = be64toh(h[1]), carry = 0 - (high >> 63);
    return kr_block_of(htole64(low << 1 ^ (carry & 1)),
                       htole64((high << 1 | low >> 63) ^ (carry & 0xc200000000000000)));
}

void kr_gcm_init(kr_gcm *gcm, kr_cpu cpu, kr_span key, size_t tag_len)
{
    kr_block h = {0};
    gcm->kernel = kr_aes_kernel_for(cpu);
    gcm->tag_len = tag_len;
    gcm->kernel->expand(&gcm->keys.aes, key);
    gcm->kernel->encrypt(&gcm->keys.aes, &h, 1);
    gcm->kernel->polyval_key(&gcm->keys.hash, polyval_key_of(h), SIZE_MAX);
    kr_wipe(&h, sizeof h);
}

static kr_block lengths_of(uint64_t aad_len, uint64_t data_len)
{
    return kr_block_of(htobe64(8 * aad_len), htobe64(8 * data_len));
}

static kr_block start_hash(const kr_gcm *gcm, kr_span data)
{
    return data.len > 0 ? gcm->kernel->ghash(&gcm->keys.hash, (kr_block){0}, data) : (kr_block){0};
}

/* J0 of SP 800-38D section 7.1. */
static kr_block first_counter(const kr_gcm *gcm, kr_span nonce)
{
    if (nonce.len == KR_GCM_NONCE) {
        return kr_gcm_nonce_block(nonce.data) | kr_block_of(0, htobe64(1));
    }
    kr_block lengths = lengths_of(0, nonce.len);
    return reversed(gcm->kernel->ghash(&gcm->keys.hash, start_hash(gcm, nonce), kr_span_of(&lengths, sizeof lengths)));
}

/* Either direction. Returns the whole tag. */
static kr_block run(const kr_gcm *gcm, kr_span nonce, kr_span aad, kr_span in, uint8_t *out, const uint8_t *ciphertext)
{
    return gcm->kernel->gcm(&gcm->keys, first_counter(gcm, nonce), start_hash(gcm, aad), in, out, ciphertext,
                            lengths_of(aad.len, in.len));
}

void kr_gcm_seal(const kr_gcm *gcm, kr_span nonce, kr_span aad, kr_span plaintext, uint8_t *out)
{
    kr_block tag = run(gcm, nonce, aad, plaintext, out, out);
    if (gcm->tag_len == KR_BLOCK) {
        kr_block_store(out + plaintext.len, tag);
    } else {
        kr_block_store_part(out + plaintext.len, gcm->tag_len, tag);
    }
}

bool kr_gcm_open(const kr_gcm *gcm, kr_span nonce, kr_span aad, kr_span sealed, uint8_t *out)
{
    static const uint8_t ones_then_zeros[2 * KR_BLOCK] = {255, 255, 255, 255, 255, 255, 255, 255,
                                                          255, 255, 255, 255, 255, 255, 255, 255};
    kr_span ciphertext = kr_span_of(sealed.data, sealed.len - gcm->tag_len);
    const uint8_t *tag = sealed.data + ciphertext.len;
    kr_block difference = gcm->tag_len == KR_BLOCK ? kr_block_load(tag) : kr_block_load_part(tag, gcm->tag_len);
    difference ^= run(gcm, nonce, aad, ciphertext, out, ciphertext.data);
    difference &= kr_block_load(ones_then_zeros + KR_BLOCK - gcm->tag_len);
    return kr_release_if_zero(difference[0] | difference[1], out, ciphertext.len);
}

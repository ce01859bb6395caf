#include "formats/bcrypt.h"

#include <sodium.h>

#include "base/buf.h"
#include "base/memory.h"

enum { SUBKEYS = 18, STATE_WORDS = SUBKEYS + 4 * 256, DIGEST_LEN = 64, DIGEST_WORDS = 16, HASH_LEN = 32, COST = 64 };

/* The subkeys and then the four boxes, in one array because the key schedule runs straight through them. */
typedef struct {
    uint32_t words[STATE_WORDS];
} blowfish;

static const blowfish first_state = {{
#include "formats/blowfish_pi.inc"
}};

static inline uint32_t scramble(const uint32_t *boxes, uint32_t x)
{
    return ((boxes[x >> 24] + boxes[256 + (x >> 16 & 255)]) ^ boxes[512 + (x >> 8 & 255)]) + boxes[768 + (x & 255)];
}

static inline void encipher(const blowfish *state, uint32_t block[2])
{
    const uint32_t *subkeys = state->words, *boxes = state->words + SUBKEYS;
    uint32_t left = block[0] ^ subkeys[0], right = block[1];
    for (size_t i = 1; i < SUBKEYS - 1; i += 2) {
        right ^= scramble(boxes, left) ^ subkeys[i];
        left ^= scramble(boxes, right) ^ subkeys[i + 1];
    }
    block[0] = right ^ subkeys[SUBKEYS - 1];
    block[1] = left;
}

/* The key schedule of EksBlowfish. `salt` may be NULL. */
static void expand(blowfish *state, const uint32_t key[DIGEST_WORDS], const uint32_t salt[DIGEST_WORDS])
{
    uint32_t block[2] = {0};
    for (size_t i = 0; i < SUBKEYS; i++) {
        state->words[i] ^= key[i % DIGEST_WORDS];
    }
    for (size_t i = 0; i < STATE_WORDS; i += 2) {
        if (salt != NULL) {
            block[0] ^= salt[i % DIGEST_WORDS];
            block[1] ^= salt[i % DIGEST_WORDS + 1];
        }
        encipher(state, block);
        memcpy(state->words + i, block, sizeof block);
    }
}

static void read_words(kr_span bytes, uint32_t *words)
{
    for (uint32_t word = 0; kr_read_u32(&bytes, &word);) {
        *words++ = word;
    }
}

static void digest_words(kr_span first, kr_span second, uint32_t words[DIGEST_WORDS])
{
    crypto_hash_sha512_state hash;
    uint8_t digest[DIGEST_LEN];
    crypto_hash_sha512_init(&hash);
    crypto_hash_sha512_update(&hash, first.data, first.len);
    crypto_hash_sha512_update(&hash, second.data, second.len);
    crypto_hash_sha512_final(&hash, digest);
    read_words(kr_span_of(digest, sizeof digest), words);
    kr_wipe(digest, sizeof digest);
}

static void bcrypt_hash(const uint32_t password[DIGEST_WORDS], const uint32_t salt[DIGEST_WORDS], uint8_t out[HASH_LEN])
{
    blowfish state = first_state;
    uint32_t text[HASH_LEN / 4] = {0};
    expand(&state, password, salt);
    for (size_t i = 0; i < COST; i++) {
        expand(&state, salt, NULL);
        expand(&state, password, NULL);
    }
    read_words(KR_LITERAL("OxychromaticBlowfishSwatDynamite"), text);
    for (size_t i = 0; i < COST * KR_COUNT(text); i += 2) {
        encipher(&state, text + i % KR_COUNT(text));
    }
    for (size_t i = 0; i < HASH_LEN; i++) { /* Little-endian, unlike the input. */
        out[i] = (uint8_t)(text[i / 4] >> 8 * (i % 4));
    }
    kr_wipe(text, sizeof text);
    kr_wipe(&state, sizeof state);
}

/* PBKDF2 over bcrypt_hash, but for the blocks of the output being interleaved. */
void kr_bcrypt_pbkdf(kr_span password, kr_span salt, uint32_t rounds, uint8_t *out, size_t len)
{
    uint32_t password_words[DIGEST_WORDS] = {0}, salt_words[DIGEST_WORDS] = {0};
    uint8_t hash[HASH_LEN], counter[4];
    size_t blocks = (len + HASH_LEN - 1) / HASH_LEN;
    memset(out, 0, len);
    digest_words(password, (kr_span){0}, password_words);
    for (size_t block = 0; block < blocks; block++) {
        kr_store_be(counter, sizeof counter, block + 1);
        digest_words(salt, kr_span_of(counter, sizeof counter), salt_words);
        for (uint32_t round = 0; round < rounds; round++) {
            bcrypt_hash(password_words, salt_words, hash);
            digest_words(kr_span_of(hash, sizeof hash), (kr_span){0}, salt_words);
            for (size_t i = block; i < len; i += blocks) {
                out[i] ^= hash[i / blocks];
            }
        }
    }
    kr_wipe(password_words, sizeof password_words);
    kr_wipe(salt_words, sizeof salt_words);
    kr_wipe(hash, sizeof hash);
}

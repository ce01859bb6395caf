#include "providers/native/blake3/compress.h"

#include "providers/native/kernel.h"

static inline uint32_t rotate_right(uint32_t word, unsigned bits)
{
    return word >> bits | word << (32 - bits);
}

static inline void mix(uint32_t *a, uint32_t *b, uint32_t *c, uint32_t *d, uint32_t x, uint32_t y)
{
    *a += x + *b;
    *d = rotate_right(*d ^ *a, 16);
    *c += *d;
    *b = rotate_right(*b ^ *c, 12);
    *a += y + *b;
    *d = rotate_right(*d ^ *a, 8);
    *c += *d;
    *b = rotate_right(*b ^ *c, 7);
}

void kr_blake3_compress(const kr_blake3_node *node, uint32_t out[16])
{
    const uint32_t *h = node->cv.words, *iv = kr_blake3_iv.words, *m = node->block;
    uint32_t a[4] = {h[0], h[1], h[2], h[3]}, b[4] = {h[4], h[5], h[6], h[7]}, c[4] = {iv[0], iv[1], iv[2], iv[3]};
    uint32_t d[4] = {(uint32_t)node->counter, (uint32_t)(node->counter >> 32), node->len, node->flags};
    KR_UNROLL
    for (size_t round = 0; round < KR_BLAKE3_ROUNDS; round++) {
        const uint8_t *order = kr_blake3_schedule[round];
        KR_UNROLL
        for (size_t step = 0; step < 8; step++) {
            size_t i = step % 4, slant = step / 4; /* Four columns, then four diagonals. */
            mix(&a[i], &b[(i + slant) % 4], &c[(i + 2 * slant) % 4], &d[(i + 3 * slant) % 4], m[order[2 * step]],
                m[order[2 * step + 1]]);
        }
    }
    KR_UNROLL
    for (size_t i = 0; i < 4; i++) {
        out[i] = a[i] ^ c[i];
        out[i + 4] = b[i] ^ d[i];
        out[i + 8] = c[i] ^ h[i];
        out[i + 12] = d[i] ^ h[i + 4];
    }
}

/* BLAKE3's compression function: on one block, and on many independent inputs at once. */
#ifndef KR_PROVIDERS_NATIVE_BLAKE3_COMPRESS_H
#define KR_PROVIDERS_NATIVE_BLAKE3_COMPRESS_H

#include "providers/native/blake3/blake3.h"

enum {
    KR_BLAKE3_CHUNK_START = 1 << 0,
    KR_BLAKE3_CHUNK_END = 1 << 1,
    KR_BLAKE3_PARENT = 1 << 2,
    KR_BLAKE3_ROOT = 1 << 3,
    KR_BLAKE3_KEYED = 1 << 4,
    KR_BLAKE3_DERIVE_CONTEXT = 1 << 5,
    KR_BLAKE3_DERIVE_MATERIAL = 1 << 6,
};

enum { KR_BLAKE3_ROUNDS = 7 };

static const kr_blake3_cv kr_blake3_iv = {
    {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19},
};

/* The order of the message words in each round. Loops over it are unrolled, so it is never read at run time. */
static const uint8_t kr_blake3_schedule[KR_BLAKE3_ROUNDS][16] = {
    {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, {2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8},
    {3, 4, 10, 12, 13, 2, 7, 14, 6, 5, 9, 0, 11, 15, 8, 1}, {10, 7, 12, 9, 14, 3, 13, 15, 4, 0, 11, 2, 5, 8, 1, 6},
    {12, 13, 9, 11, 15, 10, 14, 8, 7, 2, 5, 3, 0, 1, 6, 4}, {9, 14, 11, 5, 8, 12, 15, 1, 13, 3, 0, 10, 2, 6, 4, 7},
    {11, 15, 5, 0, 1, 9, 8, 6, 14, 10, 2, 12, 3, 4, 7, 13},
};

/* The input of one compression. */
typedef struct {
    kr_blake3_cv cv;
    uint32_t block[16];
    uint64_t counter;
    uint32_t len, flags;
} kr_blake3_node;

/* The first eight words of `out` are the chaining value; only the root's output needs the others. */
void kr_blake3_compress(const kr_blake3_node *node, uint32_t out[16]);

typedef struct {
    size_t lanes;
    /* The chaining values of `count` inputs, `lanes` at most, which lie end to end: whole chunks from number `index`
     * on, or parents if `len` is one block. `out` may be `data`. */
    void (*hash)(const kr_blake3 *hasher, const uint8_t *data, size_t len, size_t count, uint64_t index,
                 kr_blake3_cv *out);
} kr_blake3_kernel;

#if defined(__x86_64__)
extern const kr_blake3_kernel kr_blake3_avx2, kr_blake3_avx512;
#endif

#endif

/* BLAKE3: streaming, in its three modes, with output of any length. */
#ifndef KR_PROVIDERS_NATIVE_BLAKE3_BLAKE3_H
#define KR_PROVIDERS_NATIVE_BLAKE3_BLAKE3_H

#include "base/cpu.h"

enum { KR_BLAKE3_KEY = 32, KR_BLAKE3_BLOCK = 64, KR_BLAKE3_CHUNK = 1024 };

/* A chaining value. */
typedef struct {
    uint32_t words[8];
} kr_blake3_cv;

typedef struct {
    kr_cpu cpu;
    uint32_t mode; /* The flag that every compression carries. */
    kr_blake3_cv key;

    /* The chunk under way. Its latest block waits, since the last one of all needs other flags. */
    uint64_t chunk_index;
    size_t chunk_len;
    kr_blake3_cv chunk_cv;
    uint8_t block[KR_BLAKE3_BLOCK];

    /* Finished subtrees, largest first. 2^64 bytes make 54 levels, and the last two wait to be joined. */
    size_t depth;
    kr_blake3_cv stack[55];
} kr_blake3;

void kr_blake3_init(kr_blake3 *hasher, kr_cpu cpu);
void kr_blake3_init_keyed(kr_blake3 *hasher, kr_cpu cpu, const uint8_t key[KR_BLAKE3_KEY]);
void kr_blake3_init_derive_key(kr_blake3 *hasher, kr_cpu cpu, kr_span context);
void kr_blake3_update(kr_blake3 *hasher, kr_span data);

/* More data may follow. */
void kr_blake3_final(const kr_blake3 *hasher, uint8_t *out, size_t len);

#endif

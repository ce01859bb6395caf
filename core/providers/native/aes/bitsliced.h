/* AES rounds on four blocks at once, from Boolean operations alone: no table, and no branch on the data. */
#ifndef KR_PROVIDERS_NATIVE_AES_BITSLICED_H
#define KR_PROVIDERS_NATIVE_AES_BITSLICED_H

#include "providers/native/aes/block.h"

enum { KR_SLICED_BLOCKS = 4 };

/* Word b holds bit b of all 64 bytes, each at position 16 * row + 4 * column + block. */
typedef struct {
    uint64_t bit[8];
} kr_sliced;

/* These take up to KR_SLICED_BLOCKS blocks. */
void kr_slice(kr_sliced *state, const kr_block *blocks, size_t count);
void kr_unslice(const kr_sliced *state, kr_block *blocks, size_t count);

/* The same block in all four places. */
void kr_slice_round_key(kr_sliced *key, kr_block block);

void kr_sliced_add_key(kr_sliced *state, const kr_sliced *key);
void kr_sliced_sub_bytes(kr_sliced *state);

/* As the instructions AESENC and AESENCLAST. */
void kr_sliced_round(kr_sliced *state, const kr_sliced *key);
void kr_sliced_last_round(kr_sliced *state, const kr_sliced *key);

#endif

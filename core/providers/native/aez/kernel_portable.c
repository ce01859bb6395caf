#include "providers/native/aez/kernel.h"

/* The names of a lanes header, for plain blocks. */
#define KR_TARGET
enum { LANES = 1, VECTORS = KR_SLICED_BLOCKS };
typedef kr_block lanes;
#define lanes_load(from) kr_block_load((const uint8_t *)(from))
#define lanes_load_alternate lanes_load
#define lanes_store kr_block_store
#define lanes_store_alternate kr_block_store
#define lanes_repeat(block) (block)
#define lanes_fold(x) (x)

static void aes4_blocks(const kr_aez *aez, kr_block *blocks, size_t count)
{
    static const kr_sliced zero;
    kr_sliced state;
    kr_slice(&state, blocks, count);
    kr_sliced_round(&state, &aez->ijl_sliced[KR_AEZ_J]);
    kr_sliced_round(&state, &aez->ijl_sliced[KR_AEZ_I]);
    kr_sliced_round(&state, &aez->ijl_sliced[KR_AEZ_L]);
    kr_sliced_round(&state, &zero);
    kr_unslice(&state, blocks, count);
    kr_wipe(&state, sizeof state);
}

static kr_block aes4(const kr_aez *aez, kr_block block)
{
    aes4_blocks(aez, &block, 1);
    return block;
}

static kr_block aes10(const kr_aez *aez, kr_block block)
{
    kr_sliced state;
    kr_slice(&state, &block, 1);
    KR_UNROLL
    for (size_t round = 0; round < 10; round++) {
        kr_sliced_round(&state, &aez->ijl_sliced[round % 3]);
    }
    kr_unslice(&state, &block, 1);
    kr_wipe(&state, sizeof state);
    return block;
}

static void aes4_vectors(const kr_aez *aez, kr_block *x, const kr_block *masks)
{
    aes4_blocks(aez, x, VECTORS);
    for (size_t v = 0; v < VECTORS; v++) {
        x[v] ^= masks[v];
    }
}

#include "providers/native/aez/passes.h"

const kr_aez_kernel kr_aez_portable = {aes4, aes10, first_pass, second_pass};

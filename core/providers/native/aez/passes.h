/* The two passes of AEZ-core, for vectors of any width. The including file brings the names of a lanes header, and
 * aes4_vectors, which runs the four rounds on VECTORS vectors and XORs `masks` into them. */
#include "providers/native/aez/kernel.h"

enum { VECTOR_BYTES = LANES * KR_BLOCK, STEP_PAIRS = VECTORS * LANES, STEP_BYTES = STEP_PAIRS * KR_AEZ_PAIR };

/* out = E(x) ^ masks, where E's offset is `shared` and, if `l_times` is given, each block's own multiple of L. */
KR_TARGET KR_INLINE void tweaked(const kr_aez *aez, kr_block shared, const kr_block *l_times, const lanes *x,
                                 const lanes *masks, lanes *out)
{
    KR_UNROLL
    for (size_t v = 0; v < VECTORS; v++) {
        out[v] = x[v] ^ lanes_repeat(shared);
        if (l_times != NULL) {
            out[v] ^= lanes_load(l_times + v * LANES);
        }
    }
    aes4_vectors(aez, out, masks);
}

KR_TARGET KR_INLINE lanes first_step(const kr_aez *aez, kr_block i_term, const kr_block *l_times, const uint8_t *in,
                                     uint8_t *out)
{
    lanes a[VECTORS], b[VECTORS], w[VECTORS], x[VECTORS], sum = {0};
    KR_UNROLL
    for (size_t v = 0; v < VECTORS; v++) {
        a[v] = lanes_load_alternate(in + 2 * v * VECTOR_BYTES);
        b[v] = lanes_load_alternate(in + 2 * v * VECTOR_BYTES + KR_BLOCK);
    }
    tweaked(aez, aez->ijl[KR_AEZ_J] ^ i_term, l_times, b, a, w);
    tweaked(aez, aez->ijl[KR_AEZ_I], NULL, w, b, x);
    KR_UNROLL
    for (size_t v = 0; v < VECTORS; v++) {
        lanes_store(out + 2 * v * VECTOR_BYTES, w[v]);
        lanes_store(out + (2 * v + 1) * VECTOR_BYTES, x[v]);
        sum ^= x[v];
    }
    return sum;
}

KR_TARGET KR_INLINE lanes second_step(const kr_aez *aez, kr_block i_term, const kr_block *l_times, kr_block s_and_2j,
                                      uint8_t *out)
{
    lanes zeros[VECTORS] = {0}, g[VECTORS], y[VECTORS], z[VECTORS], a[VECTORS], b[VECTORS], sum = {0};
    tweaked(aez, s_and_2j ^ i_term, l_times, zeros, zeros, g);
    KR_UNROLL
    for (size_t v = 0; v < VECTORS; v++) {
        y[v] = g[v] ^ lanes_load(out + 2 * v * VECTOR_BYTES);
        z[v] = g[v] ^ lanes_load(out + (2 * v + 1) * VECTOR_BYTES);
        sum ^= y[v];
    }
    tweaked(aez, aez->ijl[KR_AEZ_I], NULL, z, y, b);
    tweaked(aez, aez->ijl[KR_AEZ_J] ^ i_term, l_times, b, z, a);
    KR_UNROLL
    for (size_t v = 0; v < VECTORS; v++) {
        lanes_store_alternate(out + 2 * v * VECTOR_BYTES, a[v]);
        lanes_store_alternate(out + 2 * v * VECTOR_BYTES + KR_BLOCK, b[v]);
    }
    return sum;
}

KR_TARGET static kr_block first_pass(const kr_aez *aez, const uint8_t *in, uint8_t *out, size_t groups)
{
    kr_block i_term = aez->ijl[KR_AEZ_I];
    lanes sum = {0};
    for (size_t group = 0; group < groups; group++) {
        i_term = kr_aez_double(i_term);
        for (size_t pair = 0; pair < KR_AEZ_GROUP_PAIRS; pair += STEP_PAIRS, in += STEP_BYTES, out += STEP_BYTES) {
            sum ^= first_step(aez, i_term, aez->l_times + pair, in, out);
        }
    }
    return lanes_fold(sum);
}

KR_TARGET static kr_block second_pass(const kr_aez *aez, kr_block s, uint8_t *out, size_t groups)
{
    kr_block i_term = aez->ijl[KR_AEZ_I], s_and_2j = s ^ kr_aez_double(aez->ijl[KR_AEZ_J]);
    lanes sum = {0};
    for (size_t group = 0; group < groups; group++) {
        i_term = kr_aez_double(i_term);
        for (size_t pair = 0; pair < KR_AEZ_GROUP_PAIRS; pair += STEP_PAIRS, out += STEP_BYTES) {
            sum ^= second_step(aez, i_term, aez->l_times + pair, s_and_2j, out);
        }
    }
    return lanes_fold(sum);
}

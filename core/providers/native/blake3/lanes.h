/* Many compressions at once: vector i holds word i of each. The including file gives LANES, the vector type `words`,
 * KERNEL to mark a function that uses it, PIN_STEP, and rotate_right, transpose_groups, load_groups and store_groups.
 * A group is 16 bytes of a vector, and is loaded from, or stored to, every fourth lane's place. */
#ifndef KR_PROVIDERS_NATIVE_BLAKE3_LANES_H
#define KR_PROVIDERS_NATIVE_BLAKE3_LANES_H

#include "base/memory.h"

/* A row of the state, in the order in which a step takes its words. */
typedef struct {
    words *at[4];
} row;

KERNEL KR_INLINE words each(uint32_t word)
{
    return (words){0} + word;
}

/* `sum` += `addend`, then `mixed` = (`mixed` ^ `sum`) rotated. Each step is done for all four words
 * before the next, so that the processor always has independent work at hand. */
KERNEL KR_INLINE void add_xor_rotate(row sum, row addend, row mixed, int bits)
{
    KR_UNROLL
    for (size_t i = 0; i < 4; i++) {
        *sum.at[i] += *addend.at[i];
        PIN_STEP(*sum.at[i]);
    }
    KR_UNROLL
    for (size_t i = 0; i < 4; i++) {
        *mixed.at[i] ^= *sum.at[i];
    }
    KR_UNROLL
    for (size_t i = 0; i < 4; i++) {
        *mixed.at[i] = rotate_right(*mixed.at[i], bits);
        PIN_STEP(*mixed.at[i]);
    }
}

KR_INLINE row turned(words *four, size_t by)
{
    return (row){{four + by % 4, four + (by + 1) % 4, four + (by + 2) % 4, four + (by + 3) % 4}};
}

/* Half of the mixing function on four columns (`slant` 0) or diagonals (1), side by side. */
KERNEL KR_INLINE void mix_half(words v[16], size_t slant, const words m[16], const uint8_t *order, int d_bits,
                               int b_bits)
{
    row a = turned(v, 0), b = turned(v + 4, slant), c = turned(v + 8, 2 * slant), d = turned(v + 12, 3 * slant);
    KR_UNROLL
    for (size_t i = 0; i < 4; i++) {
        v[i] += m[order[2 * i]];
        KR_PIN(v[i]);
    }
    add_xor_rotate(a, b, d, d_bits);
    add_xor_rotate(c, d, b, b_bits);
}

KERNEL KR_INLINE void load_blocks(const uint8_t *const inputs[LANES], size_t offset, words m[16])
{
    KR_UNROLL
    for (size_t quarter = 0; quarter < 4; quarter++) {
        words rows[4];
        KR_UNROLL
        for (size_t i = 0; i < 4; i++) {
            rows[i] = load_groups(inputs + i, offset + 16 * quarter);
        }
        transpose_groups(rows, m + 4 * quarter);
    }
}

KERNEL KR_INLINE void store_cvs(const words h[8], kr_blake3_cv *out, size_t count)
{
    kr_blake3_cv all[LANES];
    KR_UNROLL
    for (size_t half = 0; half < 2; half++) {
        words rows[4];
        transpose_groups(h + 4 * half, rows);
        KR_UNROLL
        for (size_t i = 0; i < 4; i++) {
            store_groups(all + i, 4 * half, rows[i]);
        }
    }
    memcpy(out, all, count * sizeof all[0]);
    kr_wipe(all, sizeof all);
}

KERNEL static void hash_inputs(const kr_blake3 *hasher, const uint8_t *data, size_t len, size_t count, uint64_t index,
                               kr_blake3_cv *out)
{
    bool chunks = len == KR_BLAKE3_CHUNK;
    const uint8_t *inputs[LANES];
    words counters[2] = {0};
    for (size_t lane = 0; lane < LANES; lane++) {
        uint64_t counter = chunks ? index + lane : 0;
        inputs[lane] = data + (lane < count ? lane : 0) * len; /* A spare lane repeats the first. */
        counters[0][lane] = (uint32_t)counter;
        counters[1][lane] = (uint32_t)(counter >> 32);
    }
    words v[16], m[16];
    KR_UNROLL
    for (size_t i = 0; i < 8; i++) {
        v[i] = each(hasher->key.words[i]);
    }
    for (size_t offset = 0; offset < len; offset += KR_BLAKE3_BLOCK) {
        uint32_t ends =
            (offset == 0 ? KR_BLAKE3_CHUNK_START : 0) | (offset + KR_BLAKE3_BLOCK == len ? KR_BLAKE3_CHUNK_END : 0);
        load_blocks(inputs, offset, m);
        KR_UNROLL
        for (size_t i = 0; i < 4; i++) {
            v[8 + i] = each(kr_blake3_iv.words[i]);
        }
        v[12] = counters[0];
        v[13] = counters[1];
        v[14] = each(KR_BLAKE3_BLOCK);
        v[15] = each(hasher->mode | (chunks ? ends : KR_BLAKE3_PARENT));
        KR_UNROLL
        for (size_t round = 0; round < KR_BLAKE3_ROUNDS; round++) {
            KR_UNROLL
            for (size_t slant = 0; slant < 2; slant++) {
                mix_half(v, slant, m, kr_blake3_schedule[round] + 8 * slant, 16, 12);
                mix_half(v, slant, m, kr_blake3_schedule[round] + 8 * slant + 1, 8, 7);
            }
        }
        KR_UNROLL
        for (size_t i = 0; i < 8; i++) {
            v[i] ^= v[i + 8];
        }
    }
    store_cvs(v, out, count);
    kr_wipe(m, sizeof m);
}

#endif

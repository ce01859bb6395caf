/* Eight compressions at once: vector i holds word i of each. */
#include "providers/native/blake3/compress.h"

#if defined(__x86_64__)
#include <immintrin.h>

#include "base/memory.h"
#include "providers/native/kernel.h"

typedef __m256i words;

/* A row of the state, in the order in which a step takes its words. */
typedef struct {
    words *at[4];
} row;

KR_AVX2 KR_INLINE words rotate_right(words x, int bits)
{
    if (bits % 8 != 0) {
        return _mm256_srli_epi32(x, bits) | _mm256_slli_epi32(x, 32 - bits);
    }
    __m128i by_16 = _mm_setr_epi8(2, 3, 0, 1, 6, 7, 4, 5, 10, 11, 8, 9, 14, 15, 12, 13);
    __m128i by_8 = _mm_setr_epi8(1, 2, 3, 0, 5, 6, 7, 4, 9, 10, 11, 8, 13, 14, 15, 12);
    return _mm256_shuffle_epi8(x, _mm256_broadcastsi128_si256(bits == 16 ? by_16 : by_8));
}

/* `sum` += `addend`, then `mixed` = (`mixed` ^ `sum`) rotated. Each step is done for all four words
 * before the next, so that the processor always has independent work at hand. */
KR_AVX2 KR_INLINE void add_xor_rotate(row sum, row addend, row mixed, int bits)
{
    KR_UNROLL
    for (size_t i = 0; i < 4; i++) {
        *sum.at[i] = _mm256_add_epi32(*sum.at[i], *addend.at[i]);
        KR_PIN(*sum.at[i]);
    }
    KR_UNROLL
    for (size_t i = 0; i < 4; i++) {
        *mixed.at[i] ^= *sum.at[i];
    }
    KR_UNROLL
    for (size_t i = 0; i < 4; i++) {
        *mixed.at[i] = rotate_right(*mixed.at[i], bits);
        KR_PIN(*mixed.at[i]);
    }
}

KR_INLINE row turned(words *four, size_t by)
{
    return (row){{four + by % 4, four + (by + 1) % 4, four + (by + 2) % 4, four + (by + 3) % 4}};
}

/* Half of the mixing function on four columns (`slant` 0) or diagonals (1), side by side. */
KR_AVX2 KR_INLINE void mix_half(words v[16], size_t slant, const words m[16], const uint8_t *order, int d_bits,
                                int b_bits)
{
    row a = turned(v, 0), b = turned(v + 4, slant), c = turned(v + 8, 2 * slant), d = turned(v + 12, 3 * slant);
    KR_UNROLL
    for (size_t i = 0; i < 4; i++) {
        v[i] = _mm256_add_epi32(v[i], m[order[2 * i]]);
        KR_PIN(v[i]);
    }
    add_xor_rotate(a, b, d, d_bits);
    add_xor_rotate(c, d, b, b_bits);
}

/* Transposes four words by four, in each half of the vectors. */
KR_AVX2 KR_INLINE void transpose_halves(const words in[4], words out[4])
{
    words low01 = _mm256_unpacklo_epi32(in[0], in[1]), high01 = _mm256_unpackhi_epi32(in[0], in[1]);
    words low23 = _mm256_unpacklo_epi32(in[2], in[3]), high23 = _mm256_unpackhi_epi32(in[2], in[3]);
    out[0] = _mm256_unpacklo_epi64(low01, low23);
    out[1] = _mm256_unpackhi_epi64(low01, low23);
    out[2] = _mm256_unpacklo_epi64(high01, high23);
    out[3] = _mm256_unpackhi_epi64(high01, high23);
}

KR_AVX2 KR_INLINE void load_blocks(const uint8_t *const inputs[KR_BLAKE3_LANES], size_t offset, words m[16])
{
    KR_UNROLL
    for (size_t quarter = 0; quarter < 4; quarter++) {
        words rows[4];
        KR_UNROLL
        for (size_t i = 0; i < 4; i++) {
            rows[i] = _mm256_loadu2_m128i((const __m128i *)(inputs[i + 4] + offset) + quarter,
                                          (const __m128i *)(inputs[i] + offset) + quarter);
        }
        transpose_halves(rows, m + 4 * quarter);
    }
}

KR_AVX2 KR_INLINE void store_cvs(const words h[8], kr_blake3_cv *out, size_t count)
{
    kr_blake3_cv all[KR_BLAKE3_LANES];
    KR_UNROLL
    for (size_t half = 0; half < 2; half++) {
        words rows[4];
        transpose_halves(h + 4 * half, rows);
        KR_UNROLL
        for (size_t i = 0; i < 4; i++) {
            _mm256_storeu2_m128i((__m128i *)&all[i + 4] + half, (__m128i *)&all[i] + half, rows[i]);
        }
    }
    memcpy(out, all, count * sizeof all[0]);
    kr_wipe(all, sizeof all);
}

/* Hashes `count` inputs of `len` bytes each, which lie end to end: chunks from number `index` on, or parents. */
KR_AVX2 static void hash_inputs(const kr_blake3 *hasher, const uint8_t *data, size_t len, size_t count, uint64_t index,
                                kr_blake3_cv *out)
{
    bool chunks = len == KR_BLAKE3_CHUNK;
    const uint8_t *inputs[KR_BLAKE3_LANES];
    uint32_t counters[2][KR_BLAKE3_LANES];
    for (size_t lane = 0; lane < KR_BLAKE3_LANES; lane++) {
        uint64_t counter = chunks ? index + lane : 0;
        inputs[lane] = data + (lane < count ? lane : 0) * len; /* A spare lane repeats the first. */
        counters[0][lane] = (uint32_t)counter;
        counters[1][lane] = (uint32_t)(counter >> 32);
    }
    words v[16], m[16];
    KR_UNROLL
    for (size_t i = 0; i < 8; i++) {
        v[i] = _mm256_set1_epi32((int)hasher->key.words[i]);
    }
    for (size_t offset = 0; offset < len; offset += KR_BLAKE3_BLOCK) {
        uint32_t ends =
            (offset == 0 ? KR_BLAKE3_CHUNK_START : 0) | (offset + KR_BLAKE3_BLOCK == len ? KR_BLAKE3_CHUNK_END : 0);
        load_blocks(inputs, offset, m);
        KR_UNROLL
        for (size_t i = 0; i < 4; i++) {
            v[8 + i] = _mm256_set1_epi32((int)kr_blake3_iv.words[i]);
        }
        v[12] = _mm256_loadu_si256((const words *)counters[0]);
        v[13] = _mm256_loadu_si256((const words *)counters[1]);
        v[14] = _mm256_set1_epi32(KR_BLAKE3_BLOCK);
        v[15] = _mm256_set1_epi32((int)(hasher->mode | (chunks ? ends : KR_BLAKE3_PARENT)));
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

void kr_blake3_chunks_avx2(const kr_blake3 *hasher, const uint8_t *chunks, size_t count, uint64_t index,
                           kr_blake3_cv *out)
{
    hash_inputs(hasher, chunks, KR_BLAKE3_CHUNK, count, index, out);
}

void kr_blake3_parents_avx2(const kr_blake3 *hasher, const kr_blake3_cv *children, size_t count, kr_blake3_cv *out)
{
    hash_inputs(hasher, (const uint8_t *)children, KR_BLAKE3_BLOCK, count, 0, out);
}
#endif

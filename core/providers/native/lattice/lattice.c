#include "providers/native/lattice/lattice.h"

#include "providers/native/keccak/keccak.h"
#include "providers/native/kernel.h"

/* 32 values fill a whole number of words, so with a constant width each group unrolls to bare shifts. */
enum { GROUP = 32 };

KR_INLINE void pack(uint8_t *restrict out, const uint32_t *restrict values, unsigned width)
{
    for (const uint32_t *end = values + KR_DEGREE; values < end; values += GROUP) {
        uint64_t pending = 0;
        unsigned bits = 0;
        KR_UNROLL
        for (size_t i = 0; i < GROUP; i++) {
            pending |= (uint64_t)values[i] << bits;
            bits += width;
            if (bits >= 32) {
                kr_store_le32(out, (uint32_t)pending);
                out += 4;
                pending >>= 32;
                bits -= 32;
            }
        }
    }
}

KR_INLINE void unpack(uint32_t *restrict values, const uint8_t *restrict in, unsigned width)
{
    for (const uint32_t *end = values + KR_DEGREE; values < end; values += GROUP, in += 4 * width) {
        KR_UNROLL
        for (unsigned i = 0; i < GROUP; i++) {
            unsigned last_word = 4 * (width - 1), start = i * width / 8 < last_word ? i * width / 8 : last_word;
            values[i] = kr_load_le32(in + start) >> (i * width - 8 * start) & ((1U << width) - 1);
        }
    }
}

/* Gives the widths on the hot paths their own copies of `function`. */
#define WITH_CONSTANT_WIDTH(function, to, from, width) \
    ((width) == 1    ? function(to, from, 1)           \
     : (width) == 4  ? function(to, from, 4)           \
     : (width) == 10 ? function(to, from, 10)          \
     : (width) == 11 ? function(to, from, 11)          \
     : (width) == 12 ? function(to, from, 12)          \
     : (width) == 18 ? function(to, from, 18)          \
     : (width) == 20 ? function(to, from, 20)          \
                     : function(to, from, width))

void kr_pack(uint8_t *out, const uint32_t values[KR_DEGREE], unsigned width)
{
    WITH_CONSTANT_WIDTH(pack, out, values, width);
}

void kr_unpack(uint32_t values[KR_DEGREE], const uint8_t *in, unsigned width)
{
    WITH_CONSTANT_WIDTH(unpack, values, in, width);
}

static void sample_entries(const kr_matrix *matrix, kr_keccak_x4 *streams, void *const entries[KR_KECCAK_WAYS])
{
    uint8_t blocks[KR_KECCAK_WAYS][KR_SHAKE128_RATE + KR_SAMPLER_SLACK];
    size_t counts[KR_KECCAK_WAYS] = {0};
    for (bool full = false; !full;) {
        kr_shake_x4_squeeze(streams, (uint8_t *)blocks, sizeof blocks[0], 1);
        full = true;
        for (size_t way = 0; way < streams->ways; way++) {
            counts[way] = matrix->sample(entries[way], counts[way], kr_span_of(blocks[way], KR_SHAKE128_RATE));
            full &= counts[way] == KR_DEGREE;
        }
    }
}

void kr_matrix_expand(const kr_matrix *matrix, kr_cpu cpu, const uint8_t seed[KR_MATRIX_SEED_LEN])
{
    void *entries[KR_KECCAK_WAYS] = {0};
    uint16_t suffixes[KR_KECCAK_WAYS];
    size_t ways = 0, left = matrix->rows * matrix->columns;
    for (size_t i = 0; i < matrix->rows; i++) {
        for (size_t j = 0; j < matrix->columns; j++) {
            entries[ways] = (uint8_t *)matrix->entries + (i * matrix->row_stride + j) * matrix->entry_size;
            suffixes[ways++] = (uint16_t)(j | i << 8);
            if (--left == 0 || ways == KR_KECCAK_WAYS) {
                kr_keccak_x4 streams;
                kr_shake_x4_start(&streams, cpu, KR_SHAKE128, kr_span_of(seed, KR_MATRIX_SEED_LEN), suffixes, 2, ways);
                sample_entries(matrix, &streams, entries);
                ways = 0;
            }
        }
    }
}

/* Keccak (FIPS 202) for the post-quantum schemes, whose inputs are so short that a library's cost per call would
 * dominate, and so many that four of them can share a permutation. */
#ifndef KR_NATIVE_KECCAK_KECCAK_H
#define KR_NATIVE_KECCAK_KECCAK_H

#include "base/cpu.h"

enum { KR_KECCAK_LANES = 25, KR_KECCAK_WAYS = 4, KR_SHAKE128_RATE = 168, KR_SHAKE256_RATE = 136 };

typedef enum { KR_SHAKE128, KR_SHAKE256, KR_SHA3_256, KR_SHA3_512 } kr_keccak_mode;

/* One stream: start, absorb, finish, squeeze. Its owner wipes it. */
typedef struct {
    uint64_t lanes[KR_KECCAK_LANES];
    size_t rate, position;
    kr_cpu cpu;
    uint8_t domain;
} kr_sponge;

void kr_sponge_start(kr_sponge *sponge, kr_cpu cpu, kr_keccak_mode mode);
void kr_sponge_absorb(kr_sponge *sponge, kr_span data);
void kr_sponge_finish(kr_sponge *sponge);
void kr_sponge_squeeze(kr_sponge *sponge, uint8_t *out, size_t len);

/* `len` bytes of the hash of the joined pieces: KR_KECCAK(cpu, KR_SHAKE256, out, 32, {seed, 32}, message). */
void kr_keccak(kr_cpu cpu, kr_keccak_mode mode, uint8_t *out, size_t len, const kr_span *pieces, size_t count);
#define KR_KECCAK(cpu, mode, out, len, ...) \
    kr_keccak(cpu, mode, out, len, (const kr_span[]){__VA_ARGS__}, KR_COUNT(((const kr_span[]){__VA_ARGS__})))

/* Up to four states side by side, of which the first `ways` are in use. */
typedef struct {
    _Alignas(32) uint64_t lanes[KR_KECCAK_LANES][KR_KECCAK_WAYS];
    size_t ways, rate;
    kr_cpu cpu;
} kr_keccak_x4;

void kr_keccak_x4_permute(kr_keccak_x4 *states);

/* Starts a stream of SHAKE(seed | suffix) for each of the first `ways` suffixes, or four if there are more. A suffix
 * is a little-endian number of `suffix_len` bytes; the seed is 32 or 64 bytes. */
void kr_shake_x4_start(kr_keccak_x4 *streams, kr_cpu cpu, kr_keccak_mode mode, kr_span seed, const uint16_t *suffixes,
                       size_t suffix_len, size_t ways);

/* Writes the next `blocks` blocks of stream i to `out + i * stride`, where there is room for all four. */
void kr_shake_x4_squeeze(kr_keccak_x4 *streams, uint8_t *out, size_t stride, size_t blocks);

void kr_keccak_permute_bmi(uint64_t lanes[KR_KECCAK_LANES]);
void kr_keccak_permute_avx2(kr_keccak_x4 *states);
void kr_keccak_output_avx2(const kr_keccak_x4 *states, uint8_t *out, size_t stride);

#endif

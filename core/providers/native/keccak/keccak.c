#include "providers/native/keccak/keccak.h"

#include "base/memory.h"
#include "providers/native/kernel.h"

#define KR_TARGET
#include "providers/native/keccak/scalar.h"

static const struct {
    uint8_t rate, domain;
} modes[] = {
    [KR_SHAKE128] = {KR_SHAKE128_RATE, 0x1f},
    [KR_SHAKE256] = {KR_SHAKE256_RATE, 0x1f},
    [KR_SHA3_256] = {136, 0x06},
    [KR_SHA3_512] = {72, 0x06},
};

static const uint64_t end_of_padding = (uint64_t)1 << 63;

static void permute(kr_cpu cpu, uint64_t lanes[KR_KECCAK_LANES])
{
    if (kr_cpu_has(cpu, KR_CPU_AVX2)) {
#if defined(__x86_64__)
        kr_keccak_permute_bmi(lanes);
        return;
#endif
    }
    all_rounds(lanes);
}

void kr_sponge_start(kr_sponge *sponge, kr_cpu cpu, kr_keccak_mode mode)
{
    *sponge = (kr_sponge){.rate = modes[mode].rate, .domain = modes[mode].domain, .cpu = cpu};
}

static void permute_if_used_up(kr_sponge *sponge)
{
    if (sponge->position == sponge->rate) {
        permute(sponge->cpu, sponge->lanes);
        sponge->position = 0;
    }
}

/* How many of `len` bytes can move as whole lanes before the next permutation. */
static size_t whole_lanes(const kr_sponge *sponge, size_t len)
{
    size_t room = sponge->rate - sponge->position;
    return sponge->position % 8 == 0 ? (len < room ? len : room) / 8 : 0;
}

void kr_sponge_absorb(kr_sponge *sponge, kr_span data)
{
    while (data.len > 0) {
        uint64_t *next = &sponge->lanes[sponge->position / 8];
        size_t count = whole_lanes(sponge, data.len), taken = count > 0 ? 8 * count : 1;
        for (size_t i = 0; i < count; i++) {
            next[i] ^= kr_load_le64(data.data + 8 * i);
        }
        if (count == 0) {
            *next ^= (uint64_t)data.data[0] << 8 * (sponge->position % 8);
        }
        kr_read_skip(&data, taken);
        sponge->position += taken;
        permute_if_used_up(sponge);
    }
}

void kr_sponge_finish(kr_sponge *sponge)
{
    sponge->lanes[sponge->position / 8] ^= (uint64_t)sponge->domain << 8 * (sponge->position % 8);
    sponge->lanes[sponge->rate / 8 - 1] ^= end_of_padding;
    sponge->position = sponge->rate;
}

void kr_sponge_squeeze(kr_sponge *sponge, uint8_t *out, size_t len)
{
    while (len > 0) {
        permute_if_used_up(sponge);
        const uint64_t *next = &sponge->lanes[sponge->position / 8];
        size_t count = whole_lanes(sponge, len), given = count > 0 ? 8 * count : 1;
        for (size_t i = 0; i < count; i++) {
            kr_store_le64(out + 8 * i, next[i]);
        }
        if (count == 0) {
            *out = (uint8_t)(*next >> 8 * (sponge->position % 8));
        }
        out += given;
        len -= given;
        sponge->position += given;
    }
}

void kr_keccak(kr_cpu cpu, kr_keccak_mode mode, uint8_t *out, size_t len, const kr_span *pieces, size_t count)
{
    kr_sponge sponge;
    kr_sponge_start(&sponge, cpu, mode);
    for (size_t i = 0; i < count; i++) {
        kr_sponge_absorb(&sponge, pieces[i]);
    }
    kr_sponge_finish(&sponge);
    kr_sponge_squeeze(&sponge, out, len);
    kr_wipe(&sponge, sizeof sponge);
}

void kr_keccak_x4_permute(kr_keccak_x4 *states)
{
#if defined(__x86_64__)
    if (states->ways > 1 && kr_cpu_has(states->cpu, KR_CPU_AVX2)) {
        kr_keccak_permute_avx2(states);
        return;
    }
#endif
    uint64_t lanes[KR_KECCAK_LANES];
    for (size_t way = 0; way < states->ways; way++) {
        for (size_t i = 0; i < KR_KECCAK_LANES; i++) {
            lanes[i] = states->lanes[i][way];
        }
        permute(states->cpu, lanes);
        for (size_t i = 0; i < KR_KECCAK_LANES; i++) {
            states->lanes[i][way] = lanes[i];
        }
    }
    kr_wipe(lanes, sizeof lanes);
}

void kr_shake_x4_start(kr_keccak_x4 *streams, kr_cpu cpu, kr_keccak_mode mode, kr_span seed, const uint16_t *suffixes,
                       size_t suffix_len, size_t ways)
{
    kr_wipe(streams->lanes, sizeof streams->lanes); /* Quicker than the string instruction that gcc would inline. */
    streams->ways = ways < KR_KECCAK_WAYS ? ways : KR_KECCAK_WAYS;
    streams->rate = modes[mode].rate;
    streams->cpu = cpu;
    for (size_t way = 0; way < streams->ways; way++) {
        for (size_t i = 0; i < seed.len / 8; i++) {
            streams->lanes[i][way] = kr_load_le64(seed.data + 8 * i);
        }
        streams->lanes[seed.len / 8][way] = suffixes[way] | (uint64_t)modes[mode].domain << 8 * suffix_len;
        streams->lanes[streams->rate / 8 - 1][way] = end_of_padding;
    }
}

static void output_block(const kr_keccak_x4 *streams, uint8_t *out, size_t stride)
{
#if defined(__x86_64__)
    if (kr_cpu_has(streams->cpu, KR_CPU_AVX2)) {
        kr_keccak_output_avx2(streams, out, stride);
        return;
    }
#endif
    for (size_t way = 0; way < streams->ways; way++) {
        for (size_t i = 0; i < streams->rate / 8; i++) {
            kr_store_le64(out + way * stride + 8 * i, streams->lanes[i][way]);
        }
    }
}

void kr_shake_x4_squeeze(kr_keccak_x4 *streams, uint8_t *out, size_t stride, size_t blocks)
{
    for (size_t block = 0; block < blocks; block++) {
        kr_keccak_x4_permute(streams);
        output_block(streams, out + block * streams->rate, stride);
    }
}

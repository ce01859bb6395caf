#include "providers/native/ml_dsa/poly.h"

#include "base/memory.h"
#include "base/secret.h"
#include "providers/native/keccak/keccak.h"
#include "providers/native/kernel.h"

void kr_dsa_pack_signed(uint8_t *out, const kr_dsa_poly *poly, int32_t offset, unsigned width)
{
    uint32_t values[KR_DEGREE];
    for (size_t i = 0; i < KR_DEGREE; i++) {
        values[i] = (uint32_t)(offset - poly->c[i]);
    }
    kr_pack(out, values, width);
    kr_wipe(values, sizeof values);
}

void kr_dsa_unpack_signed(kr_dsa_poly *poly, const uint8_t *in, int32_t offset, unsigned width)
{
    kr_unpack((uint32_t *)poly->c, in, width);
    for (size_t i = 0; i < KR_DEGREE; i++) {
        poly->c[i] = offset - poly->c[i];
    }
}

bool kr_dsa_is_short(const kr_dsa_poly *poly, int32_t bound)
{
    int32_t signs = 0;
    for (size_t i = 0; i < KR_DEGREE; i++) {
        signs |= (bound - 1 - poly->c[i]) | (bound - 1 + poly->c[i]);
    }
    return kr_declassified(signs >= 0);
}

void kr_dsa_split_t(kr_dsa_poly *restrict high, kr_dsa_poly *restrict low)
{
    int sign = kr_sign_shift();
    for (size_t i = 0; i < KR_DEGREE; i++) {
        int32_t t = low->c[i] + (low->c[i] >> sign & KR_DSA_Q);
        high->c[i] = (t + (1 << (KR_DSA_DROPPED_BITS - 1)) - 1) >> KR_DSA_DROPPED_BITS;
        low->c[i] = t - (high->c[i] << KR_DSA_DROPPED_BITS);
    }
}

void kr_dsa_split_w(const kr_dsa_set *set, kr_dsa_poly *restrict high, kr_dsa_poly *restrict low)
{
    int sign = kr_sign_shift();
    int32_t step = 2 * set->gamma2, last = set->w1_levels - 1, quotient = set->w1_quotient;
    for (size_t i = 0; i < KR_DEGREE; i++) {
        int32_t w = low->c[i] + (low->c[i] >> sign & KR_DSA_Q);
        int32_t level = (((w + 127) >> 7) * quotient + (1 << 23)) >> 24;
        int32_t wraps = (last - level) >> sign; /* The level above the last stands for q - 1, that is for -1. */
        low->c[i] = w - level * step + wraps;
        high->c[i] = level & ~wraps;
    }
}

/* The high part changes when the low one leaves (-gamma2, gamma2], which for level 0 also holds -gamma2. */
size_t kr_dsa_make_hints(const kr_dsa_set *set, kr_dsa_poly *restrict low, const kr_dsa_poly *restrict high)
{
    int sign = kr_sign_shift();
    int32_t gamma2 = set->gamma2, count = 0;
    for (size_t i = 0; i < KR_DEGREE; i++) {
        int32_t outside = (gamma2 - low->c[i]) | (gamma2 + low->c[i] + (-high->c[i] >> sign));
        low->c[i] = (int32_t)((uint32_t)outside >> sign);
        count += low->c[i];
    }
    return (size_t)count;
}

/* Which nibbles are discarded says nothing about those that are kept. */
static size_t sample_short(int32_t eta, kr_dsa_poly *poly, size_t count, const uint8_t block[KR_SHAKE256_RATE])
{
    uint8_t kept[2 * KR_SHAKE256_RATE];
    int8_t values[2 * KR_SHAKE256_RATE];
    uint8_t limit = eta == 2 ? 15 : 9, fifth = eta == 2 ? 13 : 0; /* 13 / 64 stands for 1 / 5. */
    for (size_t i = 0; i < KR_SHAKE256_RATE; i++) {
        values[2 * i] = (int8_t)(block[i] & 15);
        values[2 * i + 1] = (int8_t)(block[i] >> 4);
    }
    for (size_t i = 0; i < sizeof kept; i++) {
        kept[i] = (uint8_t)(values[i] - limit) >> 7;
        values[i] = (int8_t)(eta - values[i] + 5 * (values[i] * fifth >> 6));
    }
    kr_declassify(kept, sizeof kept);
    for (size_t i = 0; i < sizeof kept && count < KR_DEGREE; i++) {
        poly->c[count] = (int32_t)values[i];
        count += kept[i];
    }
    kr_wipe(values, sizeof values);
    return count;
}

/* Starts the streams numbered from `first`, up to four of the `count` that are left. */
static void start_streams(kr_keccak_x4 *streams, kr_cpu cpu, const uint8_t *seed, size_t first, size_t count)
{
    uint16_t numbers[KR_KECCAK_WAYS];
    for (size_t way = 0; way < KR_KECCAK_WAYS; way++) {
        numbers[way] = (uint16_t)(first + way);
    }
    kr_shake_x4_start(streams, cpu, KR_SHAKE256, kr_span_of(seed, KR_DSA_WIDE_SEED_LEN), numbers, 2, count);
}

void kr_dsa_sample_secrets(const kr_dsa_set *set, kr_cpu cpu, kr_dsa_poly *s, const uint8_t *seed)
{
    uint8_t blocks[KR_KECCAK_WAYS][KR_SHAKE256_RATE];
    kr_keccak_x4 streams;
    for (size_t done = 0, total = set->l + set->k; done < total; done += streams.ways) {
        size_t counts[KR_KECCAK_WAYS] = {0};
        start_streams(&streams, cpu, seed, done, total - done);
        for (size_t missing = 1; missing > 0;) {
            kr_shake_x4_squeeze(&streams, (uint8_t *)blocks, sizeof blocks[0], 1);
            missing = 0;
            for (size_t way = 0; way < streams.ways; way++) {
                counts[way] = sample_short(set->eta, &s[done + way], counts[way], blocks[way]);
                missing += KR_DEGREE - counts[way];
            }
        }
    }
    kr_wipe(blocks, sizeof blocks);
    kr_wipe(&streams, sizeof streams);
}

void kr_dsa_sample_mask(const kr_dsa_set *set, kr_cpu cpu, kr_dsa_poly *y, const uint8_t *seed, size_t kappa)
{
    enum { BLOCKS = 5 }; /* For 18 bits a coefficient as for 20. */
    uint8_t bytes[KR_KECCAK_WAYS][BLOCKS * KR_SHAKE256_RATE];
    kr_keccak_x4 streams;
    for (size_t done = 0; done < set->l; done += streams.ways) {
        start_streams(&streams, cpu, seed, kappa + done, set->l - done);
        kr_shake_x4_squeeze(&streams, (uint8_t *)bytes, sizeof bytes[0], BLOCKS);
        for (size_t way = 0; way < streams.ways; way++) {
            kr_dsa_unpack_signed(&y[done + way], bytes[way], set->gamma1, set->z_width);
        }
    }
    kr_wipe(bytes, sizeof bytes);
    kr_wipe(&streams, sizeof streams);
}

void kr_dsa_sample_challenge(const kr_dsa_set *set, kr_cpu cpu, kr_dsa_poly *c, const uint8_t *commitment)
{
    kr_sponge sponge;
    uint8_t block[KR_SHAKE256_RATE];
    kr_sponge_start(&sponge, cpu, KR_SHAKE256);
    kr_sponge_absorb(&sponge, kr_span_of(commitment, set->commitment_len));
    kr_sponge_finish(&sponge);
    kr_sponge_squeeze(&sponge, block, sizeof block);
    uint64_t signs = kr_load_le64(block);
    *c = (kr_dsa_poly){0};
    for (size_t i = KR_DEGREE - set->tau, next = sizeof signs; i < KR_DEGREE; next++) {
        if (next == sizeof block) {
            kr_sponge_squeeze(&sponge, block, sizeof block);
            next = 0;
        }
        if (block[next] <= i) {
            c->c[i++] = c->c[block[next]];
            c->c[block[next]] = 1 - 2 * (int32_t)(signs & 1);
            signs >>= 1;
        }
    }
}

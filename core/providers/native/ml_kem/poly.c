#include "providers/native/ml_kem/poly.h"

#include "base/memory.h"
#include "base/secret.h"
#include "providers/native/keccak/keccak.h"
#include "providers/native/kernel.h"

/* Exact below 2^27. A divide instruction would take a time that depends on the secret. */
static uint32_t divide_by_q(uint32_t x)
{
    return (uint32_t)((uint64_t)x * 330282857 >> 40);
}

/* Multiples of q become multiples of 2^width, which the mask drops. */
void kr_kem_compress(uint8_t *out, const kr_kem_poly *poly, unsigned width)
{
    uint32_t values[KR_DEGREE];
    for (size_t i = 0; i < KR_DEGREE; i++) {
        uint32_t positive = (uint32_t)(poly->c[i] + 8 * KR_KEM_Q);
        values[i] = divide_by_q((positive << width) + KR_KEM_Q / 2) & ((1U << width) - 1);
    }
    kr_pack(out, values, width);
    kr_wipe(values, sizeof values);
}

bool kr_kem_decode(kr_kem_poly *poly, const uint8_t in[KR_KEM_POLY_LEN])
{
    uint32_t values[KR_DEGREE], borrows = 0;
    kr_unpack(values, in, 12);
    for (size_t i = 0; i < KR_DEGREE; i++) {
        poly->c[i] = (int16_t)values[i];
        borrows |= KR_KEM_Q - 1 - values[i];
    }
    kr_wipe(values, sizeof values);
    return kr_declassified(borrows >> 31 == 0);
}

void kr_kem_decompress(kr_kem_poly *poly, const uint8_t *in, unsigned width)
{
    uint32_t values[KR_DEGREE];
    kr_unpack(values, in, kr_opaque(width)); /* A compiler that sees a width of 1 may branch on the message. */
    for (size_t i = 0; i < KR_DEGREE; i++) {
        poly->c[i] = (int16_t)((values[i] * KR_KEM_Q + (1U << (width - 1))) >> width);
    }
    kr_wipe(values, sizeof values);
}

static void binomial2(int16_t *restrict c, const uint8_t *restrict bytes)
{
    for (size_t i = 0; i < KR_DEGREE / 2; i++) {
        uint8_t sums = (uint8_t)((bytes[i] & 0x55) + (bytes[i] >> 1 & 0x55));
        c[2 * i] = (int16_t)((sums & 3) - (sums >> 2 & 3));
        c[2 * i + 1] = (int16_t)((sums >> 4 & 3) - (sums >> 6));
    }
}

static void binomial3(int16_t *restrict c, const uint8_t *restrict bytes)
{
    for (size_t i = 0; i < KR_DEGREE / 4; i++) {
        uint32_t bits = kr_load_le32(bytes + 3 * i);
        uint32_t sums = (bits & 0x249249) + (bits >> 1 & 0x249249) + (bits >> 2 & 0x249249);
        KR_UNROLL
        for (size_t j = 0; j < 4; j++) {
            c[4 * i + j] = (int16_t)((sums >> 6 * j & 7) - (sums >> (6 * j + 3) & 7));
        }
    }
}

void kr_kem_sample_noise(kr_kem_poly *const *polys, size_t count, size_t first_count, unsigned first_eta, kr_cpu cpu,
                         const uint8_t seed[32])
{
    static const uint16_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8};
    uint8_t bytes[KR_KECCAK_WAYS][2 * KR_SHAKE256_RATE];
    kr_keccak_x4 streams;
    size_t wide_count = first_eta == 3 ? first_count : 0;
    for (size_t done = 0; done < count; done += streams.ways) {
        kr_shake_x4_start(&streams, cpu, KR_SHAKE256, kr_span_of(seed, 32), numbers + done, 1, count - done);
        kr_shake_x4_squeeze(&streams, (uint8_t *)bytes, sizeof bytes[0], done < wide_count ? 2 : 1);
        for (size_t way = 0; way < streams.ways; way++) {
            (done + way < wide_count ? binomial3 : binomial2)(polys[done + way]->c, bytes[way]);
        }
    }
    kr_wipe(bytes, sizeof bytes);
    kr_wipe(&streams, sizeof streams);
}

#include "providers/native/ml_kem/ring.h"

#include "base/memory.h"
#include "providers/native/kernel.h"

const int16_t kr_kem_zetas[128] = {
    -1044, -758,  -359,  -1517, 1493,  1422,  287,   202,   -171,  622,  1577,  182,   962,   -1202, -1474, 1468,
    573,   -1325, 264,   383,   -829,  1458,  -1602, -130,  -681,  1017, 732,   608,   -1542, 411,   -205,  -1571,
    1223,  652,   -552,  1015,  -1293, 1491,  -282,  -1544, 516,   -8,   -320,  -666,  -1618, -1162, 126,   1469,
    -853,  -90,   -271,  830,   107,   -1421, -247,  -951,  -398,  961,  -1508, -725,  448,   -1065, 677,   -1275,
    -1103, 430,   555,   843,   -1251, 871,   1550,  105,   422,   587,  177,   -235,  -291,  -460,  1574,  1653,
    -246,  778,   1159,  -147,  -777,  1483,  -602,  1119,  -1590, 644,  -872,  349,   418,   329,   -156,  -75,
    817,   1097,  603,   610,   1322,  -1285, -1465, 384,   -1215, -136, 1218,  -1335, -874,  220,   -1187, -1659,
    -1185, -1530, -1278, 794,   -1510, -854,  -870,  478,   -108,  -308, 996,   991,   958,   -1460, 1522,  1628,
};

static int16_t montgomery_reduce(int32_t x)
{
    int16_t multiple = (int16_t)((int16_t)x * KR_KEM_Q_INVERSE);
    return (int16_t)((x - multiple * KR_KEM_Q) >> 16);
}

/* The representative nearest to zero. */
static int16_t barrett_reduce(int16_t x)
{
    int16_t quotient = (int16_t)(((x * KR_KEM_BARRETT >> 16) + 512) >> 10);
    return (int16_t)(x - quotient * KR_KEM_Q);
}

/* Each layer adds less than q, so values stay below 8q, which fits. */
static void ntt(kr_kem_poly *poly)
{
    const int16_t *zeta = &kr_kem_zetas[1];
    KR_UNROLL
    for (size_t layer = 0; layer < 7; layer++) {
        size_t distance = 128 >> layer;
        for (int16_t *low = poly->c; low < poly->c + KR_DEGREE; low += 2 * distance, zeta++) {
            for (size_t i = 0; i < distance; i++) {
                int16_t product = kr_kem_multiply(low[i + distance], *zeta);
                low[i + distance] = (int16_t)(low[i] - product);
                low[i] = (int16_t)(low[i] + product);
            }
        }
    }
    for (size_t i = 0; i < KR_DEGREE; i++) {
        poly->c[i] = barrett_reduce(poly->c[i]);
    }
}

/* Scaling first brings values below q. Sums double in each layer, so every third one reduces them from below 8q. */
static void inverse_ntt(kr_kem_poly *poly)
{
    for (size_t i = 0; i < KR_DEGREE; i++) {
        poly->c[i] = kr_kem_multiply(poly->c[i], KR_KEM_R2_BY_128);
    }
    const int16_t *zeta = &kr_kem_zetas[127];
    KR_UNROLL
    for (size_t layer = 0; layer < 7; layer++) {
        size_t distance = 2 << layer;
        for (int16_t *low = poly->c; low < poly->c + KR_DEGREE; low += 2 * distance, zeta--) {
            for (size_t i = 0; i < distance; i++) {
                int16_t sum = (int16_t)(low[i] + low[i + distance]);
                low[i + distance] = kr_kem_multiply((int16_t)(low[i + distance] - low[i]), *zeta);
                low[i] = distance == 8 || distance == 64 ? barrett_reduce(sum) : sum;
            }
        }
    }
}

static void twiddle(kr_kem_factor *factor)
{
    factor->twiddled = factor->plain;
    int16_t *c = factor->twiddled.c;
    for (size_t i = 0; i < KR_DEGREE / 4; i++) {
        c[4 * i + 1] = kr_kem_multiply(c[4 * i + 1], kr_kem_zetas[64 + i]);
        c[4 * i + 3] = kr_kem_multiply(c[4 * i + 3], (int16_t)-kr_kem_zetas[64 + i]);
    }
}

static void dot(kr_kem_poly *out, const kr_kem_poly *a, size_t stride, const kr_kem_factor *b, size_t count)
{
    for (size_t i = 0; i < KR_DEGREE; i += 2) {
        int32_t even = 0, odd = 0;
        for (size_t term = 0; term < count; term++) {
            const int16_t *x = &a[term * stride].c[i], *y = &b[term].plain.c[i];
            even += x[0] * y[0] + x[1] * b[term].twiddled.c[i + 1];
            odd += x[0] * y[1] + x[1] * y[0];
        }
        out->c[i] = montgomery_reduce(even);
        out->c[i + 1] = montgomery_reduce(odd);
    }
}

static void encode(uint8_t out[KR_KEM_POLY_LEN], const kr_kem_poly *poly)
{
    uint32_t values[KR_DEGREE];
    int sign = kr_sign_shift();
    for (size_t i = 0; i < KR_DEGREE; i++) {
        int32_t centred = barrett_reduce(poly->c[i]);
        values[i] = (uint32_t)(centred + (centred >> sign & KR_KEM_Q));
    }
    kr_pack(out, values, 12);
    kr_wipe(values, sizeof values);
}

/* A rejected candidate is overwritten by the next, which is quicker than a branch that nobody can predict. */
static size_t sample_uniform(void *poly, size_t count, kr_span bytes)
{
    int16_t *c = ((kr_kem_poly *)poly)->c;
    for (size_t i = 0; i < bytes.len && count < KR_DEGREE; i += 3) {
        uint32_t pair = kr_load_le32(bytes.data + i);
        int16_t first = (int16_t)(pair & 0xfff), second = (int16_t)(pair >> 12 & 0xfff);
        c[count] = first;
        count += first < KR_KEM_Q;
        if (count < KR_DEGREE) {
            c[count] = second;
            count += second < KR_KEM_Q;
        }
    }
    return count;
}

const kr_kem_ring kr_kem_ring_portable = {ntt, inverse_ntt, twiddle, dot, encode, sample_uniform};

const kr_kem_ring *kr_kem_ring_for(kr_cpu cpu)
{
    if (kr_cpu_has(cpu, KR_CPU_AVX2)) {
#if defined(__x86_64__)
        return &kr_kem_ring_avx2;
#endif
    }
    return &kr_kem_ring_portable;
}

#include "providers/native/ml_dsa/ring.h"

#include "providers/native/kernel.h"

const int32_t kr_dsa_zetas[KR_DEGREE] = {
    -4186625, 25847,    -2608894, -518909,  237124,   -777960,  -876248,  466468,   1826347,  2353451,  -359251,
    -2091905, 3119733,  -2884855, 3111497,  2680103,  2725464,  1024112,  -1079900, 3585928,  -549488,  -1119584,
    2619752,  -2108549, -2118186, -3859737, -1399561, -3277672, 1757237,  -19422,   4010497,  280005,   2706023,
    95776,    3077325,  3530437,  -1661693, -3592148, -2537516, 3915439,  -3861115, -3043716, 3574422,  -2867647,
    3539968,  -300467,  2348700,  -539299,  -1699267, -1643818, 3505694,  -3821735, 3507263,  -2140649, -1600420,
    3699596,  811944,   531354,   954230,   3881043,  3900724,  -2556880, 2071892,  -2797779, -3930395, -1528703,
    -3677745, -3041255, -1452451, 3475950,  2176455,  -1585221, -1257611, 1939314,  -4083598, -1000202, -3190144,
    -3157330, -3632928, 126922,   3412210,  -983419,  2147896,  2715295,  -2967645, -3693493, -411027,  -2477047,
    -671102,  -1228525, -22981,   -1308169, -381987,  1349076,  1852771,  -1430430, -3343383, 264944,   508951,
    3097992,  44288,    -1100098, 904516,   3958618,  -3724342, -8578,    1653064,  -3249728, 2389356,  -210977,
    759969,   -1316856, 189548,   -3553272, 3159746,  -1851402, -2409325, -177440,  1315589,  1341330,  1285669,
    -1584928, -812732,  -1439742, -3019102, -3881060, -3628969, 3839961,  2091667,  3407706,  2316500,  3817976,
    -3342478, 2244091,  -2446433, -3562462, 266997,   2434439,  -1235728, 3513181,  -3520352, -3759364, -1197226,
    -3193378, 900702,   1859098,  909542,   819034,   495491,   -1613174, -43260,   -522500,  -655327,  -3122442,
    2031748,  3207046,  -3556995, -525098,  -768622,  -3595838, 342297,   286988,   -2437823, 4108315,  3437287,
    -3342277, 1735879,  203044,   2842341,  2691481,  -2590150, 1265009,  4055324,  1247620,  2486353,  1595974,
    -3767016, 1250494,  2635921,  -3548272, -2994039, 1869119,  1903435,  -1050970, -1333058, 1237275,  -3318210,
    -1430225, -451100,  1312455,  3306115,  -1962642, -1279661, 1917081,  -2546312, -1374803, 1500165,  777191,
    2235880,  3406031,  -542412,  -2831860, -1671176, -1846953, -2584293, -3724270, 594136,   -3776993, -2013608,
    2432395,  2454455,  -164721,  1957272,  3369112,  185531,   -1207385, -3183426, 162844,   1616392,  3014001,
    810149,   1652634,  -3694233, -1799107, -3038916, 3523897,  3866901,  269760,   2213111,  -975884,  1717735,
    472078,   -426683,  1723600,  -1803090, 1910376,  -1667432, -1104333, -260646,  -3833893, -2939036, -2235985,
    -420899,  -2286327, 183443,   -976891,  1612842,  -3545687, -554416,  3919660,  -48306,   -1362209, 3937738,
    1400424,  -846154,  1976782,
};

/* x / R mod q, at most |x| / R + q/2 in magnitude. */
static int32_t montgomery_reduce(int64_t x)
{
    int32_t multiple = (int32_t)((uint32_t)x * KR_DSA_Q_INVERSE);
    return (int32_t)((x - (int64_t)multiple * KR_DSA_Q) >> 32);
}

static int32_t multiply(int32_t a, int32_t b)
{
    return montgomery_reduce((int64_t)a * b);
}

/* Each layer adds less than q. */
static void ntt(kr_dsa_poly *out, const kr_dsa_poly *in)
{
    if (out != in) {
        *out = *in;
    }
    const int32_t *next_zeta = &kr_dsa_zetas[1];
    for (size_t distance = 128; distance > 0; distance /= 2) {
        for (int32_t *low = out->c; low < out->c + KR_DEGREE; low += 2 * distance) {
            int32_t zeta = *next_zeta++;
            for (size_t i = 0; i < distance; i++) {
                int32_t product = multiply(low[i + distance], zeta);
                low[i + distance] = low[i] - product;
                low[i] += product;
            }
        }
    }
}

/* Sums double in each layer, and 256q still fits. */
static void inverse_ntt(kr_dsa_poly *poly)
{
    const int32_t *next_zeta = &kr_dsa_zetas[KR_DEGREE - 1];
    for (size_t distance = 1; distance < KR_DEGREE; distance *= 2) {
        for (int32_t *low = poly->c; low < poly->c + KR_DEGREE; low += 2 * distance) {
            int32_t zeta = *next_zeta--;
            for (size_t i = 0; i < distance; i++) {
                int32_t difference = low[i + distance] - low[i];
                low[i] += low[i + distance];
                low[i + distance] = multiply(difference, zeta);
            }
        }
    }
    for (size_t i = 0; i < KR_DEGREE; i++) {
        poly->c[i] = multiply(poly->c[i], KR_DSA_R2_BY_256);
    }
}

static void dot(kr_dsa_poly *out, const kr_dsa_poly *a, const kr_dsa_poly *b, size_t count)
{
    for (size_t i = 0; i < KR_DEGREE; i++) {
        int64_t sum = 0;
        for (size_t term = 0; term < count; term++) {
            sum += (int64_t)a[term].c[i] * b[term].c[i];
        }
        out->c[i] = montgomery_reduce(sum);
    }
}

static size_t sample_uniform(void *poly, size_t count, kr_span bytes)
{
    int32_t *c = ((kr_dsa_poly *)poly)->c;
    for (size_t i = 0; i < bytes.len && count < KR_DEGREE; i += 3) {
        int32_t candidate = (int32_t)(kr_load_le32(bytes.data + i) & 0x7fffff);
        if (candidate < KR_DSA_Q) {
            c[count++] = candidate;
        }
    }
    return count;
}

const kr_dsa_ring kr_dsa_ring_portable = {ntt, inverse_ntt, dot, sample_uniform};

const kr_dsa_ring *kr_dsa_ring_for(kr_cpu cpu)
{
    if (kr_cpu_has(cpu, KR_CPU_AVX2)) {
#if defined(__x86_64__)
        return &kr_dsa_ring_avx2;
#endif
    }
    return &kr_dsa_ring_portable;
}

/* Arithmetic in ML-KEM's ring, Z_q[X] / (X^256 + 1). Coefficients are signed and reduced lazily; R is 2^16. Both
 * paths keep the standard's order of coefficients and give identical results. */
#ifndef KR_NATIVE_ML_KEM_RING_H
#define KR_NATIVE_ML_KEM_RING_H

#include "providers/native/lattice/lattice.h"

enum {
    KR_KEM_Q = 3329,
    KR_KEM_Q_INVERSE = -3327, /* Modulo R. */
    KR_KEM_BARRETT = 20159,   /* 2^26 / q */
    KR_KEM_R2 = 1353,         /* R^2 mod q */
    KR_KEM_R2_BY_128 = 1441,  /* R^2 / 128 mod q */
};

enum { KR_KEM_POLY_LEN = 384 };

typedef struct {
    _Alignas(32) int16_t c[KR_DEGREE];
} kr_kem_poly;

/* A transformed polynomial that enters several products, and a copy whose odd coefficients already bear the root of
 * unity that each product needs. */
typedef struct {
    kr_kem_poly plain, twiddled;
} kr_kem_factor;

typedef struct {
    /* From below q in magnitude to at most q/2. */
    void (*ntt)(kr_kem_poly *poly);
    /* Also multiplies by R, which undoes the division in `dot`. From any values to below 2q. */
    void (*inverse_ntt)(kr_kem_poly *poly);
    /* Sets `twiddled` from `plain`. */
    void (*twiddle)(kr_kem_factor *factor);
    /* The sum of a[i * stride] * b[i] / R, for at most four terms below 2^12. The result is below q. */
    void (*dot)(kr_kem_poly *out, const kr_kem_poly *a, size_t stride, const kr_kem_factor *b, size_t count);
    /* ByteEncode with 12 bits, of any values. */
    void (*encode)(uint8_t out[KR_KEM_POLY_LEN], const kr_kem_poly *poly);
    kr_sampler *sample_uniform;
} kr_kem_ring;

extern const kr_kem_ring kr_kem_ring_portable, kr_kem_ring_avx2;
const kr_kem_ring *kr_kem_ring_for(kr_cpu cpu);

/* 17^bitrev7(i) * R mod q, centred. */
extern const int16_t kr_kem_zetas[128];

/* a * b / R mod q, below q in magnitude if either factor is. */
static inline int16_t kr_kem_multiply(int16_t a, int16_t b)
{
    int16_t multiple = (int16_t)((int16_t)(a * b) * KR_KEM_Q_INVERSE);
    return (int16_t)((a * b >> 16) - (multiple * KR_KEM_Q >> 16));
}

#endif

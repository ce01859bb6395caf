/* Arithmetic in ML-DSA's ring, Z_q[X] / (X^256 + 1). Coefficients are signed and reduced lazily; R is 2^32. Both
 * paths keep the standard's order of coefficients and give identical results. */
#ifndef KR_NATIVE_ML_DSA_RING_H
#define KR_NATIVE_ML_DSA_RING_H

#include "providers/native/lattice/lattice.h"

enum {
    KR_DSA_Q = 8380417,
    KR_DSA_Q_INVERSE = 58728449, /* Modulo R. */
    KR_DSA_R2_BY_256 = 41978,    /* R^2 / 256 mod q */
};

typedef struct {
    _Alignas(32) int32_t c[KR_DEGREE];
} kr_dsa_poly;

typedef struct {
    /* From below q in magnitude to below 9q. `out` may be `in`. */
    void (*ntt)(kr_dsa_poly *out, const kr_dsa_poly *in);
    /* Also multiplies by R, which undoes the division in `dot`. From below q to below q/2 + 2^15, so that a result
     * congruent to a small number is that number. */
    void (*inverse_ntt)(kr_dsa_poly *poly);
    /* The sum of a[i] * b[i] / R. If the sum of the products is below 256q^2, the result is below q. */
    void (*dot)(kr_dsa_poly *out, const kr_dsa_poly *a, const kr_dsa_poly *b, size_t count);
    kr_sampler *sample_uniform;
} kr_dsa_ring;

extern const kr_dsa_ring kr_dsa_ring_portable, kr_dsa_ring_avx2;
const kr_dsa_ring *kr_dsa_ring_for(kr_cpu cpu);

/* 1753^bitrev8(i) * R mod q, centred. */
extern const int32_t kr_dsa_zetas[KR_DEGREE];

#endif

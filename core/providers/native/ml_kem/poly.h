/* ML-KEM's polynomials to and from bytes (FIPS 203, section 4.2). */
#ifndef KR_NATIVE_ML_KEM_POLY_H
#define KR_NATIVE_ML_KEM_POLY_H

#include "providers/native/ml_kem/ring.h"

/* Takes any coefficients above -8q. */
void kr_kem_compress(uint8_t *out, const kr_kem_poly *poly, unsigned width);

/* False if a coefficient is not below q. */
bool kr_kem_decode(kr_kem_poly *poly, const uint8_t in[KR_KEM_POLY_LEN]);
void kr_kem_decompress(kr_kem_poly *poly, const uint8_t *in, unsigned width);

/* Draws `count` noise polynomials, numbered from 0: the first `first_count` with `first_eta`, the others with 2. */
void kr_kem_sample_noise(kr_kem_poly *const *polys, size_t count, size_t first_count, unsigned first_eta, kr_cpu cpu,
                         const uint8_t seed[32]);

#endif

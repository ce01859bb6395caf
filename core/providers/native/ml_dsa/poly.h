/* ML-DSA's parameters, and its polynomials to and from bytes (FIPS 204, sections 4 and 7). */
#ifndef KR_NATIVE_ML_DSA_POLY_H
#define KR_NATIVE_ML_DSA_POLY_H

#include "providers/native/ml_dsa/ring.h"

enum { KR_DSA_MAX_K = 8, KR_DSA_MAX_L = 7, KR_DSA_DROPPED_BITS = 13, KR_DSA_WIDE_SEED_LEN = 64 };

typedef struct {
    size_t k, l, tau, omega, commitment_len;
    int32_t eta, beta, gamma1, gamma2;
    unsigned eta_width, z_width, w1_width;
    int32_t w1_levels;   /* (q - 1) / (2 * gamma2) */
    int32_t w1_quotient; /* 2^31 / (2 * gamma2), rounded so that Decompose needs no division. */
} kr_dsa_set;

/* The coefficients are stored as `offset - c`. */
void kr_dsa_pack_signed(uint8_t *out, const kr_dsa_poly *poly, int32_t offset, unsigned width);
void kr_dsa_unpack_signed(kr_dsa_poly *poly, const uint8_t *in, int32_t offset, unsigned width);

/* Whether every coefficient is below `bound` in magnitude. The verdict is public; the coefficient that fails is not. */
bool kr_dsa_is_short(const kr_dsa_poly *poly, int32_t bound);

/* Power2Round and Decompose. `low` holds the input, which is below q in magnitude. */
void kr_dsa_split_t(kr_dsa_poly *high, kr_dsa_poly *low);
void kr_dsa_split_w(const kr_dsa_set *set, kr_dsa_poly *high, kr_dsa_poly *low);

/* Turns `low`, the low part of w plus c*t0 - c*s2, into hints, and returns their number. */
size_t kr_dsa_make_hints(const kr_dsa_set *set, kr_dsa_poly *low, const kr_dsa_poly *high);

/* ExpandS, which gives s1 and then s2; ExpandMask; and SampleInBall. */
void kr_dsa_sample_secrets(const kr_dsa_set *set, kr_cpu cpu, kr_dsa_poly *s, const uint8_t *seed);
void kr_dsa_sample_mask(const kr_dsa_set *set, kr_cpu cpu, kr_dsa_poly *y, const uint8_t *seed, size_t kappa);
void kr_dsa_sample_challenge(const kr_dsa_set *set, kr_cpu cpu, kr_dsa_poly *c, const uint8_t *commitment);

#endif

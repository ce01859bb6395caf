/* The parts of a prepared ML-DSA key, by the names of the standard. The polynomials are transformed. */
#ifndef KR_NATIVE_ML_DSA_KEY_H
#define KR_NATIVE_ML_DSA_KEY_H

#include "providers/native/ml_dsa/ml_dsa.h"
#include "providers/native/ml_dsa/poly.h"

enum { KR_DSA_SEED_LEN = 32, KR_DSA_TR_LEN = 64 };

typedef struct {
    const kr_dsa_set *set;
    const kr_dsa_ring *ring;
    kr_cpu cpu;
    /* Row i is l entries of A and then -t1[i] * 2^13, so that verifying takes one product with (z, c). */
    kr_dsa_poly *rows;
    uint8_t *tr;
    /* NULL in a public key. */
    uint8_t *signing_seed;
    kr_dsa_poly *s1, *s2, *t0;
} kr_dsa_key;

const kr_dsa_set *kr_dsa_set_of(kr_key_type type);
kr_dsa_key kr_dsa_key_of(const kr_pq_key *prepared);

static inline kr_dsa_poly *kr_dsa_row(const kr_dsa_key *key, size_t i)
{
    return key->rows + i * (key->set->l + 1);
}

#endif

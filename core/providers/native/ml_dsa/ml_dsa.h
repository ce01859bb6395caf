/* ML-DSA (FIPS 204). */
#ifndef KR_NATIVE_ML_DSA_ML_DSA_H
#define KR_NATIVE_ML_DSA_ML_DSA_H

#include "providers/native/pq_key.h"

enum { KR_ML_DSA_MU_LEN = 64, KR_ML_DSA_RANDOM_LEN = 32 };

extern const kr_pq_scheme kr_ml_dsa_scheme;
extern const kr_key_ops kr_ml_dsa_ops;

/* The message representative, which is all that signing and verifying need. */
void kr_ml_dsa_mu(const kr_pq_key *key, const kr_pq_message *message, uint8_t mu[KR_ML_DSA_MU_LEN]);

/* `signature` has the set's length. Signing fails with a probability below 2^-256. */
KR_MUST_USE kr_status kr_ml_dsa_sign(const kr_pq_key *key, const uint8_t mu[KR_ML_DSA_MU_LEN],
                                     const uint8_t random[KR_ML_DSA_RANDOM_LEN], uint8_t *signature);
KR_MUST_USE bool kr_ml_dsa_verify(const kr_pq_key *key, const uint8_t mu[KR_ML_DSA_MU_LEN], const uint8_t *signature);

#endif

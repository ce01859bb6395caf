/* ML-KEM (FIPS 203). */
#ifndef KR_NATIVE_ML_KEM_ML_KEM_H
#define KR_NATIVE_ML_KEM_ML_KEM_H

#include "providers/native/pq_key.h"

enum { KR_ML_KEM_SECRET_LEN = 32 };

extern const kr_pq_scheme kr_ml_kem_scheme;
extern const kr_key_ops kr_ml_kem_ops;

/* `message` must be fresh random bytes. */
void kr_ml_kem_encapsulate(const kr_pq_key *key, const uint8_t message[KR_ML_KEM_SECRET_LEN], uint8_t *ciphertext,
                           uint8_t secret[KR_ML_KEM_SECRET_LEN]);

/* `ciphertext` has the set's length. A wrong one gives the secret of implicit rejection. */
void kr_ml_kem_decapsulate(const kr_pq_key *key, const uint8_t *ciphertext, uint8_t secret[KR_ML_KEM_SECRET_LEN]);

#endif

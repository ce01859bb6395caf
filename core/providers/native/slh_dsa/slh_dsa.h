/* SLH-DSA (FIPS 205). */
#ifndef KR_NATIVE_SLH_DSA_SLH_DSA_H
#define KR_NATIVE_SLH_DSA_SLH_DSA_H

#include "providers/native/pq_key.h"

extern const kr_pq_scheme kr_slh_dsa_scheme;
extern const kr_key_ops kr_slh_dsa_ops;

/* `hedge` is half as long as the public key, and `signature` has the set's length. */
void kr_slh_dsa_sign(const kr_pq_key *key, const kr_pq_message *message, const uint8_t *hedge, uint8_t *signature);
KR_MUST_USE bool kr_slh_dsa_verify(const kr_pq_key *key, const kr_pq_message *message, const uint8_t *signature);

#endif

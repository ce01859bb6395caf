/* The kinds of key material. Several algorithms may share one: RSA-PSS and RSA-OAEP both take an RSA key. */
#ifndef KR_MODEL_KEY_TYPE_H
#define KR_MODEL_KEY_TYPE_H

#include "base/span.h"

typedef enum {
    KR_KEY_NONE, /* Of a hash. */
    KR_KEY_SYMMETRIC,
    KR_KEY_RSA,
    KR_KEY_P256,
    KR_KEY_P384,
    KR_KEY_P521,
    KR_KEY_SECP256K1,
    KR_KEY_ED25519,
    KR_KEY_ED448,
    KR_KEY_X25519,
    KR_KEY_X448,
    KR_KEY_ML_KEM_512,
    KR_KEY_ML_KEM_768,
    KR_KEY_ML_KEM_1024,
    KR_KEY_ML_DSA_44,
    KR_KEY_ML_DSA_65,
    KR_KEY_ML_DSA_87,
    KR_KEY_SLH_DSA_SHA2_128S,
    KR_KEY_SLH_DSA_SHA2_128F,
    KR_KEY_SLH_DSA_SHA2_192S,
    KR_KEY_SLH_DSA_SHA2_192F,
    KR_KEY_SLH_DSA_SHA2_256S,
    KR_KEY_SLH_DSA_SHA2_256F,
    KR_KEY_SLH_DSA_SHAKE_128S,
    KR_KEY_SLH_DSA_SHAKE_128F,
    KR_KEY_SLH_DSA_SHAKE_192S,
    KR_KEY_SLH_DSA_SHAKE_192F,
    KR_KEY_SLH_DSA_SHAKE_256S,
    KR_KEY_SLH_DSA_SHAKE_256F,
    KR_KEY_X_WING,
    KR_KEY_X25519_ML_KEM_768,
    KR_KEY_X448_ML_KEM_1024,
    KR_KEY_ML_KEM_512_P256,
    KR_KEY_ML_KEM_768_P256,
    KR_KEY_ML_KEM_512_RISTRETTO,
    KR_KEY_ML_KEM_768_RISTRETTO,
    KR_KEY_COVERCRYPT,
    KR_KEY_TYPE_COUNT
} kr_key_type;

typedef struct {
    const char *name;
    const char *default_algorithm; /* For a key file that does not say. */
    kr_span oid;                   /* The contents of its OBJECT IDENTIFIER (the curve's, for EC), or empty. */
    /* Lengths of the parts of kr_material; 0 if the part varies in length or does not exist. */
    size_t secret_len, public_len, seed_len;
} kr_key_type_info;

const kr_key_type_info *kr_key_type_get(kr_key_type type);

/* KR_KEY_NONE if the identifier is not in the table. */
kr_key_type kr_key_type_by_oid(kr_span oid);

/* A Weierstrass curve, as against an Edwards or Montgomery one. */
static inline bool kr_key_type_is_ec(kr_key_type type)
{
    return type >= KR_KEY_P256 && type <= KR_KEY_SECP256K1;
}

#endif

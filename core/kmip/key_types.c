/* What a key is, in KMIP's terms. */
#include "kmip/algorithms.h"

#define SLH_DSA(set) [KR_KEY_SLH_DSA_##set] = {KR_ALG_SLH_DSA_##set}

/* A length of 0 stands for that of the public key. */
static const kr_kmip_key pairs[KR_KEY_TYPE_COUNT] = {
    [KR_KEY_RSA] = {KR_ALG_RSA},
    [KR_KEY_P256] = {KR_ALG_EC, 256, KR_CURVE_P_256},
    [KR_KEY_P384] = {KR_ALG_EC, 384, KR_CURVE_P_384},
    [KR_KEY_P521] = {KR_ALG_EC, 521, KR_CURVE_P_521},
    [KR_KEY_SECP256K1] = {KR_ALG_EC, 256, KR_CURVE_SECP256K1},
    [KR_KEY_ED25519] = {KR_ALG_ED25519, 256, KR_CURVE_ED25519},
    [KR_KEY_ED448] = {KR_ALG_ED448, 456, KR_CURVE_ED448},
    [KR_KEY_X25519] = {KR_ALG_ECDH, 256, KR_CURVE_X25519},
    [KR_KEY_X448] = {KR_ALG_ECDH, 448, KR_CURVE_X448},
    [KR_KEY_ML_KEM_512] = {KR_ALG_ML_KEM_512},
    [KR_KEY_ML_KEM_768] = {KR_ALG_ML_KEM_768},
    [KR_KEY_ML_KEM_1024] = {KR_ALG_ML_KEM_1024},
    [KR_KEY_ML_DSA_44] = {KR_ALG_ML_DSA_44},
    [KR_KEY_ML_DSA_65] = {KR_ALG_ML_DSA_65},
    [KR_KEY_ML_DSA_87] = {KR_ALG_ML_DSA_87},
    SLH_DSA(SHA2_128S),
    SLH_DSA(SHA2_128F),
    SLH_DSA(SHA2_192S),
    SLH_DSA(SHA2_192F),
    SLH_DSA(SHA2_256S),
    SLH_DSA(SHA2_256F),
    SLH_DSA(SHAKE_128S),
    SLH_DSA(SHAKE_128F),
    SLH_DSA(SHAKE_192S),
    SLH_DSA(SHAKE_192F),
    SLH_DSA(SHAKE_256S),
    SLH_DSA(SHAKE_256F),
    [KR_KEY_X_WING] = {KR_ALG_X_WING},
    [KR_KEY_X25519_ML_KEM_768] = {KR_ALG_X25519_MLKEM768},
    [KR_KEY_X448_ML_KEM_1024] = {KR_ALG_X448_MLKEM1024},
    /* Cosmian labels ristretto255 as CURVE25519. */
    [KR_KEY_ML_KEM_512_P256] = {KR_ALG_CONFIGURABLE_KEM, 0, KR_CURVE_P_256, KR_ALG_ML_KEM_512},
    [KR_KEY_ML_KEM_768_P256] = {KR_ALG_CONFIGURABLE_KEM, 0, KR_CURVE_P_256, KR_ALG_ML_KEM_768},
    [KR_KEY_ML_KEM_512_RISTRETTO] = {KR_ALG_CONFIGURABLE_KEM, 0, KR_CURVE_X25519, KR_ALG_ML_KEM_512},
    [KR_KEY_ML_KEM_768_RISTRETTO] = {KR_ALG_CONFIGURABLE_KEM, 0, KR_CURVE_X25519, KR_ALG_ML_KEM_768},
    [KR_KEY_COVERCRYPT] = {KR_ALG_COVERCRYPT},
};

kr_kmip_key kr_kmip_key_of_type(kr_key_type type, size_t bits)
{
    kr_kmip_key key = pairs[type];
    if (key.length == 0) {
        key.length = (uint32_t)(type == KR_KEY_RSA ? bits : 8 * kr_key_type_get(type)->public_len);
    }
    return key;
}

kr_kmip_key kr_kmip_key_read(const kr_item *attributes)
{
    const kr_item *domain = kr_item_find(attributes, KR_TAG_CRYPTOGRAPHIC_DOMAIN_PARAMETERS);
    kr_kmip_key key = {
        .algorithm = (uint32_t)kr_find_number(attributes, KR_TAG_CRYPTOGRAPHIC_ALGORITHM, 0),
        .length = (uint32_t)kr_find_number(attributes, KR_TAG_CRYPTOGRAPHIC_LENGTH, 0),
        .curve = (uint32_t)kr_find_number(domain, KR_TAG_RECOMMENDED_CURVE, 0),
    };
    if (key.algorithm == KR_ALG_CONFIGURABLE_KEM) {
        const kr_item *parameters = kr_item_find(attributes, KR_TAG_CRYPTOGRAPHIC_PARAMETERS);
        key.kem = (uint32_t)kr_find_number(parameters, KR_TAG_CRYPTOGRAPHIC_ALGORITHM, 0);
    }
    return key;
}

uint32_t kr_kmip_curve_of(kr_key_type type)
{
    return pairs[type].kem == 0 ? pairs[type].curve : 0;
}

kr_key_type kr_kmip_curve_type(uint32_t curve)
{
    for (kr_key_type type = KR_KEY_P256; type <= KR_KEY_X448; type++) {
        if (pairs[type].curve == curve) {
            return type;
        }
    }
    return KR_KEY_NONE;
}

static bool is_symmetric(uint32_t algorithm)
{
    static const uint32_t ranges[][2] = {
        {KR_ALG_DES, KR_ALG_AES},          {KR_ALG_HMAC_SHA1, KR_ALG_HMAC_MD5},
        {KR_ALG_BLOWFISH, KR_ALG_TWOFISH}, {KR_ALG_ONE_TIME_PAD, KR_ALG_SEED},
        {KR_ALG_SM3, KR_ALG_SM4},          {KR_ALG_GOSTR34_11_2012, KR_ALG_GOST28147_89},
        {KR_ALG_FPE_FF1, KR_ALG_FPE_FF1},  {KR_ALG_XCHACHA20_POLY1305, KR_ALG_AEZ},
        {KR_ALG_HKDF, KR_ALG_ARGON2ID},
    };
    for (size_t i = 0; i < KR_COUNT(ranges); i++) {
        if (algorithm >= ranges[i][0] && algorithm <= ranges[i][1]) {
            return true;
        }
    }
    return false;
}

static kr_key_type ec_key_type(kr_kmip_key key)
{
    if (key.curve != 0) {
        kr_key_type type = kr_kmip_curve_type(key.curve);
        return type == KR_KEY_X25519 && key.algorithm == KR_ALG_ECDSA ? KR_KEY_NONE : type;
    }
    return key.length == 256   ? KR_KEY_P256
           : key.length == 384 ? KR_KEY_P384
           : key.length == 521 ? KR_KEY_P521
                               : KR_KEY_NONE;
}

kr_key_type kr_kmip_key_type(kr_kmip_key key)
{
    switch (key.algorithm) {
    case 0:
        return KR_KEY_NONE;
    case KR_ALG_EC:
    case KR_ALG_ECDSA:
    case KR_ALG_ECDH:
    case KR_ALG_ECMQV:
        return ec_key_type(key);
    case KR_ALG_X25519:
        return KR_KEY_X25519;
    case KR_ALG_X448:
        return KR_KEY_X448;
    case KR_ALG_X25519_MLKEM768_DRAFT:
        return KR_KEY_X25519_ML_KEM_768;
    default:
        break;
    }
    for (kr_key_type type = KR_KEY_RSA; type < KR_KEY_TYPE_COUNT; type++) {
        const kr_kmip_key *pair = &pairs[type];
        if (pair->algorithm == key.algorithm &&
            (pair->kem == 0 || (pair->kem == key.kem && pair->curve == key.curve))) {
            return type;
        }
    }
    return is_symmetric(key.algorithm) ? KR_KEY_SYMMETRIC : KR_KEY_NONE;
}

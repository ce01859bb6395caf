#include "model/key_type.h"

/* clang-format off */
#define OID(bytes) {(const uint8_t *)(bytes), sizeof(bytes) - 1}
#define NO_OID {NULL, 0}
#define NIST_SIGNATURE(last) OID("\x60\x86\x48\x01\x65\x03\x04\x03" last)
#define NIST_KEM(last) OID("\x60\x86\x48\x01\x65\x03\x04\x04" last)

/* For a type that bears the name of its usual algorithm. */
#define NAMED(name) name, name

static const kr_key_type_info types[KR_KEY_TYPE_COUNT] = {
    [KR_KEY_NONE] = {"none", NULL, NO_OID, 0, 0, 0},
    [KR_KEY_SYMMETRIC] = {"symmetric", NULL, NO_OID, 0, 0, 0},
    [KR_KEY_RSA] = {"RSA", "RSA-PSS", OID("\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01"), 0, 0, 0},
    [KR_KEY_P256] = {"P-256", "ECDSA-P256", OID("\x2a\x86\x48\xce\x3d\x03\x01\x07"), 32, 65, 0},
    [KR_KEY_P384] = {"P-384", "ECDSA-P384", OID("\x2b\x81\x04\x00\x22"), 48, 97, 0},
    [KR_KEY_P521] = {"P-521", "ECDSA-P521", OID("\x2b\x81\x04\x00\x23"), 66, 133, 0},
    [KR_KEY_SECP256K1] = {"secp256k1", "ECDSA-secp256k1", OID("\x2b\x81\x04\x00\x0a"), 32, 65, 0},
    [KR_KEY_ED25519] = {NAMED("Ed25519"), OID("\x2b\x65\x70"), 32, 32, 0},
    [KR_KEY_ED448] = {NAMED("Ed448"), OID("\x2b\x65\x71"), 57, 57, 0},
    [KR_KEY_X25519] = {NAMED("X25519"), OID("\x2b\x65\x6e"), 32, 32, 0},
    [KR_KEY_X448] = {NAMED("X448"), OID("\x2b\x65\x6f"), 56, 56, 0},
    [KR_KEY_ML_KEM_512] = {NAMED("ML-KEM-512"), NIST_KEM("\x01"), 1632, 800, 64},
    [KR_KEY_ML_KEM_768] = {NAMED("ML-KEM-768"), NIST_KEM("\x02"), 2400, 1184, 64},
    [KR_KEY_ML_KEM_1024] = {NAMED("ML-KEM-1024"), NIST_KEM("\x03"), 3168, 1568, 64},
    [KR_KEY_ML_DSA_44] = {NAMED("ML-DSA-44"), NIST_SIGNATURE("\x11"), 2560, 1312, 32},
    [KR_KEY_ML_DSA_65] = {NAMED("ML-DSA-65"), NIST_SIGNATURE("\x12"), 4032, 1952, 32},
    [KR_KEY_ML_DSA_87] = {NAMED("ML-DSA-87"), NIST_SIGNATURE("\x13"), 4896, 2592, 32},
    [KR_KEY_SLH_DSA_SHA2_128S] = {NAMED("SLH-DSA-SHA2-128s"), NIST_SIGNATURE("\x14"), 64, 32, 48},
    [KR_KEY_SLH_DSA_SHA2_128F] = {NAMED("SLH-DSA-SHA2-128f"), NIST_SIGNATURE("\x15"), 64, 32, 48},
    [KR_KEY_SLH_DSA_SHA2_192S] = {NAMED("SLH-DSA-SHA2-192s"), NIST_SIGNATURE("\x16"), 96, 48, 72},
    [KR_KEY_SLH_DSA_SHA2_192F] = {NAMED("SLH-DSA-SHA2-192f"), NIST_SIGNATURE("\x17"), 96, 48, 72},
    [KR_KEY_SLH_DSA_SHA2_256S] = {NAMED("SLH-DSA-SHA2-256s"), NIST_SIGNATURE("\x18"), 128, 64, 96},
    [KR_KEY_SLH_DSA_SHA2_256F] = {NAMED("SLH-DSA-SHA2-256f"), NIST_SIGNATURE("\x19"), 128, 64, 96},
    [KR_KEY_SLH_DSA_SHAKE_128S] = {NAMED("SLH-DSA-SHAKE-128s"), NIST_SIGNATURE("\x1a"), 64, 32, 48},
    [KR_KEY_SLH_DSA_SHAKE_128F] = {NAMED("SLH-DSA-SHAKE-128f"), NIST_SIGNATURE("\x1b"), 64, 32, 48},
    [KR_KEY_SLH_DSA_SHAKE_192S] = {NAMED("SLH-DSA-SHAKE-192s"), NIST_SIGNATURE("\x1c"), 96, 48, 72},
    [KR_KEY_SLH_DSA_SHAKE_192F] = {NAMED("SLH-DSA-SHAKE-192f"), NIST_SIGNATURE("\x1d"), 96, 48, 72},
    [KR_KEY_SLH_DSA_SHAKE_256S] = {NAMED("SLH-DSA-SHAKE-256s"), NIST_SIGNATURE("\x1e"), 128, 64, 96},
    [KR_KEY_SLH_DSA_SHAKE_256F] = {NAMED("SLH-DSA-SHAKE-256f"), NIST_SIGNATURE("\x1f"), 128, 64, 96},
    [KR_KEY_X_WING] = {NAMED("X-Wing"), OID("\x2b\x06\x01\x04\x01\x83\xe6\x2d\x81\xc8\x7a"), 32, 1216, 0},
    [KR_KEY_X25519_ML_KEM_768] = {NAMED("X25519MLKEM768"), NO_OID, 2432, 1216, 0},
    [KR_KEY_X448_ML_KEM_1024] = {NAMED("X448MLKEM1024"), NO_OID, 3224, 1624, 0},
    [KR_KEY_ML_KEM_512_P256] = {NAMED("ML-KEM-512+P256"), NO_OID, 0, 838, 0},
    [KR_KEY_ML_KEM_768_P256] = {NAMED("ML-KEM-768+P256"), NO_OID, 0, 1222, 0},
    [KR_KEY_ML_KEM_512_RISTRETTO] = {NAMED("ML-KEM-512+ristretto255"), NO_OID, 0, 837, 0},
    [KR_KEY_ML_KEM_768_RISTRETTO] = {NAMED("ML-KEM-768+ristretto255"), NO_OID, 0, 1221, 0},
    [KR_KEY_COVERCRYPT] = {NAMED("Covercrypt"), NO_OID, 0, 0, 0},
};
/* clang-format on */

const kr_key_type_info *kr_key_type_get(kr_key_type type)
{
    return &types[type];
}

kr_key_type kr_key_type_by_oid(kr_span oid)
{
    for (kr_key_type type = KR_KEY_RSA; type < KR_KEY_TYPE_COUNT && oid.len > 0; type++) {
        if (kr_span_equal(types[type].oid, oid)) {
            return type;
        }
    }
    return KR_KEY_NONE;
}

/* ECDSA and ECDH on the Weierstrass curves. */
#include "base/der.h"
#include "model/curve.h"
#include "providers/openssl/pair.h"

enum { LONGEST_DER_SIGNATURE = 2 * KR_CURVE_MAX_SCALAR + 12 };

static OSSL_PARAM group_param(kr_key_type type)
{
    return kr_openssl_text(OSSL_PKEY_PARAM_GROUP_NAME, kr_key_type_get(type)->name);
}

static kr_status generate(kr_key *key, const kr_options *options)
{
    (void)options;
    OSSL_PARAM params[] = {group_param(key->type), OSSL_PARAM_END};
    return kr_openssl_pair_adopt(key, kr_openssl_generate(key->type, params), "generate an EC key");
}

/* Copying a key that has only its curve is several times quicker than building the curve from its name. */
static EVP_PKEY *import_public(kr_key_type type, kr_span point)
{
    static EVP_PKEY *_Atomic blanks[KR_KEY_SECP256K1 + 1];
    EVP_PKEY *blank = atomic_load(&blanks[type]);
    if (blank == NULL) {
        OSSL_PARAM params[] = {group_param(type), OSSL_PARAM_END};
        EVP_PKEY *made = kr_openssl_import(type, false, params);
        if (atomic_compare_exchange_strong(&blanks[type], &blank, made)) {
            blank = made;
        } else {
            EVP_PKEY_free(made);
        }
    }
    EVP_PKEY *pkey = blank != NULL ? EVP_PKEY_dup(blank) : NULL;
    if (pkey != NULL && EVP_PKEY_set1_encoded_public_key(pkey, point.data, point.len) <= 0) {
        EVP_PKEY_free(pkey);
        return NULL;
    }
    return pkey;
}

static EVP_PKEY *import_private(kr_key_type type, kr_span scalar, kr_span point)
{
    uint8_t native[KR_CURVE_MAX_SCALAR]; /* OpenSSL's parameters are in the machine's byte order. */
    for (size_t i = 0; i < scalar.len; i++) {
        native[i] = scalar.data[__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? i : scalar.len - 1 - i];
    }
    OSSL_PARAM params[] = {
        group_param(type),
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_PRIV_KEY, native, scalar.len),
        kr_openssl_octets(OSSL_PKEY_PARAM_PUB_KEY, point),
        OSSL_PARAM_END,
    };
    EVP_PKEY *pkey = kr_openssl_import(type, true, params);
    kr_wipe(native, sizeof native);
    return pkey;
}

static kr_status load(kr_key *key, const kr_material *material, const kr_options *options)
{
    (void)options;
    uint8_t given[KR_CURVE_MAX_POINT], computed[KR_CURVE_MAX_POINT];
    bool has_point = kr_material_has(material, KR_PART_PUBLIC);
    if (has_point) {
        KR_TRY(kr_curve_decode(key->type, kr_material_get(material, KR_PART_PUBLIC), given));
    }
    size_t point_len = kr_key_type_get(key->type)->public_len;
    if (!key->is_private) {
        return kr_openssl_pair_adopt(key, import_public(key->type, kr_span_of(given, point_len)), "read an EC key");
    }
    kr_span scalar = kr_material_get(material, KR_PART_SECRET);
    kr_span point = {computed, point_len};
    KR_TRY(kr_curve_multiply(key->type, scalar, NULL, computed));
    if (has_point && memcmp(given, computed, point.len) != 0) {
        return kr_fail_halves();
    }
    return kr_openssl_pair_adopt(key, import_private(key->type, scalar, point), "read an EC key");
}

static kr_status export(const kr_key *key, bool with_private, kr_material *out)
{
    const kr_key_type_info *info = kr_key_type_get(key->type);
    out->type = key->type;
    if (with_private) {
        KR_TRY(kr_openssl_export_number(key, OSSL_PKEY_PARAM_PRIV_KEY, info->secret_len, out, KR_PART_SECRET));
    }
    return kr_openssl_export_bytes(key, OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY, info->public_len, out, KR_PART_PUBLIC);
}

static bool setup_signing(EVP_PKEY_CTX *context, const kr_key *key)
{
    return EVP_PKEY_sign_init(context) > 0 &&
           EVP_PKEY_CTX_set_signature_md(context, kr_openssl_fetch(key->params.hash)) > 0;
}

static bool setup_verifying(EVP_PKEY_CTX *context, const kr_key *key)
{
    return EVP_PKEY_verify_init(context) > 0 &&
           EVP_PKEY_CTX_set_signature_md(context, kr_openssl_fetch(key->params.hash)) > 0;
}

static kr_status sign(const kr_key *key, const kr_message *message, kr_output *out)
{
    uint8_t room[LONGEST_DER_SIGNATURE];
    kr_output der = {room, sizeof room};
    KR_TRY(kr_openssl_sign_hashed(key, setup_signing, message, &der));
    if (key->params.encoding == KR_ENCODING_RAW) {
        out->len = 2 * kr_key_type_get(key->type)->secret_len;
        return kr_openssl_check(kr_ecdsa_der_to_raw(kr_span_of(room, der.len), out->len / 2, out->data), "sign");
    }
    memcpy(out->data, room, der.len);
    out->len = der.len;
    return KR_OK;
}

static kr_status verify(const kr_key *key, const kr_message *message, kr_span signature)
{
    uint8_t room[LONGEST_DER_SIGNATURE];
    if (key->params.encoding == KR_ENCODING_RAW) {
        signature = kr_span_of(room, kr_ecdsa_raw_to_der(signature, room, sizeof room));
    }
    return kr_openssl_verify_hashed(key, setup_verifying, message, signature);
}

static kr_status agree(const kr_key *key, const kr_material *peer, kr_output *secret)
{
    uint8_t point[KR_CURVE_MAX_POINT];
    KR_TRY(kr_curve_decode(key->type, kr_material_get(peer, KR_PART_PUBLIC), point));
    kr_status status =
        kr_openssl_agree(key, kr_span_of(point, kr_key_type_get(key->type)->public_len), import_public, secret);
    kr_curve_wipe_freed_scalar(key->type);
    return status;
}

const kr_key_ops kr_openssl_ec_ops = {
    .generate = generate,
    .load = load,
    .share = kr_openssl_pair_share,
    .release = kr_openssl_pair_release,
    .export = export,
    .sign = sign,
    .verify = verify,
    .agree = agree,
};

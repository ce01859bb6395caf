#include "providers/openssl/openssl.h"

#include <openssl/provider.h>

#include "providers/openssl/internal.h"

static const kr_key_ops *const key_ops[KR_SCHEME_COUNT] = {
    [KR_SCHEME_AES_GCM] = &kr_openssl_aead_ops,
    [KR_SCHEME_AES_GCM_SIV] = &kr_openssl_aead_ops,
    [KR_SCHEME_CHACHA20_POLY1305] = &kr_openssl_aead_ops,
    [KR_SCHEME_AES_CBC] = &kr_openssl_cipher_ops,
    [KR_SCHEME_AES_CTR] = &kr_openssl_cipher_ops,
    [KR_SCHEME_AES_ECB] = &kr_openssl_cipher_ops,
    [KR_SCHEME_AES_XTS] = &kr_openssl_cipher_ops,
    [KR_SCHEME_CHACHA20] = &kr_openssl_cipher_ops,
    [KR_SCHEME_3DES_CBC] = &kr_openssl_cipher_ops,
    [KR_SCHEME_3DES_ECB] = &kr_openssl_cipher_ops,
    [KR_SCHEME_AES_KW] = &kr_openssl_wrap_ops,
    [KR_SCHEME_AES_KWP] = &kr_openssl_wrap_ops,
    [KR_SCHEME_HMAC] = &kr_openssl_mac_ops,
    [KR_SCHEME_AES_CMAC] = &kr_openssl_mac_ops,
    [KR_SCHEME_HKDF] = &kr_openssl_kdf_ops,
    [KR_SCHEME_PBKDF2] = &kr_openssl_kdf_ops,
    [KR_SCHEME_CONCAT_KDF] = &kr_openssl_kdf_ops,
    [KR_SCHEME_RSA_PSS] = &kr_openssl_rsa_ops,
    [KR_SCHEME_RSA_PKCS1] = &kr_openssl_rsa_ops,
    [KR_SCHEME_RSA_OAEP] = &kr_openssl_rsa_ops,
    [KR_SCHEME_RSA_PKCS1_ENCRYPT] = &kr_openssl_rsa_ops,
    [KR_SCHEME_ECDSA] = &kr_openssl_ec_ops,
    [KR_SCHEME_ECDH] = &kr_openssl_ec_ops,
    [KR_SCHEME_EDDSA] = &kr_openssl_raw_ops,
    [KR_SCHEME_XDH] = &kr_openssl_raw_ops,
    [KR_SCHEME_ML_KEM] = &kr_openssl_raw_ops,
    [KR_SCHEME_ML_DSA] = &kr_openssl_raw_ops,
    [KR_SCHEME_SLH_DSA] = &kr_openssl_raw_ops,
};

void kr_openssl_set_error(const char *doing)
{
    unsigned long code = ERR_peek_error();
    const char *reason = ERR_reason_error_string(code);
    kr_set_error("OpenSSL failed to %s: %s (%08lX)", doing, reason != NULL ? reason : "no reason given", code);
    ERR_clear_error();
}

static kr_status open_openssl(kr_provider *provider, const char *uri, const kr_options *options)
{
    (void)provider, (void)uri;
    bool require_fips = false;
    KR_TRY(kr_options_bool(options, "require_fips", &require_fips));
    /* A loaded FIPS provider is not enough: without the property, the default provider may still be chosen. */
    if (require_fips && !(OSSL_PROVIDER_available(NULL, "fips") && EVP_default_properties_is_fips_enabled(NULL))) {
        return kr_openssl_refuse(kr_fail(KR_ERR_POLICY,
                                         "require_fips is set, but OpenSSL's FIPS provider is not active: activate it "
                                         "in openssl.cnf, with default_properties = fips=yes"));
    }
    return KR_OK;
}

static const kr_key_ops *find_key_ops(const kr_provider *provider, const kr_algorithm *algorithm)
{
    (void)provider;
    const kr_key_ops *ops = key_ops[algorithm->scheme];
    return ops != NULL && kr_openssl_fetch(algorithm) != NULL ? ops : NULL;
}

static const kr_digest_ops *find_digest_ops(const kr_provider *provider, const kr_algorithm *algorithm)
{
    (void)provider;
    bool ours = algorithm->kind == KR_KIND_HASH && algorithm->scheme != KR_SCHEME_BLAKE3;
    return ours && kr_openssl_fetch(algorithm) != NULL ? &kr_openssl_digest_ops : NULL;
}

const kr_backend kr_openssl_backend = {
    .name = "openssl",
    .open = open_openssl,
    .find_key_ops = find_key_ops,
    .find_digest_ops = find_digest_ops,
};

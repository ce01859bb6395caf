/* HKDF, PBKDF2 and the one-step KDF of SP 800-56C. */
#include <limits.h>
#include <openssl/kdf.h>

#include "providers/openssl/internal.h"

enum {
    DEFAULT_ITERATIONS = 600000,
    LONGEST_HKDF_INFO = 32 << 10, /* OpenSSL 3.0 takes no more. */
    MOST_HKDF_BLOCKS = 255,       /* RFC 5869 section 2.3 */
};

static void release(kr_key *key)
{
    kr_openssl_secret_release(key, NULL);
}

static kr_status run(const kr_key *key, const OSSL_PARAM *params, kr_output *out)
{
    EVP_KDF_CTX *context = EVP_KDF_CTX_new(kr_openssl_fetch(key->algorithm));
    bool ok = context != NULL && EVP_KDF_derive(context, out->data, out->capacity, params) > 0;
    EVP_KDF_CTX_free(context);
    out->len = out->capacity;
    return kr_openssl_check(ok, "derive a key");
}

static kr_status derive_from_password(const kr_key *key, kr_span password, const kr_options *options, kr_output *out)
{
    size_t iterations = DEFAULT_ITERATIONS;
    KR_TRY(kr_options_size(options, "iterations", 1, INT_MAX, &iterations));
    if (!kr_options_has(options, "salt")) {
        return kr_fail(KR_ERR_ARGUMENT, "PBKDF2 needs the option \"salt\"");
    }
    OSSL_PARAM params[] = {
        kr_openssl_text(OSSL_KDF_PARAM_DIGEST, key->params.hash->name),
        kr_openssl_octets(OSSL_KDF_PARAM_PASSWORD, password),
        kr_openssl_octets(OSSL_KDF_PARAM_SALT, kr_options_bytes(options, "salt")),
        OSSL_PARAM_size_t(OSSL_KDF_PARAM_ITER, &iterations),
        OSSL_PARAM_END,
    };
    return run(key, params, out);
}

static kr_status derive_from_secret(const kr_key *key, kr_span secret, const kr_options *options, kr_output *out)
{
    bool hkdf = key->algorithm->scheme == KR_SCHEME_HKDF;
    size_t most = MOST_HKDF_BLOCKS * key->params.hash->output_len;
    if (hkdf && out->capacity > most) {
        return kr_fail(KR_ERR_ARGUMENT, "HKDF with %s gives at most %zu bytes", key->params.hash->name, most);
    }
    kr_span salt = kr_options_bytes(options, "salt"), info = kr_options_bytes(options, "info");
    if (hkdf && info.len > LONGEST_HKDF_INFO) {
        return kr_fail(KR_ERR_LIMIT, "HKDF's \"info\" is at most %d bytes, not %zu", LONGEST_HKDF_INFO, info.len);
    }
    OSSL_PARAM params[5] = {
        kr_openssl_text(OSSL_KDF_PARAM_DIGEST, key->params.hash->name),
        kr_openssl_octets(OSSL_KDF_PARAM_KEY, secret),
    };
    size_t count = 2;
    if (info.len > 0) {
        params[count++] = kr_openssl_octets(OSSL_KDF_PARAM_INFO, info);
    }
    if (salt.len > 0) {
        params[count] = kr_openssl_octets(OSSL_KDF_PARAM_SALT, salt);
    }
    return run(key, params, out);
}

static kr_status derive(const kr_key *key, const kr_options *options, kr_output *out)
{
    const kr_openssl_secret *state = key->state;
    kr_span secret = kr_buf_span(state->secret);
    return key->algorithm->scheme == KR_SCHEME_PBKDF2 ? derive_from_password(key, secret, options, out)
                                                      : derive_from_secret(key, secret, options, out);
}

const kr_key_ops kr_openssl_kdf_ops = {
    .load = kr_openssl_secret_load,
    .release = release,
    .export = kr_openssl_secret_export,
    .derive = derive,
};

#include "providers/sodium/sodium.h"

#include "base/libsodium.h"
#include "providers/sodium/internal.h"

static kr_status open_sodium(kr_provider *provider, const char *uri, const kr_options *options)
{
    (void)provider, (void)uri, (void)options;
    return kr_libsodium_start();
}

static bool is_sha256_or_512(const char *name)
{
    return strcmp(name, "SHA-256") == 0 || strcmp(name, "SHA-512") == 0;
}

static const kr_key_ops *find_key_ops(const kr_provider *provider, const kr_algorithm *algorithm)
{
    (void)provider;
    switch (algorithm->scheme) {
    case KR_SCHEME_CHACHA20_POLY1305:
    case KR_SCHEME_XCHACHA20_POLY1305:
        return &kr_sodium_chacha_ops;
    case KR_SCHEME_AES_GCM:
        return algorithm->key_len == crypto_aead_aes256gcm_KEYBYTES && crypto_aead_aes256gcm_is_available()
                   ? &kr_sodium_gcm_ops
                   : NULL;
    case KR_SCHEME_HMAC:
        return is_sha256_or_512(algorithm->hash) ? &kr_sodium_hmac_ops : NULL;
    case KR_SCHEME_ARGON2ID:
        return &kr_sodium_argon2_ops;
    case KR_SCHEME_EDDSA:
    case KR_SCHEME_XDH:
    case KR_SCHEME_SEALED_BOX:
        return algorithm->key_type == KR_KEY_ED25519 || algorithm->key_type == KR_KEY_X25519 ? &kr_sodium_curve_ops
                                                                                             : NULL;
    default:
        return NULL;
    }
}

static const kr_digest_ops *find_digest_ops(const kr_provider *provider, const kr_algorithm *algorithm)
{
    (void)provider;
    return is_sha256_or_512(algorithm->name) ? &kr_sodium_sha2_ops : NULL;
}

const kr_backend kr_sodium_backend = {
    .name = "sodium",
    .open = open_sodium,
    .find_key_ops = find_key_ops,
    .find_digest_ops = find_digest_ops,
};

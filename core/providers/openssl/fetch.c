/* Finding OpenSSL's implementation of a row. A fetch costs as much as a short message does, so each is kept. */
#include <openssl/kdf.h>
#include <stdio.h>

#include "providers/openssl/internal.h"

const char *kr_openssl_type_name(kr_key_type type)
{
    return kr_key_type_is_ec(type) ? "EC" : kr_key_type_get(type)->name;
}

static EVP_CIPHER *fetch_wrap(const kr_algorithm *algorithm, const char *suffix)
{
    char name[48];
    (void)snprintf(name, sizeof name, "AES-%zu-WRAP%s", 8 * algorithm->key_len, suffix);
    return EVP_CIPHER_fetch(NULL, name, NULL);
}

static void *fetch(const kr_algorithm *algorithm)
{
    switch (algorithm->scheme) {
    case KR_SCHEME_3DES_CBC:
        return EVP_CIPHER_fetch(NULL, "DES-EDE3-CBC", NULL);
    case KR_SCHEME_3DES_ECB:
        return EVP_CIPHER_fetch(NULL, "DES-EDE3-ECB", NULL);
    case KR_SCHEME_AES_KW:
        return fetch_wrap(algorithm, "");
    case KR_SCHEME_AES_KWP:
        return fetch_wrap(algorithm, "-PAD");
    case KR_SCHEME_HMAC:
        return EVP_MAC_fetch(NULL, "HMAC", NULL);
    case KR_SCHEME_AES_CMAC:
        return EVP_MAC_fetch(NULL, "CMAC", NULL);
    case KR_SCHEME_HKDF:
    case KR_SCHEME_PBKDF2:
        return EVP_KDF_fetch(NULL, algorithm->name, NULL);
    case KR_SCHEME_CONCAT_KDF:
        return EVP_KDF_fetch(NULL, "SSKDF", NULL);
    default:
        break;
    }
    switch (algorithm->key_type) {
    case KR_KEY_NONE:
        return EVP_MD_fetch(NULL, algorithm->name, NULL);
    case KR_KEY_SYMMETRIC:
        return EVP_CIPHER_fetch(NULL, algorithm->name, NULL);
    default:
        return EVP_KEYMGMT_fetch(NULL, kr_openssl_type_name(algorithm->key_type), NULL);
    }
}

void *kr_openssl_fetch(const kr_algorithm *algorithm)
{
    static void *_Atomic fetched[KR_ALGORITHM_MAX];
    void *_Atomic *kept = &fetched[algorithm - kr_algorithm_at(0)];
    void *object = atomic_load_explicit(kept, memory_order_acquire);
    if (object == NULL) {
        /* Threads that race here get the same object from OpenSSL's cache, and its count is never lowered anyway. */
        ERR_set_mark();
        object = fetch(algorithm);
        ERR_pop_to_mark();
        atomic_store_explicit(kept, object, memory_order_release);
    }
    return object;
}

/* SHA-256 and SHA-512. */
#include "providers/sodium/internal.h"

typedef struct {
    bool is_sha256;
    union {
        crypto_hash_sha256_state sha256;
        crypto_hash_sha512_state sha512;
    };
} running_hash;

static kr_status copy(const void *state, void **out)
{
    *out = kr_alloc_uninitialized(sizeof(running_hash));
    if (*out == NULL) {
        return kr_fail_memory();
    }
    memcpy(*out, state, sizeof(running_hash));
    return KR_OK;
}

static kr_status start(const kr_digest_params *params, void **state)
{
    running_hash hash = {.is_sha256 = params->length == crypto_hash_sha256_BYTES};
    if (hash.is_sha256) {
        crypto_hash_sha256_init(&hash.sha256);
    } else {
        crypto_hash_sha512_init(&hash.sha512);
    }
    return copy(&hash, state);
}

static kr_status update(void *state, kr_span data)
{
    running_hash *hash = state;
    if (hash->is_sha256) {
        crypto_hash_sha256_update(&hash->sha256, data.data, data.len);
    } else {
        crypto_hash_sha512_update(&hash->sha512, data.data, data.len);
    }
    return KR_OK;
}

static kr_status finish(const void *state, uint8_t *out, size_t len)
{
    (void)len;
    running_hash hash = *(const running_hash *)state; /* libsodium wipes the copy as it finishes. */
    if (hash.is_sha256) {
        crypto_hash_sha256_final(&hash.sha256, out);
    } else {
        crypto_hash_sha512_final(&hash.sha512, out);
    }
    return KR_OK;
}

static void release(void *state)
{
    kr_free_wiped(state, sizeof(running_hash));
}

const kr_digest_ops kr_sodium_sha2_ops = {
    .start = start,
    .update = update,
    .finish = finish,
    .copy = copy,
    .release = release,
};

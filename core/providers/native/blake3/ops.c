#include "base/memory.h"
#include "providers/native/blake3/blake3.h"
#include "providers/native/symmetric.h"

static kr_status init(kr_blake3 *hasher, const kr_digest_params *params)
{
    if (params->key.data != NULL && params->context.data != NULL) {
        return kr_fail(KR_ERR_ARGUMENT, "BLAKE3 takes a key or a context, not both");
    }
    if (params->context.data != NULL) {
        kr_blake3_init_derive_key(hasher, params->cpu, params->context);
    } else if (params->key.data == NULL) {
        kr_blake3_init(hasher, params->cpu);
    } else if (params->key.len == KR_BLAKE3_KEY) {
        kr_blake3_init_keyed(hasher, params->cpu, params->key.data);
    } else {
        return kr_fail(KR_ERR_ARGUMENT, "a BLAKE3 key is %d bytes long, not %zu", KR_BLAKE3_KEY, params->key.len);
    }
    return KR_OK;
}

static void release(void *state)
{
    kr_free_wiped(state, sizeof(kr_blake3));
}

static kr_status copy(const void *state, void **out)
{
    *out = kr_alloc_uninitialized(sizeof(kr_blake3));
    if (*out == NULL) {
        return kr_fail_memory();
    }
    memcpy(*out, state, sizeof(kr_blake3));
    return KR_OK;
}

static kr_status start(const kr_digest_params *params, void **state)
{
    kr_blake3 hasher;
    KR_TRY(init(&hasher, params));
    kr_status status = copy(&hasher, state);
    kr_wipe(&hasher, sizeof hasher);
    return status;
}

static kr_status update(void *state, kr_span data)
{
    kr_blake3_update(state, data);
    return KR_OK;
}

static kr_status finish(const void *state, uint8_t *out, size_t len)
{
    kr_blake3_final(state, out, len);
    return KR_OK;
}

static kr_status once(const kr_digest_params *params, kr_span data, uint8_t *out)
{
    kr_blake3 hasher;
    KR_TRY(init(&hasher, params));
    kr_blake3_update(&hasher, data);
    kr_blake3_final(&hasher, out, params->length);
    kr_wipe(&hasher, sizeof hasher);
    return KR_OK;
}

const kr_digest_ops kr_native_blake3_ops = {start, update, finish, copy, release, once};

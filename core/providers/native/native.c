#include "providers/native/native.h"

/* Each scheme picks its vector or portable path itself, by the CPU features of the key's provider. */
static const struct {
    const kr_key_ops *key_ops;
    const kr_digest_ops *digest_ops;
    kr_cpu needs; /* Features without which the scheme is not offered. */
} schemes[KR_SCHEME_COUNT] = {
    [KR_SCHEME_BLAKE3] = {.digest_ops = NULL},
};

static const kr_key_ops *find_key_ops(const kr_provider *provider, const kr_algorithm *algorithm)
{
    return kr_cpu_has(provider->cpu, schemes[algorithm->scheme].needs) ? schemes[algorithm->scheme].key_ops : NULL;
}

static const kr_digest_ops *find_digest_ops(const kr_provider *provider, const kr_algorithm *algorithm)
{
    return kr_cpu_has(provider->cpu, schemes[algorithm->scheme].needs) ? schemes[algorithm->scheme].digest_ops : NULL;
}

const kr_backend kr_native_backend = {
    .name = "native",
    .find_key_ops = find_key_ops,
    .find_digest_ops = find_digest_ops,
};

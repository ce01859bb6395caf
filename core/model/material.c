#include "model/material.h"

enum { SMALLEST_MODULUS = 512, LARGEST_MODULUS = 16384 };

static bool is_public_part(kr_part part)
{
    return part == KR_PART_PUBLIC || part == KR_PART_N || part == KR_PART_E;
}

kr_status kr_material_set(kr_material *material, kr_part part, kr_span bytes)
{
    while (part >= KR_PART_N && kr_read_prefix(&bytes, KR_LITERAL("\0"))) {
    }
    kr_buf *copy = NULL;
    KR_TRY(kr_buf_from(bytes, &copy));
    kr_buf_free(material->parts[part]);
    material->parts[part] = copy;
    return KR_OK;
}

bool kr_material_is_private(const kr_material *material)
{
    for (kr_part part = 0; part < KR_PART_COUNT; part++) {
        if (!is_public_part(part) && kr_material_has(material, part)) {
            return true;
        }
    }
    return false;
}

size_t kr_material_modulus_bits(const kr_material *material)
{
    kr_span modulus = kr_material_get(material, KR_PART_N);
    return modulus.len > 0 ? 8 * modulus.len + 24 - (size_t)__builtin_clz(modulus.data[0] | 1U) : 0;
}

static kr_status check_rsa(const kr_material *material)
{
    size_t bits = kr_material_modulus_bits(material);
    if (bits == 0 || kr_material_get(material, KR_PART_E).len == 0) {
        return kr_fail(KR_ERR_FORMAT, "the RSA key lacks its modulus or its public exponent");
    }
    if (bits < SMALLEST_MODULUS || bits > LARGEST_MODULUS) {
        return kr_fail(KR_ERR_UNSUPPORTED, "the RSA key has %zu bits; keyrail takes %d to %d", bits, SMALLEST_MODULUS,
                       LARGEST_MODULUS);
    }
    for (kr_part part = KR_PART_E; part < KR_PART_COUNT; part++) {
        if (kr_material_get(material, part).len > kr_material_get(material, KR_PART_N).len) {
            return kr_fail(KR_ERR_FORMAT, "a number in the RSA key is longer than its modulus");
        }
    }
    return KR_OK;
}

static kr_status check_length(const kr_material *material, kr_part part, size_t expected, const char *what)
{
    size_t len = kr_material_get(material, part).len;
    if (kr_material_has(material, part) && expected > 0 && len != expected) {
        return kr_fail(KR_ERR_ARGUMENT, "the %s %s must be %zu bytes, not %zu", kr_key_type_get(material->type)->name,
                       what, expected, len);
    }
    return KR_OK;
}

kr_status kr_material_check(const kr_material *material)
{
    const kr_key_type_info *info = kr_key_type_get(material->type);
    if (material->type == KR_KEY_RSA) {
        return check_rsa(material);
    }
    if (kr_material_has(material, KR_PART_SEED) && info->seed_len == 0) {
        return kr_fail(KR_ERR_ARGUMENT, "%s keys have no seed form; use the format raw", info->name);
    }
    if (!kr_material_is_private(material) &&
        (material->type == KR_KEY_SYMMETRIC || !kr_material_has(material, KR_PART_PUBLIC))) {
        return kr_fail(KR_ERR_ARGUMENT, "the %s key has no secret part and no usable public one", info->name);
    }
    bool compressed =
        kr_key_type_is_ec(material->type) && kr_material_get(material, KR_PART_PUBLIC).len == 1 + info->secret_len;
    KR_TRY(check_length(material, KR_PART_PUBLIC, compressed ? 0 : info->public_len, "public key"));
    KR_TRY(check_length(material, KR_PART_SECRET, info->secret_len, "private key"));
    return check_length(material, KR_PART_SEED, info->seed_len, "seed");
}

kr_status kr_material_copy(const kr_material *material, bool with_private, kr_material *out)
{
    *out = (kr_material){.type = material->type};
    for (kr_part part = 0; part < KR_PART_COUNT; part++) {
        if (kr_material_has(material, part) && (with_private || is_public_part(part)) &&
            kr_material_set(out, part, kr_material_get(material, part)) != KR_OK) {
            kr_material_release(out);
            return KR_ERR_MEMORY;
        }
    }
    return KR_OK;
}

void kr_material_release(kr_material *material)
{
    for (kr_part part = 0; part < KR_PART_COUNT; part++) {
        kr_buf_free(material->parts[part]);
    }
    *material = (kr_material){0};
}

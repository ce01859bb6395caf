#include "formats/identifier.h"

#include "base/der.h"

#define PKCS1(last) "\x2a\x86\x48\x86\xf7\x0d\x01\x01" last
#define NIST_HASH(last) "\x60\x86\x48\x01\x65\x03\x04\x02" last

static const kr_span ec_public_key = KR_OID("\x2a\x86\x48\xce\x3d\x02\x01");
static const kr_span rsa_pss = KR_OID(PKCS1("\x0a"));
static const kr_span mgf1 = KR_OID(PKCS1("\x08"));

typedef struct {
    const char *name;
    kr_span oid;
} named_oid;

static const named_oid hashes[] = {
    {"SHA-1", KR_OID("\x2b\x0e\x03\x02\x1a")},  {"SHA-256", KR_OID(NIST_HASH("\x01"))},
    {"SHA-384", KR_OID(NIST_HASH("\x02"))},     {"SHA-512", KR_OID(NIST_HASH("\x03"))},
    {"SHA-224", KR_OID(NIST_HASH("\x04"))},     {"SHA-512/224", KR_OID(NIST_HASH("\x05"))},
    {"SHA-512/256", KR_OID(NIST_HASH("\x06"))}, {"SHA3-224", KR_OID(NIST_HASH("\x07"))},
    {"SHA3-256", KR_OID(NIST_HASH("\x08"))},    {"SHA3-384", KR_OID(NIST_HASH("\x09"))},
    {"SHA3-512", KR_OID(NIST_HASH("\x0a"))},
};

/* Keys that people do have, so that a refusal can name them. */
static const named_oid foreign_keys[] = {
    {"DSA", KR_OID("\x2a\x86\x48\xce\x38\x04\x01")},
    {"Diffie-Hellman", KR_OID("\x2a\x86\x48\x86\xf7\x0d\x01\x03\x01")},
    {"Diffie-Hellman", KR_OID("\x2a\x86\x48\xce\x3e\x02\x01")},
};

static const char *name_of(const named_oid *table, size_t count, kr_span oid)
{
    for (size_t i = 0; i < count; i++) {
        if (kr_span_equal(table[i].oid, oid)) {
            return table[i].name;
        }
    }
    return NULL;
}

const kr_algorithm *kr_hash_by_oid(kr_span oid)
{
    return kr_algorithm_find(name_of(hashes, KR_COUNT(hashes), oid));
}

kr_span kr_hash_oid(const kr_algorithm *hash)
{
    for (size_t i = 0; i < KR_COUNT(hashes); i++) {
        if (strcmp(hashes[i].name, hash->name) == 0) {
            return hashes[i].oid;
        }
    }
    return (kr_span){0};
}

static kr_status read_hash(kr_span identifier, const kr_algorithm **out)
{
    kr_span oid, parameters;
    if (!kr_der_read_algorithm(&identifier, &oid, &parameters)) {
        return kr_fail_malformed("hash identifier of the RSA-PSS key");
    }
    *out = kr_hash_by_oid(oid);
    if (*out == NULL) {
        return kr_fail(KR_ERR_UNSUPPORTED, "unsupported hash %s in the RSA-PSS key", kr_der_oid_text(oid).text);
    }
    return KR_OK;
}

/* RFC 4055 section 3.1, with its defaults. */
static kr_status read_pss_parameters(kr_span der, kr_params *params)
{
    kr_span fields, field, oid, hash;
    uint64_t salt_length = 20;
    params->hash = params->mgf_hash = kr_algorithm_find("SHA-1");
    if (!kr_der_unwrap(der, KR_DER_SEQUENCE, &fields)) {
        return kr_fail_malformed("parameter list of the RSA-PSS key");
    }
    if (kr_der_read(&fields, KR_DER_EXPLICIT + 0, &field)) {
        KR_TRY(read_hash(field, &params->hash));
    }
    if (kr_der_read(&fields, KR_DER_EXPLICIT + 1, &field)) {
        if (!kr_der_read_algorithm(&field, &oid, &hash) || !kr_span_equal(oid, mgf1)) {
            return kr_fail(KR_ERR_UNSUPPORTED, "the RSA-PSS key has a mask function other than MGF1");
        }
        KR_TRY(read_hash(hash, &params->mgf_hash));
    }
    if (kr_der_read(&fields, KR_DER_EXPLICIT + 2, &field) &&
        (!kr_der_read_u64(&field, &salt_length) || salt_length > UINT16_MAX)) {
        return kr_fail_malformed("salt length of the RSA-PSS key");
    }
    params->salt_length = (size_t)salt_length;
    (void)kr_read_prefix(&fields, KR_LITERAL("\xa3\x03\x02\x01\x01")); /* The only trailer that there is. */
    return fields.len == 0 ? KR_OK : kr_fail_malformed("parameter list of the RSA-PSS key");
}

kr_status kr_identifier_read(kr_span *reader, kr_key_file *out)
{
    kr_span oid, parameters;
    if (!kr_der_read_algorithm(reader, &oid, &parameters)) {
        return kr_fail_malformed("key's algorithm identifier");
    }
    if (kr_span_equal(oid, ec_public_key)) {
        return kr_curve_read(parameters, &out->material.type);
    }
    bool bare = parameters.len == 0 || kr_span_equal(parameters, KR_LITERAL("\x05\x00"));
    if (kr_span_equal(oid, rsa_pss)) {
        out->material.type = KR_KEY_RSA;
        out->algorithm = kr_algorithm_find("RSA-PSS");
        return bare ? KR_OK : read_pss_parameters(parameters, &out->params);
    }
    out->material.type = kr_key_type_by_oid(oid);
    if (out->material.type == KR_KEY_NONE || kr_key_type_is_ec(out->material.type)) {
        const char *name = name_of(foreign_keys, KR_COUNT(foreign_keys), oid);
        return kr_fail(KR_ERR_UNSUPPORTED, "unsupported key algorithm %s",
                       name != NULL ? name : kr_der_oid_text(oid).text);
    }
    return bare ? KR_OK : kr_fail(KR_ERR_FORMAT, "the key's algorithm identifier must have no parameters");
}

kr_status kr_identifier_write(kr_key_type type, kr_builder *der)
{
    const kr_key_type_info *info = kr_key_type_get(type);
    if (info->oid.len == 0) {
        return kr_fail(KR_ERR_UNSUPPORTED, "%s keys have no PKCS#8 or SPKI form; use the format raw", info->name);
    }
    size_t opened = kr_der_open(der, KR_DER_SEQUENCE);
    if (kr_key_type_is_ec(type)) {
        kr_der_add(der, KR_DER_OID, ec_public_key);
    }
    kr_der_add(der, KR_DER_OID, info->oid);
    if (type == KR_KEY_RSA) {
        kr_der_add(der, KR_DER_NULL, (kr_span){0});
    }
    kr_der_close(der, opened);
    return KR_OK;
}

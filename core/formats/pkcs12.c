#include "formats/pkcs12.h"

#include <openssl/pkcs12.h>

#include "base/der.h"
#include "base/memory.h"
#include "formats/ber.h"
#include "formats/choice.h"
#include "formats/identifier.h"
#include "formats/pbe.h"

#define PKCS(rest) KR_OID("\x2a\x86\x48\x86\xf7\x0d\x01" rest)
#define fail_pkcs12() kr_fail_malformed("PKCS#12 file")

static const kr_span plain_data = PKCS("\x07\x01"), encrypted_data = PKCS("\x07\x06"), pbmac1 = PKCS("\x05\x0e");
static const kr_span key_bag = PKCS("\x0c\x0a\x01\x01"), shrouded_key_bag = PKCS("\x0c\x0a\x01\x02");
static const kr_span certificate_bag = PKCS("\x0c\x0a\x01\x03"), x509_certificate = PKCS("\x09\x16\x01");

typedef struct {
    kr_arena arena;
    kr_password password;
    size_t key_count;
    kr_span key;
    bool key_is_shrouded;
    kr_chain chain;
} pkcs12;

bool kr_looks_like_pkcs12(kr_span data)
{
    uint8_t first = 0;
    return kr_read_prefix(&data, KR_LITERAL("\x30")) && kr_read_u8(&data, &first) &&
           kr_read_skip(&data, first > 0x80 ? first - 0x80 : 0) &&
           kr_read_prefix(&data, KR_LITERAL("\x02\x01\x03\x30"));
}

/* A ContentInfo, a SafeBag and a CertBag are all an identifier and a value in [0]. */
static bool read_typed(kr_span *reader, kr_span *type, kr_span *value)
{
    kr_span rest;
    return kr_der_read_algorithm(reader, type, &rest) && kr_der_read(&rest, KR_DER_EXPLICIT + 0, value);
}

static kr_status read_sequence(pkcs12 *file, kr_span ber, kr_span *fields)
{
    kr_span der;
    KR_TRY(kr_ber_to_der(&file->arena, ber, &der));
    return kr_der_unwrap(der, KR_DER_SEQUENCE, fields) ? KR_OK : fail_pkcs12();
}

/* RFC 9579. The hash's name is given back, as the cipher's own slot holds that of the KDF. */
static kr_status derive_pbmac1_key(pkcs12 *file, kr_span parameters, kr_file_cipher *key, const char **hash)
{
    kr_span fields, oid, unused;
    if (!kr_der_unwrap(parameters, KR_DER_SEQUENCE, &fields)) {
        return fail_pkcs12();
    }
    KR_TRY(kr_pbe_derive(&fields, &file->password, key));
    *hash = kr_der_read_algorithm(&fields, &oid, &unused) ? kr_pbe_hmac_hash(oid) : NULL;
    return *hash != NULL ? KR_OK : kr_fail(KR_ERR_UNSUPPORTED, "unsupported MAC in the PKCS#12 file");
}

static kr_status derive_classic_mac_key(pkcs12 *file, kr_span oid, kr_span fields, kr_file_cipher *key,
                                        const char **hash)
{
    kr_span salt;
    uint64_t iterations = 1;
    const kr_algorithm *algorithm = kr_hash_by_oid(oid);
    if (algorithm == NULL) {
        return kr_fail(KR_ERR_UNSUPPORTED, "unsupported hash %s in the PKCS#12 file's MAC", kr_der_oid_text(oid).text);
    }
    if (!kr_der_read(&fields, KR_DER_OCTET_STRING, &salt) ||
        (fields.len > 0 && !kr_der_read_u64(&fields, &iterations))) {
        return fail_pkcs12();
    }
    *hash = algorithm->name;
    key->key_len = algorithm->output_len;
    KR_TRY(kr_file_cipher_fetch(key, NULL, *hash));
    return kr_pkcs12_derive(key, &file->password, salt, iterations, PKCS12_MAC_ID, key->key, key->key_len);
}

static kr_status check_mac(pkcs12 *file, kr_span mac_data, kr_span contents)
{
    kr_span fields, digest_info, oid, parameters, expected;
    if (!kr_der_unwrap(mac_data, KR_DER_SEQUENCE, &fields) || !kr_der_read(&fields, KR_DER_SEQUENCE, &digest_info) ||
        !kr_der_read_algorithm(&digest_info, &oid, &parameters) ||
        !kr_der_unwrap(digest_info, KR_DER_OCTET_STRING, &expected)) {
        return fail_pkcs12();
    }
    kr_status status = KR_OK;
    kr_file_cipher key = {0};
    const char *hash = NULL;
    uint8_t mac[EVP_MAX_MD_SIZE];
    size_t len = 0;
    KR_CHECK(kr_span_equal(oid, pbmac1) ? derive_pbmac1_key(file, parameters, &key, &hash)
                                        : derive_classic_mac_key(file, oid, fields, &key, &hash));
    if (EVP_Q_mac(NULL, "HMAC", NULL, hash, NULL, key.key, key.key_len, contents.data, contents.len, mac, sizeof mac,
                  &len) == NULL) {
        status = kr_fail_libcrypto("compute the PKCS#12 file's MAC");
    } else if (len != expected.len || !kr_secrets_equal(mac, expected.data, len)) {
        status = kr_fail_wrong_password();
    }
done:
    kr_file_cipher_release(&key);
    return status;
}

static kr_status collect_bags(pkcs12 *file, kr_span safe)
{
    kr_span bags, type, value, inner, certificate;
    KR_TRY(read_sequence(file, safe, &bags));
    while (read_typed(&bags, &type, &value)) {
        if (kr_span_equal(type, key_bag) || kr_span_equal(type, shrouded_key_bag)) {
            file->key_count++;
            file->key = value;
            file->key_is_shrouded = kr_span_equal(type, shrouded_key_bag);
        } else if (kr_span_equal(type, certificate_bag) && read_typed(&value, &type, &inner) &&
                   kr_span_equal(type, x509_certificate) && kr_der_unwrap(inner, KR_DER_OCTET_STRING, &certificate)) {
            kr_chain_add(&file->chain, certificate);
        }
    }
    return bags.len == 0 ? KR_OK : fail_pkcs12();
}

/* The ciphertext is under an implicit tag, and in BER may come in pieces. */
static bool read_ciphertext(kr_span fields, kr_builder *ciphertext)
{
    kr_span pieces, piece;
    if (kr_der_unwrap(fields, KR_DER_IMPLICIT + 0, &piece)) {
        kr_add_span(ciphertext, piece);
        return true;
    }
    bool ok = kr_der_unwrap(fields, KR_DER_EXPLICIT + 0, &pieces);
    while (ok && kr_der_read(&pieces, KR_DER_OCTET_STRING, &piece)) {
        kr_add_span(ciphertext, piece);
    }
    return ok && pieces.len == 0;
}

static kr_status collect_encrypted_bags(pkcs12 *file, kr_span value)
{
    kr_span fields, type, scheme;
    if (!kr_der_unwrap(value, KR_DER_SEQUENCE, &fields) || !kr_der_skip(&fields, KR_DER_INTEGER) ||
        !kr_der_read_algorithm(&fields, &type, &scheme)) {
        return fail_pkcs12();
    }
    kr_status status = KR_OK;
    kr_builder ciphertext = {0};
    kr_buf *safe = NULL;
    fields = scheme;
    KR_CHECK(kr_der_skip(&fields, KR_DER_SEQUENCE) && read_ciphertext(fields, &ciphertext) ? KR_OK : fail_pkcs12());
    KR_CHECK(kr_builder_status(&ciphertext));
    KR_CHECK(kr_pbe_decrypt(scheme, kr_builder_span(&ciphertext), &file->password, &safe));
    status = collect_bags(file, kr_buf_span(safe));
done:
    kr_buf_free(safe);
    kr_builder_release(&ciphertext);
    return status;
}

static kr_status collect_safes(pkcs12 *file, kr_span safes, bool encrypted)
{
    kr_span type, value, safe;
    while (read_typed(&safes, &type, &value)) {
        if (encrypted && kr_span_equal(type, encrypted_data)) {
            KR_TRY(collect_encrypted_bags(file, value));
        } else if (!encrypted && kr_span_equal(type, plain_data)) {
            KR_TRY(kr_der_unwrap(value, KR_DER_OCTET_STRING, &safe) ? collect_bags(file, safe) : fail_pkcs12());
        }
    }
    return safes.len == 0 ? KR_OK : fail_pkcs12();
}

static kr_status read_chosen(pkcs12 *file, kr_key_file *out)
{
    if (file->key_count > 1) {
        return kr_refuse_several(file->key_count, "private");
    }
    if (file->key_count == 0) {
        return file->chain.count > 0 ? kr_chain_read_leaf(&file->chain, out)
                                     : kr_fail(KR_ERR_FORMAT, "the PKCS#12 file holds no key and no certificate");
    }
    if (!file->key_is_shrouded) {
        return kr_pkcs8_read(file->key, out);
    }
    kr_buf *pkcs8 = NULL;
    KR_TRY(kr_pkcs8_decrypt(file->key, &file->password, &pkcs8));
    kr_status status = kr_pkcs8_read(kr_buf_span(pkcs8), out);
    kr_buf_free(pkcs8);
    return status;
}

static kr_status read_file(pkcs12 *file, kr_span data, kr_key_file *out)
{
    kr_span fields, type, value, contents, safes;
    KR_TRY(read_sequence(file, data, &fields));
    if (!kr_der_skip(&fields, KR_DER_INTEGER) || !read_typed(&fields, &type, &value)) {
        return fail_pkcs12();
    }
    if (!kr_span_equal(type, plain_data) || !kr_der_unwrap(value, KR_DER_OCTET_STRING, &contents)) {
        return kr_fail(KR_ERR_UNSUPPORTED, "unsupported PKCS#12 file: it is protected by a key, not a password");
    }
    if (fields.len > 0) {
        KR_TRY(check_mac(file, fields, contents));
    }
    KR_TRY(read_sequence(file, contents, &safes));
    KR_TRY(collect_safes(file, safes, false));
    /* Writers put keys in the plain safes. The others hold certificates, often under RC2, which may be missing. */
    if (file->key_count == 0) {
        KR_TRY(collect_safes(file, safes, true));
    }
    return read_chosen(file, out);
}

static kr_status try_password(kr_span data, kr_password *password, kr_key_file *out)
{
    pkcs12 file = {.password = *password};
    kr_status status = read_file(&file, data, out);
    password->spent = file.password.spent;
    kr_arena_release(&file.arena);
    return status;
}

/* An empty password has two spellings, with its terminator and without, and writers do not agree. */
kr_status kr_pkcs12_read(kr_span data, kr_span password, kr_key_file *out)
{
    kr_password attempt = {password.len > 0 ? password : KR_LITERAL("")};
    kr_status status = try_password(data, &attempt, out);
    if (status == KR_ERR_PASSWORD && password.len == 0) {
        attempt.text = (kr_span){0};
        status = try_password(data, &attempt, out);
    }
    return status == KR_ERR_PASSWORD && password.data == NULL ? kr_fail_password_needed() : status;
}

/* The known answers of the classical algorithms, on each provider that offers them. */
#include <openssl/crypto.h>
#include <stdio.h>

#include "api/api.h"
#include "calls.h"
#include "vectors.h"

/* One case on one provider. */
typedef struct {
    const test_vector *vector;
    kr_provider *provider;
    const char *algorithm, *name;
} run;

typedef struct {
    const char *file;
    void (*check)(const run *);
} vector_file;

#define FIELD(name) vector_bytes(r->vector, name)
#define TEXT(name) vector_text(r->vector, name)
#define OPTIONAL(name) (vector_has(r->vector, name) ? FIELD(name) : NONE)
#define CHECK(condition) KR_EXPECT(condition, r->name)

static kr_key *import(const run *r, const char *format, const char *field, kr_options *options)
{
    return test_import(r->provider, r->algorithm, format, FIELD(field), options);
}

static void check_both_ways(const run *r, const kr_key *key, kr_span nonce, kr_span ciphertext)
{
    if (!r->vector->valid) {
        CHECK(test_decrypt(key, nonce, ciphertext, OPTIONAL("aad"), NULL).status == KR_ERR_AUTH);
        return;
    }
    for (int round = 0; round < 2; round++) { /* The second round meets a used context. */
        CHECK(test_gives(test_encrypt(key, nonce, FIELD("pt"), OPTIONAL("aad"), NULL), ciphertext));
        CHECK(test_gives(test_decrypt(key, nonce, ciphertext, OPTIONAL("aad"), NULL), FIELD("pt")));
    }
}

static void check_aead(const run *r)
{
    kr_key *key = import(r, "raw", "key", with_size(NULL, "tag_length", FIELD("tag").len));
    kr_span nonce = FIELD("nonce"), sealed = test_join(FIELD("ct"), FIELD("tag"));
    if (strcmp(kr_key_provider(key), "sodium") == 0 && nonce.len != key->algorithm->nonce_len) {
        KR_EXPECT_ERROR(test_decrypt(key, nonce, sealed, NONE, NULL).status, KR_ERR_UNSUPPORTED, "12-byte nonce");
    } else {
        check_both_ways(r, key, nonce, sealed);
    }
}

static void check_cipher(const run *r)
{
    check_both_ways(r, import(r, "raw", "key", NULL), OPTIONAL("iv"), FIELD("ct"));
}

static void check_mac(const run *r)
{
    kr_key *key = import(r, "raw", "key", NULL);
    CHECK(test_gives(test_sign(key, FIELD("msg"), NULL), FIELD("out")));
    CHECK(test_verify(key, FIELD("msg"), FIELD("out"), NULL) == KR_OK);
}

static void check_hash(const run *r)
{
    kr_span message = FIELD("msg"), expected = FIELD("out"), piece;
    kr_options *options = strstr(r->algorithm, "SHAKE") != NULL ? with_size(NULL, "length", expected.len) : NULL;
    kr_buf *whole = NULL;
    KR_EXPECT_OK(kr_hash(r->provider, r->algorithm, message.data, message.len, options, &whole));
    CHECK(kr_span_equal(kr_buf_span(whole), expected));
    kr_buf_free(whole);

    kr_digest *first = NULL, *second = NULL;
    uint8_t *out = test_room(expected.len);
    size_t len = 0;
    KR_EXPECT_OK(kr_digest_new(r->provider, r->algorithm, options, &first));
    CHECK(kr_read_span(&message, message.len / 3, &piece));
    KR_EXPECT_OK(kr_digest_update(first, piece.data, piece.len));
    KR_EXPECT_OK(kr_digest_final(first, out, expected.len, &len));
    KR_EXPECT_OK(kr_digest_copy(first, &second));
    kr_digest_free(first);
    KR_EXPECT_OK(kr_digest_update(second, message.data, message.len));
    KR_EXPECT_OK(kr_digest_final(second, out, expected.len, &len));
    CHECK(kr_span_equal(kr_span_of(out, len), expected));
    kr_digest_free(second);
}

static void check_kdf(const run *r)
{
    kr_key *key = import(r, "raw", vector_has(r->vector, "ikm") ? "ikm" : "password", WITH("hash", TEXT("hash")));
    kr_options *options = with_size(NULL, "length", FIELD("out").len);
    for (kr_names name = KR_NAMES("salt", "info"); *name != NULL; name++) {
        options = vector_has(r->vector, *name) ? with_bytes(options, *name, FIELD(*name)) : options;
    }
    if (vector_has(r->vector, "iterations")) {
        options = with_size(options, "iterations", (size_t)vector_int(r->vector, "iterations"));
    }
    CHECK(kr_span_equal(test_export_private(MADE(kr_derive, key, "HKDF", options), "raw"), FIELD("out")));
}

static void check_agreement(const run *r)
{
    kr_span peer = FIELD("peer");
    if (!r->vector->valid) {
        kr_key *refused = NULL;
        CHECK(kr_key_import(r->provider, r->algorithm, peer.data, peer.len, WITH("format", "raw-public"), &refused) ==
              KR_ERR_FORMAT);
        return;
    }
    kr_key *key = import(r, "raw", "sk", NULL);
    CHECK(kr_span_equal(test_export(key, "raw"), FIELD("pk")));
    kr_key *secret = MADE(kr_agree, key, import(r, "raw-public", "peer", NULL), NULL);
    CHECK(kr_span_equal(test_export_private(secret, "raw"), FIELD("ss")));
}

static void check_eddsa(const run *r)
{
    kr_key *key = import(r, "raw", "sk", NULL);
    kr_options *options = OPTIONAL("ctx").len > 0 ? with_bytes(NULL, "context", FIELD("ctx")) : NULL;
    CHECK(kr_span_equal(test_export(key, "raw"), FIELD("pk")));
    if (options != NULL && OpenSSL_version_num() < 0x30200000) {
        KR_EXPECT_ERROR(test_sign(key, FIELD("msg"), options).status, KR_ERR_UNSUPPORTED, "OpenSSL 3.2");
        return;
    }
    CHECK(test_gives(test_sign(key, FIELD("msg"), options), FIELD("sig")));
    CHECK(test_verify(import(r, "raw-public", "pk", NULL), FIELD("msg"), FIELD("sig"), options) == KR_OK);
}

static void check_verdict(const run *r, const kr_key *key, const char *field)
{
    CHECK(test_verify(key, FIELD("msg"), FIELD(field), NULL) == (r->vector->valid ? KR_OK : KR_ERR_AUTH));
}

static void check_ecdsa(const run *r)
{
    kr_key *key = import(r, "raw-public", "pk", WITH("hash", TEXT("hash")));
    check_verdict(r, key, "sig_der");
    check_verdict(r, MADE(kr_key_using, key, NULL, WITH("encoding", "raw")), "sig");
}

static void check_rsa_signature(const run *r)
{
    kr_options *options = WITH("hash", TEXT("hash"));
    if (vector_has(r->vector, "salt_len")) {
        options = with_size(options, "salt_length", (size_t)vector_int(r->vector, "salt_len"));
    }
    check_verdict(r, import(r, "spki-der", "spki", options), "sig");
}

static void check_oaep(const run *r)
{
    kr_key *key = import(r, "pkcs8-der", "pkcs8", WITH("hash", TEXT("hash"), "mgf_hash", TEXT("mgf_hash")));
    CHECK(
        test_gives(test_decrypt(key, NONE, FIELD("ct"), NONE, with_bytes(NULL, "label", FIELD("label"))), FIELD("pt")));
}

/* One call carries one message, so only the first of each sequence applies. */
static void check_hpke(const run *r)
{
    test_vector first = {kr_json_get(r->vector->json, "messages")->first, r->vector->arena, r->vector->id};
    kr_key *key = import(r, "raw", "sk", NULL);
    kr_options *info = with_bytes(NULL, "info", FIELD("info"));
    kr_span aad = vector_bytes(&first, "aad"), text = vector_bytes(&first, "pt");
    CHECK(kr_span_equal(test_export(key, "raw"), FIELD("pk")));
    CHECK(test_gives(test_decrypt(key, NONE, test_join(FIELD("enc"), vector_bytes(&first, "ct")), aad, info), text));
    kr_span ours = test_must(test_encrypt(import(r, "raw-public", "pk", NULL), NONE, text, aad, info));
    CHECK(test_gives(test_decrypt(key, NONE, ours, aad, info), text));
}

/* False for HPKE's export-only suites, which encrypt nothing. */
static bool name_algorithm(const test_vector *vector, char *name, size_t size)
{
    static const char *const kems[] = {[16] = "P256", [17] = "P384", [18] = "P521", [32] = "X25519", [33] = "X448"};
    static const char *const hashes[] = {NULL, "SHA256", "SHA384", "SHA512"};
    static const char *const aeads[] = {NULL, "AES-128-GCM", "AES-256-GCM", "ChaCha20-Poly1305"};
    if (strcmp(vector->alg, "HPKE") == 0) {
        size_t aead = (size_t)vector_int(vector, "aead_id");
        return aead < KR_COUNT(aeads) && snprintf(name, size, "HPKE-%s-%s-%s", kems[vector_int(vector, "kem_id")],
                                                  hashes[vector_int(vector, "kdf_id")], aeads[aead]) > 0;
    }
    const char *suffix = vector_has(vector, "curve")        ? vector_text(vector, "curve")
                         : strcmp(vector->alg, "HMAC") == 0 ? vector_text(vector, "hash")
                                                            : "";
    return snprintf(name, size, "%s %s", vector->alg, suffix) > 0;
}

static void run_on_each_provider(const test_vector *vector, void *context)
{
    char algorithm[64], name[160];
    if (!name_algorithm(vector, algorithm, sizeof algorithm)) {
        return;
    }
    KR_FOR_EACH_OFFER(offer, algorithm) {
        (void)snprintf(name, sizeof name, "%s on %s", vector->id, offer.name);
        ((const vector_file *)context)->check(&(run){vector, offer.provider, algorithm, name});
        test_release();
    }
}

static void run_file(void **state)
{
    test_each_vector(((const vector_file *)*state)->file, run_on_each_provider, *state);
}

int main(void)
{
    static vector_file files[] = {
        {"aes-gcm/aes-gcm.jsonl", check_aead},
        {"aes-gcm-siv/aes-gcm-siv.jsonl", check_aead},
        {"chacha20-poly1305/chacha20-poly1305.jsonl", check_aead},
        {"chacha20-poly1305/xchacha20-poly1305.jsonl", check_aead},
        {"aes-kw/kw.jsonl", check_cipher},
        {"aes-kw/kwp.jsonl", check_cipher},
        {"aes-modes/cbc.jsonl", check_cipher},
        {"aes-modes/ctr.jsonl", check_cipher},
        {"aes-modes/ecb.jsonl", check_cipher},
        {"aes-xts/aes-xts.jsonl", check_cipher},
        {"hmac/hmac.jsonl", check_mac},
        {"cmac/cmac.jsonl", check_mac},
        {"sha2/sha2.jsonl", check_hash},
        {"sha3/sha3.jsonl", check_hash},
        {"sha3/shake.jsonl", check_hash},
        {"kdf/hkdf.jsonl", check_kdf},
        {"kdf/pbkdf2.jsonl", check_kdf},
        {"kdf/concatkdf.jsonl", check_kdf},
        {"ecdh/ecdh.jsonl", check_agreement},
        {"xdh/x25519.jsonl", check_agreement},
        {"xdh/x448.jsonl", check_agreement},
        {"eddsa/ed25519.jsonl", check_eddsa},
        {"eddsa/ed448.jsonl", check_eddsa},
        {"ecdsa/verify.jsonl", check_ecdsa},
        {"rsa/pkcs1v15-verify.jsonl", check_rsa_signature},
        {"rsa/pss-verify.jsonl", check_rsa_signature},
        {"rsa/oaep-decrypt.jsonl", check_oaep},
        {"hpke/base.jsonl", check_hpke},
    };
    struct CMUnitTest tests[KR_COUNT(files)];
    for (size_t i = 0; i < KR_COUNT(files); i++) {
        tests[i] = (struct CMUnitTest){.name = files[i].file, .test_func = run_file, .initial_state = &files[i]};
    }
    return cmocka_run_group_tests(tests, NULL, TEST_TEARDOWN);
}

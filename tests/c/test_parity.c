/* Every provider against every other, row by row of the table: the same answers, and the same refusals. */
#include <openssl/err.h>
#include <stdio.h>

#include "api/api.h"
#include "calls.h"

/* One key, held by two providers. `ours` makes, and `theirs` reads. */
typedef struct {
    const kr_key *ours, *theirs;
    const char *name;
    uint64_t *seed;
} pairing;

#define CHECK(condition) KR_EXPECT(condition, p->name)

static kr_span draw(const pairing *p, size_t len)
{
    return test_bytes(p->seed, len);
}

static kr_span altered(const pairing *p, kr_span bytes)
{
    return test_flip(bytes, test_random(p->seed));
}

static kr_span shortened(kr_span bytes)
{
    return kr_span_of(bytes.data, bytes.len - 1);
}

static const kr_key *public_half(const kr_key *key)
{
    return key->type == KR_KEY_SYMMETRIC ? key : MADE(kr_key_public, key);
}

static void check_refused(const pairing *p, kr_span nonce, kr_span sealed, kr_span aad)
{
    CHECK(test_decrypt(p->theirs, nonce, sealed, aad, NULL).status == KR_ERR_AUTH);
    CHECK(strncmp(kr_last_error(), "decryption failed", 17) == 0);
}

static void check_aead(const pairing *p)
{
    static const size_t lengths[] = {0, 1, 15, 16, 17, 64, 255, 1031, 4096};
    for (size_t i = 0; i < KR_COUNT(lengths); i++) {
        kr_span text = draw(p, lengths[i]), aad = draw(p, lengths[test_random(p->seed) % KR_COUNT(lengths)]);
        kr_span nonce = draw(p, p->ours->algorithm->nonce_len);
        kr_span sealed = test_must(test_encrypt(p->ours, nonce, text, aad, NULL));
        CHECK(test_gives(test_encrypt(p->theirs, nonce, text, aad, NULL), sealed));
        check_refused(p, nonce, altered(p, sealed), aad);
        check_refused(p, altered(p, nonce), sealed, aad);
        check_refused(p, nonce, sealed, test_join(aad, KR_LITERAL("\0")));
        check_refused(p, nonce, shortened(sealed), aad);
        CHECK(test_gives(test_decrypt(p->theirs, NONE, test_join(nonce, sealed), aad, NULL), text));
    }
    kr_span empty = test_must(test_encrypt(p->ours, NONE, NONE, NONE, NULL));
    CHECK(test_gives(test_decrypt(p->theirs, NONE, empty, NONE, NULL), NONE));
}

static void check_cipher(const pairing *p)
{
    kr_scheme scheme = p->ours->algorithm->scheme;
    bool any_length = scheme == KR_SCHEME_AES_CTR || scheme == KR_SCHEME_AES_XTS || scheme == KR_SCHEME_CHACHA20;
    kr_span iv = draw(p, p->ours->algorithm->nonce_len), text = draw(p, any_length ? 77 : 80);
    kr_span hidden = test_must(test_encrypt(p->ours, iv, text, NONE, NULL));
    CHECK(hidden.len == text.len && !kr_span_equal(hidden, text));
    CHECK(test_gives(test_encrypt(p->ours, iv, text, NONE, NULL), hidden));
    CHECK(test_gives(test_decrypt(p->theirs, iv, hidden, NONE, NULL), text));
    CHECK(test_encrypt(p->ours, draw(p, iv.len + 1), text, NONE, NULL).status == KR_ERR_ARGUMENT);
    CHECK(test_encrypt(p->ours, iv, shortened(text), NONE, NULL).status == (any_length ? KR_OK : KR_ERR_ARGUMENT));
}

static void check_sealing(const pairing *p)
{
    const kr_algorithm *algorithm = p->ours->algorithm;
    kr_span text = draw(p, 40), aad = algorithm->flags & KR_BINDS_AAD ? draw(p, 9) : NONE;
    kr_span sealed = test_must(test_encrypt(public_half(p->ours), NONE, text, aad, NULL));
    check_refused(p, NONE, shortened(sealed), aad);
    check_refused(p, NONE, test_join(sealed, draw(p, 8)), aad);
    check_refused(p, NONE, NONE, aad);
    if (algorithm->scheme != KR_SCHEME_RSA_PKCS1_ENCRYPT) { /* From 3.2 on, OpenSSL answers with random bytes. */
        check_refused(p, NONE, test_flip(sealed, 2), aad);
        check_refused(p, NONE, test_flip(sealed, 8 * sealed.len - 1), aad);
    }
    CHECK(test_decrypt(p->theirs, NONE, sealed, draw(p, 9), NULL).status ==
          (aad.len > 0 ? KR_ERR_AUTH : KR_ERR_ARGUMENT));
    CHECK(test_gives(test_decrypt(p->theirs, NONE, sealed, aad, NULL), text));

    test_result empty = test_encrypt(p->ours, NONE, NONE, NONE, NULL);
    CHECK(algorithm->kind == KR_KIND_WRAP ? empty.status == KR_ERR_ARGUMENT
                                          : test_gives(test_decrypt(p->theirs, NONE, empty.bytes, NONE, NULL), NONE));
    if (algorithm->scheme == KR_SCHEME_AES_KW) {
        CHECK(test_encrypt(p->ours, NONE, draw(p, 8), NONE, NULL).status == KR_ERR_ARGUMENT);
        CHECK(test_encrypt(p->ours, NONE, draw(p, 20), NONE, NULL).status == KR_ERR_ARGUMENT);
    }
}

static void check_signing(const pairing *p)
{
    const kr_key *verifier = public_half(p->theirs);
    kr_span text = draw(p, 100), signature = test_must(test_sign(p->ours, text, NULL));
    CHECK(test_verify(verifier, altered(p, text), signature, NULL) == KR_ERR_AUTH);
    CHECK(test_verify(verifier, text, altered(p, signature), NULL) == KR_ERR_AUTH);
    CHECK(test_verify(verifier, text, shortened(signature), NULL) == KR_ERR_AUTH);
    CHECK(test_verify(verifier, text, test_join(signature, KR_LITERAL("\0")), NULL) == KR_ERR_AUTH);
    CHECK(test_verify(verifier, text, kr_span_of(test_room(signature.len), signature.len), NULL) == KR_ERR_AUTH);
    CHECK(test_verify(verifier, text, NONE, NULL) == KR_ERR_AUTH);
    CHECK(test_verify(verifier, text, signature, NULL) == KR_OK);
    CHECK(test_verify(verifier, NONE, test_must(test_sign(p->ours, NONE, NULL)), NULL) == KR_OK);
    CHECK(verifier->is_private || test_sign(verifier, text, NULL).status == KR_ERR_ARGUMENT);
}

static void check_agreement(const pairing *p)
{
    kr_key *other = MADE(kr_key_generate, p->theirs->provider, kr_key_algorithm(p->ours), NULL);
    kr_span one = test_export_private(MADE(kr_agree, p->ours, public_half(other), NULL), "raw");
    kr_span two = test_export_private(MADE(kr_agree, other, public_half(p->ours), NULL), "raw");
    CHECK(one.len == p->ours->algorithm->secret_len && kr_span_equal(one, two));
}

static void check_kem(const pairing *p)
{
    size_t size = p->ours->algorithm->output_len, len = 0, sent_len = 0, got_len = 0;
    uint8_t *ciphertext = test_room(size), sent[128], got[128];
    KR_EXPECT_OK(kr_encapsulate(public_half(p->ours), NULL, ciphertext, size, &len, sent, sizeof sent, &sent_len));
    KR_EXPECT_OK(kr_decapsulate(p->theirs, ciphertext, len, NULL, got, sizeof got, &got_len));
    CHECK(kr_span_equal(kr_span_of(sent, sent_len), kr_span_of(got, got_len)));
    CHECK(kr_decapsulate(p->theirs, ciphertext, len - 1, NULL, got, sizeof got, &got_len) == KR_ERR_ARGUMENT);
}

static void (*const checks[])(const pairing *) = {
    [KR_KIND_AEAD] = check_aead,           [KR_KIND_CIPHER] = check_cipher, [KR_KIND_WRAP] = check_sealing,
    [KR_KIND_SIGNATURE] = check_signing,   [KR_KIND_MAC] = check_signing,   [KR_KIND_PUBLIC_ENCRYPTION] = check_sealing,
    [KR_KIND_AGREEMENT] = check_agreement, [KR_KIND_KEM] = check_kem,
};

/* Covercrypt's calls need policies, and the slow sets of SLH-DSA take seconds; both have tests of their own. */
static bool is_paired(const kr_algorithm *row)
{
    return row->kind < KR_COUNT(checks) && row->scheme != KR_SCHEME_COVERCRYPT &&
           (row->scheme != KR_SCHEME_SLH_DSA || row->key_type == KR_KEY_SLH_DSA_SHA2_128F);
}

/* The narrower paths of `native` meet its widest and the libraries, but not each other. */
static bool is_narrowed(const test_offer *offer)
{
    return strchr(offer->name, ',') != NULL;
}

KR_TEST(providers_agree_on_every_row)
{
    uint64_t seed = 1;
    char name[160];
    const kr_algorithm *row;
    for (size_t i = 0; (row = kr_algorithm_at(i)) != NULL; i++) {
        for (test_offer maker = {0}; is_paired(row) && test_next_offer(row->name, &maker);) {
            kr_key *ours = MADE(kr_key_generate, maker.provider, row->name, NULL);
            KR_FOR_EACH_OFFER(reader, row->name) {
                if (!is_narrowed(&maker) || !is_narrowed(&reader)) {
                    (void)snprintf(name, sizeof name, "%s from %s to %s", row->name, maker.name, reader.name);
                    checks[row->kind](&(pairing){ours, test_copy(ours, reader.provider, NULL), name, &seed});
                    KR_EXPECT(ERR_peek_error() == 0, name);
                }
            }
            test_release();
        }
    }
}

/* What a provider lists is exactly what it computes, and it never hands the rest to another. */
KR_TEST(a_provider_lists_what_it_has_and_refuses_the_rest)
{
    for (kr_names uri = KR_NAMES("sodium", "openssl", "native", "composite"); *uri != NULL; uri++) {
        kr_provider *provider = test_open(*uri, WITH("policy", "legacy"));
        kr_buf *list = NULL;
        KR_EXPECT_OK(kr_provider_algorithms(provider, &list));
        const kr_algorithm *row;
        for (size_t i = 0; (row = kr_algorithm_at(i)) != NULL; i++) {
            char quoted[80];
            (void)snprintf(quoted, sizeof quoted, "\"%s\"", row->name);
            bool listed = strstr((const char *)kr_buf_data(list), quoted) != NULL;
            /* The provider is chosen before the options are read, so no key has to be made. */
            kr_key *key = NULL;
            kr_buf *digest = NULL;
            kr_status status = row->kind == KR_KIND_HASH
                                   ? kr_hash(provider, row->name, NULL, 0, WITH("no-such-option", "1"), &digest)
                                   : kr_key_generate(provider, row->name, WITH("no-such-option", "1"), &key);
            KR_EXPECT(status == (listed ? KR_ERR_ARGUMENT : KR_ERR_UNSUPPORTED), row->name);
        }
        kr_buf_free(list);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(providers_agree_on_every_row),
        cmocka_unit_test(a_provider_lists_what_it_has_and_refuses_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, TEST_TEARDOWN);
}

/* What the classical algorithms refuse by default, and the corners that published vectors leave out. */
#include <openssl/err.h>
#include <sodium.h>

#include "api/api.h"
#include "calls.h"

#define TEXT KR_LITERAL("keyrail")

static kr_provider *software(void)
{
    return test_open("software", NULL);
}

static kr_status import_status(kr_provider *provider, const char *algorithm, const char *format, kr_span data)
{
    kr_key *key = NULL;
    kr_status status = kr_key_import(provider, algorithm, data.data, data.len, WITH("format", format), &key);
    kr_key_free(key);
    KR_EXPECT(ERR_peek_error() == 0, algorithm);
    return status;
}

/* `first` and `last` are hexadecimal; the bytes between them are `fill`. */
static kr_span filled(size_t len, const char *first, uint8_t fill, const char *last)
{
    uint8_t *bytes = memset(test_room(len), fill, len);
    kr_span_copy(bytes, test_hex(first));
    kr_span_copy(bytes + len - strlen(last) / 2, test_hex(last));
    return kr_span_of(bytes, len);
}

KR_TEST(bad_points_and_scalars_are_refused)
{
    const struct {
        const char *name, *algorithm, *format;
        kr_span bytes;
    } cases[] = {
        {"the identity", "Ed25519", "raw-public", filled(32, "01", 0, "")},
        {"order 2", "Ed25519", "raw-public", filled(32, "ec", 0xff, "7f")},
        {"order 4", "Ed25519", "raw-public", filled(32, "", 0, "")},
        {"off the curve", "Ed25519", "raw-public", filled(32, "02", 0, "")},
        {"y not reduced", "Ed25519", "raw-public", filled(32, "f0", 0xff, "7f")},
        {"the identity", "Ed448", "raw-public", filled(57, "01", 0, "")},
        {"order 4", "Ed448", "raw-public", filled(57, "", 0, "")},
        {"off the curve", "Ed448", "raw-public", filled(57, "02", 0, "")},
        {"y not reduced", "Ed448", "raw-public", filled(57, "", 0xff, "00")},
        {"the origin", "ECDSA-P256", "raw-public", filled(65, "04", 0, "")},
        {"infinity, padded", "ECDH-P384", "raw-public", filled(97, "", 0, "")},
        {"x without a y", "ECIES-P256", "raw-public", filled(33, "02", 0, "01")},
        {"x not reduced", "ECDSA-secp256k1", "raw-public", filled(33, "03", 0xff, "")},
        {"scalar 0", "ECDSA-P256", "raw", filled(32, "", 0, "")},
        {"scalar above the order", "ECDH-P521", "raw", filled(66, "01", 0xff, "")},
    };
    for (size_t i = 0; i < KR_COUNT(cases); i++) {
        KR_FOR_EACH_OFFER(offer, cases[i].algorithm) {
            KR_EXPECT(import_status(offer.provider, cases[i].algorithm, cases[i].format, cases[i].bytes) ==
                          KR_ERR_FORMAT,
                      cases[i].name);
        }
    }
}

KR_TEST(a_compressed_point_is_read_and_a_hybrid_one_is_not)
{
    kr_span point = test_export(MADE(kr_key_generate, software(), "ECDSA-P256", NULL), "raw");
    uint8_t parity = point.data[64] & 1, compressed = 2 | parity, hybrid = 6 | parity;
    kr_span short_form = test_join(kr_span_of(&compressed, 1), kr_span_of(point.data + 1, 32));
    kr_key *read = test_import(software(), "ECDSA-P256", "raw-public", short_form, NULL);
    KR_EXPECT(kr_span_equal(test_export(read, "raw"), point), "compressed");
    kr_span hybrid_form = test_join(kr_span_of(&hybrid, 1), kr_span_of(point.data + 1, 64));
    KR_EXPECT_ERROR(import_status(software(), "ECDSA-P256", "raw-public", hybrid_form), KR_ERR_FORMAT, "point");
}

KR_TEST(an_all_zero_agreement_is_refused)
{
    for (kr_names name = KR_NAMES("X25519", "X448"); *name != NULL; name++) {
        KR_FOR_EACH_OFFER(offer, *name) {
            kr_key *key = MADE(kr_key_generate, offer.provider, *name, NULL), *secret = NULL;
            for (kr_names u = KR_NAMES("00", "01"); *u != NULL; u++) {
                kr_span point = filled(key->algorithm->secret_len, *u, 0, "");
                kr_key *peer = test_import(offer.provider, *name, "raw-public", point, NULL);
                KR_EXPECT_ERROR(kr_agree(key, peer, NULL, &secret), KR_ERR_FORMAT, "small order");
            }
            KR_EXPECT(MADE(kr_agree, key, key, NULL) != NULL && ERR_peek_error() == 0, offer.name);
        }
    }
    for (kr_names name = KR_NAMES("SealedBox", "HPKE-X25519-SHA256-AES-128-GCM"); *name != NULL; name++) {
        kr_key *zero = test_import(software(), *name, "raw-public", filled(32, "", 0, ""), NULL);
        KR_EXPECT_ERROR(test_encrypt(zero, NONE, TEXT, NONE, NULL).status, KR_ERR_FORMAT, "small order");
        kr_key *key = MADE(kr_key_generate, software(), *name, NULL);
        KR_EXPECT_ERROR(test_decrypt(key, NONE, filled(60, "", 0, ""), NONE, NULL).status, KR_ERR_AUTH, "wrong key");
    }
}

/* With R the identity and S = H(R, A, M) a, the equation holds, and a lax verifier accepts. */
static kr_span signature_with_identity_r(kr_span seed, kr_span public)
{
    uint8_t expanded[64], challenge[64], secret[32], reduced[32], s[32];
    kr_span r = filled(32, "01", 0, ""), hashed = test_join(test_join(r, public), TEXT);
    crypto_hash_sha512(expanded, seed.data, seed.len);
    expanded[0] &= 248;
    expanded[31] = (expanded[31] & 127) | 64;
    memset(expanded + 32, 0, 32);
    crypto_core_ed25519_scalar_reduce(secret, expanded);
    crypto_hash_sha512(challenge, hashed.data, hashed.len);
    crypto_core_ed25519_scalar_reduce(reduced, challenge);
    crypto_core_ed25519_scalar_mul(s, reduced, secret);
    return test_join(r, kr_span_of(s, sizeof s));
}

KR_TEST(ed25519_is_strict_everywhere)
{
    kr_span order = test_hex("edd3f55c1a631258d69cf7a2def9de1400000000000000000000000000000010");
    KR_FOR_EACH_OFFER(offer, "Ed25519") {
        kr_key *key = MADE(kr_key_generate, offer.provider, "Ed25519", NULL);
        uint8_t unreduced[64];
        kr_span_copy(unreduced, test_must(test_sign(key, TEXT, NULL)));
        sodium_add(unreduced + 32, order.data, order.len);
        KR_EXPECT(test_verify(key, TEXT, kr_span_of(unreduced, 64), NULL) == KR_ERR_AUTH, offer.name);
        kr_span small = signature_with_identity_r(test_export_private(key, "raw"), test_export(key, "raw"));
        KR_EXPECT(test_verify(key, TEXT, small, NULL) == KR_ERR_AUTH, offer.name);
    }
}

/* Loads `key` with one part replaced, or dropped if `bytes` is NONE. */
static kr_status load_changed(const kr_key *key, kr_part first, kr_part last, kr_span bytes, kr_key **out)
{
    kr_material material = {0};
    KR_EXPECT_OK(kr_key_material(key, true, &material));
    for (kr_part part = first; part <= last; part++) {
        kr_buf_free(material.parts[part]);
        material.parts[part] = NULL;
        KR_EXPECT_OK(bytes.len > 0 ? kr_material_set(&material, part, bytes) : KR_OK);
    }
    kr_status status = kr_key_load(key->provider, key->algorithm, &material, NULL, out);
    kr_material_release(&material);
    KR_EXPECT(ERR_peek_error() == 0, key->algorithm->name);
    return status;
}

KR_TEST(halves_must_match)
{
    kr_key *refused = NULL;
    for (kr_names name = KR_NAMES("Ed25519", "Ed448", "X25519", "X448", "ECDSA-P256", "ECDH-P384", "ECIES-P521",
                                  "SealedBox", "ML-KEM-512", "ML-DSA-44", "SLH-DSA-SHA2-128f");
         *name != NULL; name++) {
        KR_FOR_EACH_OFFER(offer, *name) {
            kr_key *key = MADE(kr_key_generate, offer.provider, *name, NULL);
            kr_span foreign = test_export(MADE(kr_key_generate, offer.provider, *name, NULL), "raw");
            KR_EXPECT(load_changed(key, KR_PART_PUBLIC, KR_PART_PUBLIC, foreign, &refused) == KR_ERR_FORMAT, *name);
        }
    }
}

KR_TEST(rsa_numbers_are_checked_and_completed)
{
    kr_key *key = MADE(kr_key_generate, software(), "RSA-PKCS1v15", NULL), *refused = NULL;
    kr_material whole = {0};
    KR_EXPECT_OK(kr_key_material(key, true, &whole));
    for (kr_part part = KR_PART_N; part <= KR_PART_QINV; part++) {
        kr_span number = kr_material_get(&whole, part);
        KR_EXPECT_ERROR(load_changed(key, part, part, test_flip(number, 8 * number.len - 6), &refused), KR_ERR_FORMAT,
                        "do not match");
    }
    kr_material_release(&whole);
    KR_EXPECT_ERROR(load_changed(key, KR_PART_E, KR_PART_E, KR_LITERAL("\1"), &refused), KR_ERR_FORMAT, "exponent");
    KR_EXPECT_ERROR(load_changed(key, KR_PART_E, KR_PART_E, KR_LITERAL("\4"), &refused), KR_ERR_FORMAT, "odd");
    KR_EXPECT_ERROR(load_changed(key, KR_PART_Q, KR_PART_Q, NONE, &refused), KR_ERR_FORMAT, "do not match");
    kr_span signature = test_must(test_sign(key, TEXT, NULL));
    KR_EXPECT(test_gives(test_sign(MADE(load_changed, key, KR_PART_DP, KR_PART_QINV, NONE), TEXT, NULL), signature),
              "p, q");
    KR_EXPECT(test_gives(test_sign(MADE(load_changed, key, KR_PART_P, KR_PART_QINV, NONE), TEXT, NULL), signature),
              "d");
}

KR_TEST(the_verifier_fixes_length_encoding_and_parameters)
{
    static const struct {
        const char *algorithm, *option, *value;
    } cases[] = {
        {"HMAC-SHA256", "tag_length", "16"}, {"AES-128-CMAC", "tag_length", "8"}, {"ECDSA-P256", "encoding", "raw"},
        {"ECDSA-P521", "encoding", "raw"},   {"ECDSA-P384", "hash", "SHA3-256"},  {"RSA-PSS", "salt_length", "0"},
        {"RSA-PSS", "mgf_hash", "SHA-512"},  {"RSA-PKCS1v15", "hash", "SHA-384"},
    };
    for (size_t i = 0; i < KR_COUNT(cases); i++) {
        KR_FOR_EACH_OFFER(offer, cases[i].algorithm) {
            kr_key *usual = MADE(kr_key_generate, offer.provider, cases[i].algorithm, NULL);
            kr_key *other = MADE(kr_key_using, usual, NULL, WITH(cases[i].option, cases[i].value));
            kr_span one = test_must(test_sign(usual, TEXT, NULL)), two = test_must(test_sign(other, TEXT, NULL));
            KR_EXPECT(test_verify(other, TEXT, two, NULL) == KR_OK, cases[i].algorithm);
            KR_EXPECT(test_verify(other, TEXT, one, NULL) == KR_ERR_AUTH, cases[i].algorithm);
            KR_EXPECT(test_verify(usual, TEXT, two, NULL) == KR_ERR_AUTH, cases[i].algorithm);
        }
    }
}

KR_TEST(rsa_padding_must_fit)
{
    kr_provider *legacy = test_open("software", WITH("policy", "legacy"));
    kr_key *key = MADE(kr_key_generate, legacy, "RSA-PSS", WITH("bits", "1024", "salt_length", "94"));
    KR_EXPECT_OK(test_sign(key, TEXT, NULL).status);
    key = MADE(kr_key_using, key, NULL, WITH("salt_length", "95"));
    KR_EXPECT_ERROR(test_sign(key, TEXT, NULL).status, KR_ERR_ARGUMENT, "salt_length of 95");
    key = MADE(kr_key_generate, legacy, "RSA-OAEP", WITH("bits", "1024", "hash", "SHA-512"));
    KR_EXPECT_ERROR(test_encrypt(key, NONE, NONE, NONE, NULL).status, KR_ERR_ARGUMENT, "no room");
}

KR_TEST(a_ready_digest_signs_like_its_message)
{
    uint8_t digest[32];
    crypto_hash_sha256(digest, TEXT.data, TEXT.len);
    for (kr_names name = KR_NAMES("ECDSA-P256", "ECDSA-secp256k1", "RSA-PSS"); *name != NULL; name++) {
        kr_key *key = MADE(kr_key_generate, software(), *name, NULL);
        kr_span signature = test_must(test_sign(key, kr_span_of(digest, 32), WITH("prehashed", "true")));
        KR_EXPECT_OK(test_verify(key, TEXT, signature, NULL));
        KR_EXPECT_ERROR(test_sign(key, TEXT, WITH("prehashed", "true")).status, KR_ERR_ARGUMENT, "32 bytes");
    }
}

KR_TEST(an_oaep_label_binds_one_message)
{
    kr_key *key = MADE(kr_key_generate, software(), "RSA-OAEP", NULL);
    kr_span labelled = test_must(test_encrypt(key, NONE, TEXT, NONE, WITH("label", "a")));
    kr_span plain = test_must(test_encrypt(key, NONE, TEXT, NONE, NULL));
    KR_EXPECT(test_decrypt(key, NONE, plain, NONE, WITH("label", "a")).status == KR_ERR_AUTH, "a label too many");
    KR_EXPECT(test_gives(test_decrypt(key, NONE, labelled, NONE, WITH("label", "a")), TEXT), "the label");
    KR_EXPECT(test_decrypt(key, NONE, labelled, NONE, NULL).status == KR_ERR_AUTH, "a label too few");
    KR_EXPECT(test_gives(test_decrypt(key, NONE, plain, NONE, NULL), TEXT), "no label");
    KR_EXPECT_OK(test_encrypt(key, NONE, filled(190, "", 1, ""), NONE, NULL).status);
    KR_EXPECT_ERROR(test_encrypt(key, NONE, filled(191, "", 1, ""), NONE, NULL).status, KR_ERR_ARGUMENT, "at most 190");
}

KR_TEST(rsa_aes_unwraps_with_any_size_of_aes_key)
{
    kr_key *oaep = MADE(kr_key_generate, software(), "RSA-OAEP", WITH("hash", "SHA-1"));
    kr_key *both = MADE(kr_key_using, oaep, "RSA-AES-KWP", WITH("hash", "SHA-1"));
    for (kr_names name = KR_NAMES("AES-128-KWP", "AES-192-KWP", "AES-256-KWP"); *name != NULL; name++) {
        kr_key *kek = MADE(kr_key_generate, software(), *name, NULL);
        kr_span head = test_must(test_encrypt(oaep, NONE, test_export_private(kek, "raw"), NONE, NULL));
        kr_span tail = test_must(test_encrypt(kek, NONE, TEXT, NONE, NULL));
        KR_EXPECT(test_gives(test_decrypt(both, NONE, test_join(head, tail), NONE, NULL), TEXT), *name);
        kr_span no_key = test_must(test_encrypt(oaep, NONE, TEXT, NONE, NULL));
        KR_EXPECT_ERROR(test_decrypt(both, NONE, test_join(no_key, tail), NONE, NULL).status, KR_ERR_AUTH, "wrong key");
    }
}

KR_TEST(ecies_reads_the_worked_example)
{
    kr_key *key = test_import(software(), "ECIES-P256", "raw", filled(32, "", 0, "02"), NULL);
    kr_span sealed = test_hex("025ecbe4d1a6330a44c8f7ef951d4bf165e6c6b721efada985fb41661bc6e7fd6c"
                              "72666daf536fd7a9644f74376779ca9737ad90916407dd");
    KR_EXPECT(test_gives(test_decrypt(key, NONE, sealed, NONE, NULL), TEXT), "d = 2, r = 3");
    KR_EXPECT(test_decrypt(key, NONE, test_flip(sealed, 0), NONE, NULL).status == KR_ERR_AUTH, "-R");
}

KR_TEST(padding_is_added_only_when_asked)
{
    kr_key *key = MADE(kr_key_generate, software(), "AES-128-CBC", WITH("padding", "pkcs7"));
    kr_key *bare = MADE(kr_key_using, key, NULL, WITH("padding", "none"));
    kr_span iv = filled(16, "", 7, "");
    for (size_t len = 0; len <= 33; len++) {
        kr_span text = filled(len, "", 0, ""), hidden = test_must(test_encrypt(key, iv, text, NONE, NULL));
        kr_span padding = filled(16 - len % 16, "", (uint8_t)(16 - len % 16), "");
        KR_EXPECT(test_gives(test_decrypt(bare, iv, hidden, NONE, NULL), test_join(text, padding)), "PKCS#7");
        KR_EXPECT(test_gives(test_decrypt(key, iv, hidden, NONE, NULL), text), "round trip");
        kr_span unpadded = test_must(test_encrypt(bare, iv, filled(len / 16 * 16, "", 0, ""), NONE, NULL));
        KR_EXPECT(test_decrypt(key, iv, unpadded, NONE, NULL).status == KR_ERR_AUTH, "bad padding");
    }
    KR_EXPECT_ERROR(import_status(software(), "AES-128-XTS", "raw", filled(32, "", 1, "")), KR_ERR_ARGUMENT, "differ");
}

KR_TEST(chacha20_takes_either_nonce)
{
    uint64_t seed = 2;
    kr_span secret = test_bytes(&seed, 32), nonce = test_bytes(&seed, 12), text = test_bytes(&seed, 150);
    kr_key *key = test_import(software(), "ChaCha20", "raw", secret, NULL);
    uint8_t expected[150];
    crypto_stream_chacha20_ietf_xor(expected, text.data, text.len, nonce.data, secret.data);
    KR_EXPECT(test_gives(test_encrypt(key, nonce, text, NONE, NULL), kr_span_of(expected, text.len)), "12 bytes");
    nonce.len = 8;
    crypto_stream_chacha20_xor(expected, text.data, text.len, nonce.data, secret.data);
    KR_EXPECT(test_gives(test_encrypt(key, nonce, text, NONE, NULL), kr_span_of(expected, text.len)), "8 bytes");
}

KR_TEST(kdfs_name_what_they_lack)
{
    const struct {
        const char *algorithm;
        const kr_options *options;
        const char *message;
    } cases[] = {
        {"PBKDF2", NULL, "salt"},
        {"PBKDF2", WITH("salt", "s", "iterations", "0"), "iterations"},
        {"HKDF", WITH("length", "8161"), "at most 8160"},
        {"Argon2id", WITH("salt", "short"), "16 bytes"},
        {"Argon2id", WITH("salt", "sixteen bytes...", "memory", "5000000"), "memory"},
        {"Argon2id", WITH("salt", "sixteen bytes...", "length", "8"), "at least 16"},
    };
    for (size_t i = 0; i < KR_COUNT(cases); i++) {
        kr_key *key = test_import(software(), cases[i].algorithm, "raw", TEXT, NULL), *derived = NULL;
        KR_EXPECT_ERROR(kr_derive(key, "HMAC-SHA256", cases[i].options, &derived), KR_ERR_ARGUMENT, cases[i].message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_points_and_scalars_are_refused),
        cmocka_unit_test(a_compressed_point_is_read_and_a_hybrid_one_is_not),
        cmocka_unit_test(an_all_zero_agreement_is_refused),
        cmocka_unit_test(ed25519_is_strict_everywhere),
        cmocka_unit_test(halves_must_match),
        cmocka_unit_test(rsa_numbers_are_checked_and_completed),
        cmocka_unit_test(the_verifier_fixes_length_encoding_and_parameters),
        cmocka_unit_test(rsa_padding_must_fit),
        cmocka_unit_test(a_ready_digest_signs_like_its_message),
        cmocka_unit_test(an_oaep_label_binds_one_message),
        cmocka_unit_test(rsa_aes_unwraps_with_any_size_of_aes_key),
        cmocka_unit_test(ecies_reads_the_worked_example),
        cmocka_unit_test(padding_is_added_only_when_asked),
        cmocka_unit_test(chacha20_takes_either_nonce),
        cmocka_unit_test(kdfs_name_what_they_lack),
    };
    return cmocka_run_group_tests(tests, NULL, TEST_TEARDOWN);
}

/* The four policies. */
#include <openssl/evp.h>

#include "api/api.h"
#include "calls.h"

#define TEXT KR_LITERAL("sixteen bytes...")

static const char *const policies[] = {"default", "legacy", "no-native", "approved"};

static kr_provider *under(const char *policy, const char *uri)
{
    return test_open(uri, WITH("policy", policy));
}

static kr_status compute(const kr_key *key)
{
    if (key->algorithm->kind == KR_KIND_SIGNATURE || key->algorithm->kind == KR_KIND_MAC) {
        return test_sign(key, TEXT, NULL).status;
    }
    test_result sealed = test_encrypt(key, NONE, TEXT, NONE, NULL);
    return sealed.status == KR_OK ? test_decrypt(key, NONE, sealed.bytes, NONE, NULL).status : sealed.status;
}

/* Whatever the verdict, the key can be held and exported. */
KR_TEST(each_policy_computes_what_it_says)
{
    const struct {
        const char *algorithm;
        const kr_options *options;
        const char *allowed; /* A letter for each policy above. */
    } cases[] = {
        {"AES-256-GCM", NULL, "yyyy"},
        {"AES-256-KW", NULL, "yyyy"},
        {"Ed25519", NULL, "yyyy"},
        {"HMAC-SHA1", NULL, "yyyy"},
        {"RSA-AES-KWP", NULL, "yyyy"},
        {"3DES-ECB", NULL, "nynn"},
        {"RSA-PSS", WITH("bits", "1024"), "nynn"},
        {"RSA-AES-KWP", WITH("bits", "1024"), "nynn"},
        {"ECDSA-P256", WITH("hash", "SHA-1"), "nynn"},
        {"RSA-PKCS1v15-Encrypt", NULL, "nynn"},
        {"XChaCha20-Poly1305", NULL, "yyyn"},
        {"ECDSA-secp256k1", NULL, "yyyn"},
        {"HPKE-P256-SHA256-AES-128-GCM", NULL, "yyyn"},
        {"AEZ", NULL, "yynn"},
    };
    for (size_t i = 0; i < KR_COUNT(cases); i++) {
        kr_key *original = MADE(kr_key_generate, under("legacy", "software"), cases[i].algorithm, cases[i].options);
        for (size_t p = 0; p < KR_COUNT(policies); p++) {
            kr_key *key = test_copy(original, under(policies[p], "software"), cases[i].options);
            if (cases[i].allowed[p] == 'y') {
                KR_EXPECT_OK(compute(key));
            } else {
                KR_EXPECT_ERROR(compute(key), KR_ERR_POLICY, "allows it");
            }
            KR_EXPECT_OK(compute(test_copy(key, original->provider, cases[i].options)));
        }
    }
}

KR_TEST(policy_decides_who_computes)
{
    for (size_t p = 2; p < KR_COUNT(policies); p++) {
        kr_buf *list = NULL;
        KR_EXPECT_OK(kr_provider_algorithms(under(policies[p], "software"), &list));
        const char *json = (const char *)kr_buf_data(list);
        KR_EXPECT(strstr(json, "AES-256-GCM") != NULL && strstr(json, "\"native\"") == NULL, policies[p]);
        KR_EXPECT((strstr(json, "\"sodium\"") != NULL) == (strcmp(policies[p], "no-native") == 0), policies[p]);
        kr_buf_free(list);
    }
    kr_key *key = NULL;
    KR_EXPECT_ERROR(kr_key_generate(under("approved", "sodium"), "Ed25519", NULL, &key), KR_ERR_POLICY, "sodium");
    KR_EXPECT_ERROR(kr_key_generate(under("no-native", "native"), "AEZ", NULL, &key), KR_ERR_POLICY, "native");
}

KR_TEST(require_fips_needs_the_fips_provider)
{
    kr_provider *provider = NULL;
    if (EVP_default_properties_is_fips_enabled(NULL)) {
        skip();
    }
    for (kr_names uri = KR_NAMES("software", "openssl"); *uri != NULL; uri++) {
        KR_EXPECT_ERROR(kr_provider_open(*uri, WITH("policy", "approved", "require_fips", "true"), &provider),
                        KR_ERR_POLICY, "FIPS provider is not active");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_policy_computes_what_it_says),
        cmocka_unit_test(policy_decides_who_computes),
        cmocka_unit_test(require_fips_needs_the_fips_provider),
    };
    return cmocka_run_group_tests(tests, NULL, TEST_TEARDOWN);
}

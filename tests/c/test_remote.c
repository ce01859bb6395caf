/* The remote provider's paths, against a server in this process, where the sanitizers can watch both. What the calls
 * mean is tested through Python. */
#include "site.h"

static void expect_in_result(kr_key *key, const char *command, const kr_options *options, const char *text)
{
    kr_buf *json;
    KR_EXPECT_OK(kr_key_manage(key, command, options, &json));
    KR_EXPECT(strstr((const char *)json->data, text) != NULL, (const char *)json->data);
    kr_buf_free(json);
}

static void use_a_symmetric_key(kr_provider *kms)
{
    const kr_span text = KR_LITERAL("text");
    kr_key *key = MADE(kr_key_generate, kms, "AES-256-GCM", WITH("name", "orders", "tag", "eu")), *none;
    kr_span box = test_must(test_encrypt(key, NONE, text, text, NULL));
    expect_in_result(key, "rotate", NULL, "\"name\":\"orders\"");
    expect_in_result(key, "set", WITH("attribute", "x-note", "value", "hello"), "\"x-note\":\"hello\"");
    expect_in_result(key, "grants", NULL, "[]");
    KR_EXPECT(test_gives(test_decrypt(MADE(kr_key_open, kms, "orders", NULL), NONE, box, text, NULL), text), "older");
    KR_EXPECT(test_decrypt(key, NONE, box, NONE, NULL).status == KR_ERR_AUTH, "no generation opens it");
    KR_EXPECT(kr_key_generate(kms, "Ed25519", WITH("name", "orders"), &none) != KR_OK && none == NULL, "name taken");
    kr_buf *list;
    KR_EXPECT_OK(kr_provider_keys(kms, WITH("name", "orders"), &list));
    KR_EXPECT(strstr((const char *)list->data, "\"tags\":[\"eu\"]") != NULL, (const char *)list->data);
    kr_buf_free(list);
    KR_EXPECT_OK(kr_key_destroy(key));
}

static void use_pairs(kr_provider *kms)
{
    const kr_span text = KR_LITERAL("text");
    kr_key *local = MADE(kr_key_generate, test_open("software", NULL), "ECDSA-P256", WITH("encoding", "raw"));
    kr_key *key = test_copy(local, kms, WITH("encoding", "raw", "extractable", "true"));
    KR_EXPECT_OK(test_verify(local, text, test_must(test_sign(key, text, NULL)), NULL));
    KR_EXPECT_OK(test_verify(key, text, test_must(test_sign(local, text, NULL)), NULL));
    KR_EXPECT(kr_span_equal(test_export_private(key, "raw"), test_export_private(local, "raw")), "exported");
    KR_EXPECT_OK(kr_key_destroy(key));

    kr_key *ours = MADE(kr_key_generate, kms, "X25519", NULL), *theirs = MADE(kr_key_generate, kms, "X25519", NULL);
    KR_EXPECT(kr_span_equal(test_export_private(MADE(kr_agree, ours, theirs, NULL), "raw"),
                            test_export_private(MADE(kr_agree, theirs, ours, NULL), "raw")),
              "agreed");
}

KR_TEST(each_transport_serves_the_calls)
{
    const char *identity = test_identity("admin");
    kr_provider *providers[] = {
        test_open(site.kmip, WITH("identity", identity)),
        test_open(site.kmip, WITH("identity", identity, "version", "1.4")),
        test_open(site.https, WITH("identity", identity, "encoding", "json")),
        test_open(site.https, WITH("identity", identity, "encoding", "xml")),
    };
    for (size_t i = 0; i < KR_COUNT(providers); i++) {
        use_a_symmetric_key(providers[i]);
        use_pairs(providers[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_transport_serves_the_calls)};
    return cmocka_run_group_tests(tests, test_start_site, test_stop_site);
}

/* The front door: what a C caller can get wrong. */
#include "support.h"

static kr_key *generate(const char *algorithm)
{
    kr_provider *provider = NULL;
    kr_key *key = NULL;
    KR_EXPECT_OK(kr_provider_open("software", NULL, &provider));
    KR_EXPECT_OK(kr_key_generate(provider, algorithm, NULL, &key));
    kr_provider_free(provider); /* The key keeps it alive. */
    return key;
}

KR_TEST(null_is_an_error_or_nothing)
{
    kr_provider *provider = NULL;
    kr_key *key = generate("AES-256-GCM"), *made = key;
    kr_buf *buf = NULL;
    uint8_t out[64];
    size_t len = 1;
    KR_EXPECT_ERROR(kr_provider_open(NULL, NULL, &provider), KR_ERR_ARGUMENT, "`uri` is NULL");
    KR_EXPECT_ERROR(kr_provider_open("software", NULL, NULL), KR_ERR_ARGUMENT, "`out` is NULL");
    KR_EXPECT_ERROR(kr_key_generate(NULL, "Ed25519", NULL, &made), KR_ERR_ARGUMENT, "`provider` is NULL");
    KR_EXPECT(made == NULL, "no handle after a failure");
    KR_EXPECT_ERROR(kr_encrypt(NULL, NULL, 0, NULL, 0, NULL, out, sizeof out, &len), KR_ERR_ARGUMENT, "`key` is NULL");
    KR_EXPECT(len == 0, "no length after a failure");
    KR_EXPECT_ERROR(kr_encrypt(key, NULL, 1, NULL, 0, NULL, out, sizeof out, &len), KR_ERR_ARGUMENT, "NULL");
    KR_EXPECT_ERROR(kr_encrypt(key, out, SIZE_MAX, NULL, 0, NULL, out, sizeof out, &len), KR_ERR_ARGUMENT, "length");
    KR_EXPECT_ERROR(kr_encrypt(key, NULL, 0, NULL, 0, NULL, NULL, sizeof out, &len), KR_ERR_ARGUMENT, "NULL");
    KR_EXPECT_ERROR(kr_key_export(key, NULL, NULL, &buf), KR_ERR_ARGUMENT, "`format` is NULL");
    KR_EXPECT_ERROR(kr_server_start(NULL, &(kr_server *){NULL}), KR_ERR_ARGUMENT, "\"dir\" is required");
    KR_EXPECT_OK(kr_encrypt(key, NULL, 0, NULL, 0, NULL, out, sizeof out, &len));
    KR_EXPECT_OK(kr_decrypt(key, out, len, NULL, 0, NULL, NULL, 0, &len));
    kr_key_free(key);
    kr_key_free(NULL);
    kr_provider_free(NULL);
    kr_options_free(NULL);
    kr_digest_free(NULL);
    kr_server_free(NULL);
    kr_buf_free(NULL);
}

KR_TEST(outputs_stay_inside_their_room)
{
    kr_key *key = generate("aes_256 gcm");
    uint8_t text[40] = {1, 2, 3}, box[69] = {0}, back[40];
    size_t size, len;
    KR_EXPECT_OK(kr_output_size(key, KR_OUTPUT_ENCRYPT, sizeof text, NULL, &size));
    KR_EXPECT(size == 68, "nonce, text and tag");
    KR_EXPECT_ERROR(kr_encrypt(key, text, sizeof text, NULL, 0, NULL, box, size - 1, &len), KR_ERR_BUFFER, "needs 68");
    KR_EXPECT_OK(kr_encrypt(key, text, sizeof text, NULL, 0, NULL, box, size, &len));
    KR_EXPECT(len == size && box[size] == 0, "exact");
    box[size - 1] ^= 1;
    memset(back, 0xff, sizeof back);
    KR_EXPECT_ERROR(kr_decrypt(key, box, size, NULL, 0, NULL, back, sizeof back, &len), KR_ERR_AUTH, "altered");
    KR_EXPECT(len == 0 && memcmp(back, (uint8_t[40]){0}, sizeof back) == 0, "no plaintext");
    KR_EXPECT_ERROR(kr_decrypt(key, box, 27, NULL, 0, NULL, back, sizeof back, &len), KR_ERR_AUTH, "too short");
    KR_EXPECT_ERROR(kr_output_size(key, (kr_output_kind)0, 0, NULL, &size), KR_ERR_ARGUMENT, "kr_output_kind");
    kr_key_free(key);
}

KR_TEST(wrong_names_and_uses_are_explained)
{
    kr_provider *provider = NULL;
    kr_key *signer = generate("Ed25519"), *other = NULL;
    uint8_t out[64];
    size_t len;
    KR_EXPECT_ERROR(kr_provider_open("pkcs12:pin-value=1234", NULL, &provider), KR_ERR_ARGUMENT, "\"pkcs12\";");
    KR_EXPECT_ERROR(kr_key_using(signer, "Ed2519", NULL, &other), KR_ERR_UNSUPPORTED, "nearest is \"Ed25519\"");
    KR_EXPECT_ERROR(kr_key_using(signer, "SealedBox", NULL, &other), KR_ERR_POLICY, "keeps its purpose");
    KR_EXPECT_ERROR(kr_encrypt(signer, NULL, 0, NULL, 0, NULL, out, sizeof out, &len), KR_ERR_ARGUMENT, "sign and");
    KR_EXPECT_OK(kr_key_public(signer, &other));
    KR_EXPECT_ERROR(kr_sign(other, NULL, 0, NULL, out, sizeof out, &len), KR_ERR_ARGUMENT, "needs a private key");
    KR_EXPECT_OK(kr_key_destroy(signer));
    KR_EXPECT_ERROR(kr_sign(signer, NULL, 0, NULL, out, sizeof out, &len), KR_ERR_STATE, "destroyed");
    kr_key_free(signer);
    kr_key_free(other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(null_is_an_error_or_nothing),
        cmocka_unit_test(outputs_stay_inside_their_room),
        cmocka_unit_test(wrong_names_and_uses_are_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

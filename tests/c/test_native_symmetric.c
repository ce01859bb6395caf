/* The native AES, AEZ and BLAKE3 kernels on every CPU path: known answers, and OpenSSL as an independent peer. */
#include <openssl/evp.h>
#include <sodium.h>
#include <stdio.h>

#include "base/encoding.h"
#include "model/provider.h"
#include "providers/native/aez/aez.h"
#include "vectors.h"

static const char *const paths[] = {"portable", "aes", "aes,avx2", "aes,avx2,vaes", "aes,avx2,vaes,avx512"};

typedef void path_check(kr_provider *provider);

/* On a processor without some feature, a path falls back to the one before it. */
static void on_each_path(kr_cpu needs, path_check *check)
{
    if (!kr_cpu_has(kr_cpu_detect(), needs)) {
        print_message("skipped: this processor has no AES instructions\n");
        skip();
    }
    for (size_t i = needs != 0 ? 1 : 0; i < KR_COUNT(paths); i++) {
        kr_provider *provider = NULL;
        kr_options *options = TEST_OPTIONS("cpu", paths[i]);
        KR_EXPECT_OK(kr_provider_open("native", options, &provider));
        kr_options_free(options);
        check(provider);
        kr_provider_free(provider);
    }
}

/* A `tag_len` of SIZE_MAX is none. */
static kr_key *import(kr_provider *provider, const char *algorithm, kr_span secret, size_t tag_len)
{
    kr_key *key = NULL;
    kr_options *options = TEST_OPTIONS("format", "raw");
    if (tag_len != SIZE_MAX) {
        KR_EXPECT_OK(kr_options_set_size(options, "tag_length", tag_len));
    }
    KR_EXPECT_OK(kr_key_import(provider, algorithm, secret.data, secret.len, options, &key));
    kr_options_free(options);
    return key;
}

typedef struct {
    const char *name;
    const kr_span *nonce; /* NULL for key wrap. */
    kr_span aad, plaintext, sealed;
} message;

static kr_status decrypt(const kr_key *key, const message *m, uint8_t *out, size_t capacity, size_t *len)
{
    if (m->nonce == NULL) {
        return kr_decrypt(key, m->sealed.data, m->sealed.len, NULL, 0, NULL, out, capacity, len);
    }
    return kr_decrypt_with_nonce(key, m->nonce->data, m->nonce->len, m->sealed.data, m->sealed.len, m->aad.data,
                                 m->aad.len, NULL, out, capacity, len);
}

/* Outputs start at an odd address and end where their allocation does, so that ASan sees one byte too many. */
static void expect_both_ways(const kr_key *key, const message *m)
{
    size_t len = 0, room = 0;
    uint8_t *block = kr_alloc(m->sealed.len + 1), *out = block + 1;
    KR_EXPECT(block != NULL, m->name);
    KR_EXPECT_OK(m->nonce == NULL
                     ? kr_encrypt(key, m->plaintext.data, m->plaintext.len, NULL, 0, NULL, out, m->sealed.len, &len)
                     : kr_encrypt_with_nonce(key, m->nonce->data, m->nonce->len, m->plaintext.data, m->plaintext.len,
                                             m->aad.data, m->aad.len, NULL, out, m->sealed.len, &len));
    KR_EXPECT(kr_span_equal(kr_span_of(out, len), m->sealed), m->name);
    KR_EXPECT_OK(kr_output_size(key, KR_OUTPUT_DECRYPT, m->sealed.len, NULL, &room));
    out += m->sealed.len - room;
    KR_EXPECT_OK(decrypt(key, m, out, room, &len));
    KR_EXPECT(kr_span_equal(kr_span_of(out, len), m->plaintext), m->name);
    kr_free(block);
}

static void expect_refusal(const kr_key *key, const message *m)
{
    size_t len = 1;
    uint8_t *out = kr_alloc(m->sealed.len);
    KR_EXPECT(out != NULL, m->name);
    KR_EXPECT(decrypt(key, m, out, m->sealed.len, &len) == KR_ERR_AUTH, m->name);
    KR_EXPECT(len == 0 && sodium_is_zero(out, m->sealed.len), m->name);
    kr_free(out);
}

/* ---- Known answers ---- */

static void run_cipher_vector(const test_vector *vector, void *provider)
{
    bool aead = vector_has(vector, "nonce");
    kr_span none = {0}, nonce = aead ? vector_bytes(vector, "nonce") : none;
    kr_span tag = aead ? vector_bytes(vector, "tag") : none;
    kr_builder sealed = {0};
    kr_add_span(&sealed, vector_bytes(vector, "ct"));
    kr_add_span(&sealed, tag);
    KR_EXPECT(kr_builder_span(&sealed).data != NULL, vector->id);
    message m = {vector->id, aead ? &nonce : NULL, aead ? vector_bytes(vector, "aad") : none,
                 vector_bytes(vector, vector->valid ? "pt" : "ct"), kr_builder_span(&sealed)};
    kr_key *key = import(provider, vector->alg, vector_bytes(vector, "key"), aead ? tag.len : SIZE_MAX);
    (vector->valid ? expect_both_ways : expect_refusal)(key, &m);
    kr_key_free(key);
    kr_builder_release(&sealed);
}

static void check_gcm_and_wrap_vectors(kr_provider *provider)
{
    test_each_vector("aes-gcm/aes-gcm.jsonl", run_cipher_vector, provider);
    test_each_vector("aes-kw/kw.jsonl", run_cipher_vector, provider);
    test_each_vector("aes-kw/kwp.jsonl", run_cipher_vector, provider);
}

/* Most cases bind a list of strings, which only the kernel takes. */
static void run_aez_vector(const test_vector *vector, void *context)
{
    const kr_provider *provider = context;
    kr_span ad[8], key = vector_bytes(vector, "key"), sealed = vector_bytes(vector, "ct");
    kr_aez_tweak tweak = {(size_t)vector_int(vector, "tau"), vector_bytes(vector, "nonce"), ad, 0};
    KR_FOR_EACH(entry, kr_json_get(vector->json, "ad")) {
        uint8_t *bytes = kr_arena_alloc(vector->arena, entry->text.len / 2);
        KR_EXPECT(tweak.ad_count < KR_COUNT(ad) && bytes != NULL && kr_hex_decode(entry->text, bytes), vector->id);
        ad[tweak.ad_count++] = kr_span_of(bytes, entry->text.len / 2);
    }
    kr_aez aez;
    uint8_t extracted[KR_AEZ_KEY], *out = kr_arena_alloc(vector->arena, sealed.len);
    KR_EXPECT(out != NULL && crypto_generichash(extracted, KR_AEZ_KEY, key.data, key.len, NULL, 0) == 0, vector->id);
    kr_aez_init(&aez, provider->cpu, key.len == KR_AEZ_KEY ? key.data : extracted);
    KR_EXPECT((sealed.len >= tweak.tau && kr_aez_decrypt(&aez, &tweak, sealed, out)) == vector->valid, vector->id);
    if (vector->valid) {
        kr_span plaintext = vector_bytes(vector, "pt");
        KR_EXPECT(kr_span_equal(kr_span_of(out, sealed.len - tweak.tau), plaintext), vector->id);
        kr_aez_encrypt(&aez, &tweak, plaintext, out);
        KR_EXPECT(kr_span_equal(kr_span_of(out, sealed.len), sealed), vector->id);
    }
    if (tweak.ad_count == 1) {
        kr_key *handle = import(context, "AEZ", key, tweak.tau);
        message m = {vector->id, &tweak.nonce, ad[0], vector_bytes(vector, vector->valid ? "pt" : "ct"), sealed};
        (vector->valid ? expect_both_ways : expect_refusal)(handle, &m);
        kr_key_free(handle);
    }
}

static void run_blake3_vector(const test_vector *vector, void *provider)
{
    kr_span expected = vector_bytes(vector, "out"),
            data = vector_bytes(vector, vector_has(vector, "ikm") ? "ikm" : "msg");
    kr_options *options = NULL;
    kr_buf *hash = NULL;
    KR_EXPECT_OK(kr_options_new(&options));
    KR_EXPECT_OK(kr_options_set_size(options, "length", expected.len));
    if (strcmp(vector->op, "hash") != 0) {
        bool keyed = vector_has(vector, "key");
        kr_span value = vector_bytes(vector, keyed ? "key" : "ctx");
        KR_EXPECT_OK(kr_options_set_bytes(options, keyed ? "key" : "context", value.data, value.len));
    }
    KR_EXPECT_OK(kr_hash(provider, "BLAKE3", data.data, data.len, options, &hash));
    KR_EXPECT(kr_span_equal(kr_buf_span(hash), expected), vector->id);
    kr_buf_free(hash);
    kr_options_free(options);
}

static void check_portable_vectors(kr_provider *provider)
{
    test_each_vector("aes-gcm-siv/aes-gcm-siv.jsonl", run_cipher_vector, provider);
    test_each_vector("aez/encrypt.jsonl", run_aez_vector, provider);
    test_each_vector("blake3/blake3.jsonl", run_blake3_vector, provider);
}

KR_TEST(gcm_and_key_wrap_give_the_known_answers)
{
    (void)test_shared_path("vectors");
    on_each_path(KR_CPU_AES, check_gcm_and_wrap_vectors);
}

KR_TEST(gcm_siv_aez_and_blake3_give_the_known_answers)
{
    (void)test_shared_path("vectors");
    on_each_path(0, check_portable_vectors);
}

/* ---- Against OpenSSL ---- */

enum { LONGEST = 70001 };
static uint8_t noise[LONGEST + 512], expected[LONGEST + 64];

/* Every length through two batches of the widest kernel, then some on either side of later boundaries. */
static size_t next_length(size_t len)
{
    static const size_t later[] = {767, 768, 769, 4095, 4096, 4097, 65536, LONGEST};
    for (size_t i = 0; len >= 560 && i < KR_COUNT(later); i++) {
        if (later[i] > len) {
            return later[i];
        }
    }
    return len + 1;
}

/* Bytes at any alignment. */
static kr_span some_noise(uint64_t *seed, size_t len)
{
    return kr_span_of(noise + test_random(seed) % 512, len);
}

static kr_span openssl_seal(const char *name, kr_span key, const message *m, size_t tag_len)
{
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(NULL, name, NULL);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int len = 0, more = 0;
    KR_EXPECT(cipher != NULL && context != NULL && EVP_EncryptInit_ex2(context, cipher, NULL, NULL, NULL), name);
    KR_EXPECT(m->nonce == NULL || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_IVLEN, (int)m->nonce->len, NULL),
              name);
    KR_EXPECT(EVP_EncryptInit_ex2(context, NULL, key.data, m->nonce != NULL ? m->nonce->data : NULL, NULL), name);
    KR_EXPECT(m->nonce == NULL || EVP_EncryptUpdate(context, NULL, &more, m->aad.data, (int)m->aad.len), name);
    KR_EXPECT(EVP_EncryptUpdate(context, expected, &len, m->plaintext.data, (int)m->plaintext.len), name);
    KR_EXPECT(EVP_EncryptFinal_ex(context, expected + len, &more), name);
    KR_EXPECT(tag_len == 0 || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, (int)tag_len, expected + len), name);
    EVP_CIPHER_CTX_free(context);
    EVP_CIPHER_free(cipher);
    return kr_span_of(expected, (size_t)len + tag_len);
}

static void compare(kr_provider *provider, const char *ours, const char *theirs, message *m, size_t tag_len,
                    uint64_t *seed)
{
    char name[64], algorithm[32], peer[32];
    size_t bits = 128 + 64 * (test_random(seed) % 3);
    (void)snprintf(algorithm, sizeof algorithm, "AES-%zu-%s", bits, ours);
    (void)snprintf(peer, sizeof peer, "AES-%zu-%s", bits, theirs);
    (void)snprintf(name, sizeof name, "%s, %zu bytes", algorithm, m->plaintext.len);
    kr_span secret = some_noise(seed, bits / 8);
    kr_key *key = import(provider, algorithm, secret, tag_len > 0 ? tag_len : SIZE_MAX);
    message sealed = {name, m->nonce, m->aad, m->plaintext, openssl_seal(peer, secret, m, tag_len)};
    expect_both_ways(key, &sealed);
    KR_EXPECT(sealed.sealed.len > 0, name);
    expected[test_random(seed) % sealed.sealed.len] ^= 1 << test_random(seed) % 8;
    expect_refusal(key, &sealed);
    kr_key_free(key);
}

static void check_against_openssl(kr_provider *provider)
{
    static const size_t tag_lens[] = {16, 16, 16, 15, 14, 13, 12, 8, 4};
    uint64_t seed = 3;
    test_random_fill(&seed, noise, sizeof noise);
    for (size_t len = 0; len <= LONGEST; len = next_length(len)) {
        kr_span nonce = some_noise(&seed, test_random(&seed) % 2 ? 12 : 1 + test_random(&seed) % 128);
        message m = {NULL, &nonce, some_noise(&seed, test_random(&seed) % 600), some_noise(&seed, len)};
        compare(provider, "GCM", "GCM", &m, tag_lens[test_random(&seed) % KR_COUNT(tag_lens)], &seed);
        m = (message){.plaintext = m.plaintext};
        if (len >= 16 && len % 8 == 0) {
            compare(provider, "KW", "WRAP", &m, 0, &seed);
        }
        if (len > 0 && len <= 4097) {
            compare(provider, "KWP", "WRAP-PAD", &m, 0, &seed);
        }
    }
}

KR_TEST(gcm_and_key_wrap_agree_with_openssl)
{
    on_each_path(KR_CPU_AES, check_against_openssl);
}

/* ---- Bad input ---- */

static void check_wrap_lengths(kr_provider *provider)
{
    uint8_t out[64];
    size_t len;
    kr_key *kw = import(provider, "AES-128-KW", kr_span_of(noise, 16), SIZE_MAX);
    kr_key *kwp = import(provider, "AES-128-KWP", kr_span_of(noise, 16), SIZE_MAX);
    KR_EXPECT_ERROR(kr_encrypt(kw, noise, 8, NULL, 0, NULL, out, sizeof out, &len), KR_ERR_ARGUMENT, "16");
    KR_EXPECT_ERROR(kr_encrypt(kw, noise, 17, NULL, 0, NULL, out, sizeof out, &len), KR_ERR_ARGUMENT, "multiple of 8");
    KR_EXPECT_ERROR(kr_encrypt(kwp, NULL, 0, NULL, 0, NULL, out, sizeof out, &len), KR_ERR_ARGUMENT, "at least");
    for (size_t wrapped_len = 0; wrapped_len <= 33; wrapped_len++) {
        message m = {"noise", .sealed = kr_span_of(noise, wrapped_len)};
        expect_refusal(kw, &m);
        expect_refusal(kwp, &m);
    }
    kr_key_free(kw);
    kr_key_free(kwp);
}

KR_TEST(key_wrap_refuses_wrong_lengths)
{
    on_each_path(KR_CPU_AES, check_wrap_lengths);
}

KR_TEST(gcm_is_not_offered_without_aes_instructions)
{
    kr_provider *provider = NULL;
    kr_key *key = NULL;
    kr_options *options = TEST_OPTIONS("cpu", "portable");
    KR_EXPECT_OK(kr_provider_open("native", options, &provider));
    KR_EXPECT_ERROR(kr_key_generate(provider, "AES-256-GCM", NULL, &key), KR_ERR_UNSUPPORTED, "AES-256-GCM");
    KR_EXPECT_ERROR(kr_key_generate(provider, "AES-256-KW", NULL, &key), KR_ERR_UNSUPPORTED, "AES-256-KW");
    kr_options_free(options);
    kr_provider_free(provider);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gcm_and_key_wrap_give_the_known_answers),
        cmocka_unit_test(gcm_siv_aez_and_blake3_give_the_known_answers),
        cmocka_unit_test(gcm_and_key_wrap_agree_with_openssl),
        cmocka_unit_test(key_wrap_refuses_wrong_lengths),
        cmocka_unit_test(gcm_is_not_offered_without_aes_instructions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

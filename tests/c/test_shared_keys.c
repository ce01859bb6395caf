/* A key is prepared once: many threads may use it at the same time, and its handles may be freed in any order. */
#include <pthread.h>

#include "api/api.h"
#include "calls.h"

enum { THREADS = 4, ROUNDS = 20 };

typedef struct {
    const kr_key *key;
    uint64_t seed;
    size_t good;
} worker;

/* cmocka's failures belong to the main thread, so a worker only counts. */
static bool round_trip(const kr_key *key, uint64_t *seed)
{
    kr_key *half = NULL;
    if (key->type != KR_KEY_SYMMETRIC && kr_key_public(key, &half) != KR_OK) {
        return false;
    }
    kr_kind kind = key->algorithm->kind;
    size_t len = kind == KR_KIND_PUBLIC_ENCRYPTION || kind == KR_KIND_WRAP ? 64 : 1 << 15; /* Long enough to overlap. */
    kr_span text = test_bytes(seed, len), iv = kind == KR_KIND_CIPHER ? test_bytes(seed, 16) : NONE;
    bool ok;
    if (kind == KR_KIND_SIGNATURE || kind == KR_KIND_MAC) {
        ok = test_verify(half != NULL ? half : key, text, test_sign(key, text, NULL).bytes, NULL) == KR_OK;
    } else {
        kr_span sealed = test_encrypt(half != NULL ? half : key, iv, text, NONE, NULL).bytes;
        ok = test_gives(test_decrypt(key, iv, sealed, NONE, NULL), text);
    }
    kr_key_free(half);
    test_release();
    return ok;
}

static void *work(void *argument)
{
    worker *self = argument;
    for (size_t i = 0; i < ROUNDS; i++) {
        self->good += round_trip(self->key, &self->seed);
    }
    return NULL;
}

KR_TEST(threads_share_one_key)
{
    for (kr_names name = KR_NAMES("AES-256-GCM", "ChaCha20-Poly1305", "AES-128-CTR", "AES-256-KW", "HMAC-SHA256",
                                  "Ed25519", "ECDSA-P256", "RSA-PSS", "RSA-OAEP", "HPKE-P256-SHA256-AES-128-GCM");
         *name != NULL; name++) {
        KR_FOR_EACH_OFFER(offer, *name) {
            if (strchr(offer.name, ',') != NULL) {
                continue;
            }
            const kr_key *key = MADE(kr_key_generate, offer.provider, *name, NULL);
            pthread_t threads[THREADS];
            worker workers[THREADS];
            for (size_t i = 0; i < THREADS; i++) {
                workers[i] = (worker){key, i};
                KR_EXPECT(pthread_create(&threads[i], NULL, work, &workers[i]) == 0, *name);
            }
            for (size_t i = 0; i < THREADS; i++) {
                KR_EXPECT(pthread_join(threads[i], NULL) == 0 && workers[i].good == ROUNDS, *name);
            }
        }
    }
}

KR_TEST(handles_outlive_their_source)
{
    for (kr_names name = KR_NAMES("Ed25519", "ECDSA-P256", "RSA-PSS"); *name != NULL; name++) {
        KR_FOR_EACH_OFFER(offer, *name) {
            kr_key *source = NULL;
            KR_EXPECT_OK(kr_key_generate(offer.provider, *name, NULL, &source));
            kr_key *signer = MADE(kr_key_using, source, NULL, NULL);
            kr_key *first = MADE(kr_key_public, source), *second = MADE(kr_key_public, source);
            kr_key_free(source);
            kr_span signature = test_must(test_sign(signer, NONE, NULL));
            KR_EXPECT_OK(test_verify(first, NONE, signature, NULL));
            KR_EXPECT_OK(test_verify(second, NONE, signature, NULL));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_one_key),
        cmocka_unit_test(handles_outlive_their_source),
    };
    return cmocka_run_group_tests(tests, NULL, TEST_TEARDOWN);
}

/* A token's main paths in C, so that the sanitizers see them. The Python tests have the detail. */
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "calls.h"
#include "providers/pkcs11/cryptoki.h"

#define PIN "1234"
#define TEXT KR_LITERAL("sixteen bytes...")

static char module_path[PATH_MAX], folder[PATH_MAX];
static void *module;

static void make_token(void)
{
    CK_FUNCTION_LIST *calls = NULL;
    CK_SESSION_HANDLE session = 0;
    CK_UTF8CHAR label[32], pin[] = PIN;
    CK_C_GetFunctionList get_calls = (CK_C_GetFunctionList)dlsym(module, "C_GetFunctionList");
    memset(label, ' ', sizeof label);
    KR_EXPECT(get_calls != NULL && get_calls(&calls) == CKR_OK && calls->C_Initialize(NULL) == CKR_OK &&
                  calls->C_InitToken(0, pin, 4, label) == CKR_OK &&
                  calls->C_OpenSession(0, CKF_SERIAL_SESSION | CKF_RW_SESSION, NULL, NULL, &session) == CKR_OK &&
                  calls->C_Login(session, CKU_SO, pin, 4) == CKR_OK && calls->C_InitPIN(session, pin, 4) == CKR_OK &&
                  calls->C_Finalize(NULL) == CKR_OK,
              "a new token");
}

static kr_provider *open_new_token(void)
{
    char text[2 * PATH_MAX];
    module = dlopen(module_path, RTLD_NOW);
    if (module == NULL) {
        print_message("SoftHSM 2 was not installed when this was built\n");
        skip();
    }
    (void)snprintf(folder, sizeof folder, "%s/keyrail-token-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    KR_EXPECT(mkdtemp(folder) != NULL, folder);
    (void)snprintf(text, sizeof text, "%s/conf", folder);
    FILE *conf = fopen(text, "w");
    KR_EXPECT(conf != NULL && fprintf(conf, "directories.tokendir = %s\nlog.level = ERROR\n", folder) > 0, text);
    KR_EXPECT(fclose(conf) == 0 && setenv("SOFTHSM2_CONF", text, 1) == 0, text);
    make_token();
    (void)snprintf(text, sizeof text, "pkcs11:?module-path=%s&pin-value=" PIN, module_path);
    return test_open(text, NULL);
}

static int remove_token(void **state)
{
    test_release_all(state);
    return module != NULL ? test_remove_folder(folder) : 0;
}

KR_TEST(test_each_kind_of_key)
{
    kr_provider *token = open_new_token(), *memory = test_open("software", NULL);
    kr_key *key = NULL;
    kr_buf *listing = NULL;
    for (kr_names name = KR_NAMES("RSA-PKCS1v15", "ECDSA-P521", "Ed25519"); *name != NULL; name++) {
        kr_key *reference = MADE(kr_key_generate, memory, *name, NULL);
        kr_key *copy = test_copy(reference, token, WITH("name", *name, "extractable", "true"));
        kr_key *found = MADE(kr_key_open, token, *name, NULL);
        KR_EXPECT_OK(test_verify(found, TEXT, test_must(test_sign(copy, TEXT, NULL)), NULL));
        KR_EXPECT(kr_span_equal(test_export_private(found, "jwk"), test_export_private(reference, "jwk")), *name);
    }
    for (kr_names name = KR_NAMES("AES-256-GCM", "AES-128-KW"); *name != NULL; name++) {
        key = MADE(kr_key_generate, token, *name, NULL);
        kr_span box = test_must(test_encrypt(key, NONE, TEXT, NONE, NULL));
        KR_EXPECT(test_gives(test_decrypt(key, NONE, box, NONE, NULL), TEXT), *name);
        KR_EXPECT(test_decrypt(key, NONE, test_flip(box, 3), NONE, NULL).status == KR_ERR_AUTH, *name);
        KR_EXPECT_OK(kr_key_destroy(key));
    }
    kr_key *ours = MADE(kr_key_generate, token, "ECDH-P256", NULL);
    kr_key *theirs = MADE(kr_key_generate, memory, "ECDH-P256", NULL);
    kr_span shared = test_export_private(MADE(kr_agree, ours, theirs, NULL), "raw");
    KR_EXPECT(kr_span_equal(shared, test_export_private(MADE(kr_agree, theirs, ours, NULL), "raw")), "ECDH");

    KR_EXPECT_ERROR(kr_key_open(token, "pkcs11:object=other", NULL, &key), KR_ERR_NOT_FOUND, "\"Ed25519\"");
    KR_EXPECT_ERROR(kr_key_generate(token, "Ed448", WITH("name", "Ed25519"), &key), KR_ERR_EXISTS, "Ed25519");
    KR_EXPECT_OK(kr_provider_keys(token, NULL, &listing));
    KR_EXPECT(strstr((const char *)listing->data, "ECDH-P256") != NULL, "the listing");
    kr_buf_free(listing);
}

static atomic_int signatures, failures, wrong;
static atomic_bool stopping;

static void *sign_until_stopped(void *key)
{
    while (!stopping) {
        uint8_t signature[72];
        size_t len = 0;
        kr_status status = kr_sign(key, TEXT.data, TEXT.len, NULL, signature, sizeof signature, &len);
        if (status == KR_OK) {
            status = kr_verify(key, TEXT.data, TEXT.len, signature, len, NULL);
        }
        ++*(status == KR_OK ? &signatures : status == KR_ERR_UNAVAILABLE ? &failures : &wrong);
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    }
    return NULL;
}

KR_TEST(test_sixteen_threads_outlast_a_removal)
{
    kr_key *key = MADE(kr_key_generate, open_new_token(), "ECDSA-P256", NULL);
    atomic_long *removed = dlsym(module, "removed");
    pthread_t threads[16];
    KR_EXPECT(removed != NULL, "the module's control");
    for (size_t i = 0; i < KR_COUNT(threads); i++) {
        KR_EXPECT(pthread_create(&threads[i], NULL, sign_until_stopped, key) == 0, "a thread");
    }
    for (int phase = 0; phase < 5; phase++) {
        *removed = phase % 2;
        atomic_int *progress = phase % 2 == 1 ? &failures : &signatures;
        for (int goal = *progress + 40; *progress < goal && wrong == 0;) {
            nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        }
    }
    stopping = true;
    for (size_t i = 0; i < KR_COUNT(threads); i++) {
        pthread_join(threads[i], NULL);
    }
    KR_EXPECT(wrong == 0, "every call signed, or said that the token was away");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(test_each_kind_of_key, remove_token),
        cmocka_unit_test_teardown(test_sixteen_threads_outlast_a_removal, remove_token),
    };
    (void)snprintf(module_path, sizeof module_path, "%s/../token/test_token.so", argc > 0 ? dirname(argv[0]) : ".");
    return cmocka_run_group_tests(tests, NULL, NULL);
}

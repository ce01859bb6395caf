/* Once a key is freed or destroyed, no piece of it is left in this process's writable memory. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "model/key.h"
#include "site.h"

/* A piece is a block without its ends, which clamping may change, so that one spilled register is found too. */
enum { BLOCK = 16, PIECE = BLOCK - 2, MOST_BLOCKS = 4, MASK = 0x5a, CHUNK = 1 << 16 };

/* The last blocks of a secret, masked so that they are no copy: as they are, and reversed, as big numbers hold them. */
typedef struct {
    uint8_t pieces[2 * MOST_BLOCKS][PIECE];
    size_t count;
} trace;

/* Byte by byte, or the compiler leaves a plain copy on the stack. */
static void take_trace(const kr_key *key, const char *format, volatile trace *out)
{
    kr_buf *secret;
    KR_EXPECT_OK(kr_key_export_private(key, format, NULL, &secret));
    out->count = 0;
    for (size_t end = secret->len; end >= BLOCK && out->count < KR_COUNT(out->pieces); end -= BLOCK, out->count += 2) {
        const volatile uint8_t *piece = secret->data + end - BLOCK + 1;
        for (size_t i = 0; i < PIECE; i++) {
            uint8_t masked = piece[i] ^ MASK;
            out->pieces[out->count][i] = masked;
            out->pieces[out->count + 1][PIECE - 1 - i] = masked;
        }
    }
    kr_buf_free(secret);
}

static bool holds(const uint8_t *bytes, size_t len, const uint8_t piece[PIECE])
{
    for (const uint8_t *at = bytes; (at = memchr(at, piece[0] ^ MASK, len - (size_t)(at - bytes))) != NULL; at++) {
        size_t same = 1;
        while (same < PIECE && at + same < bytes + len && (at[same] ^ MASK) == piece[same]) {
            same++;
        }
        if (same == PIECE) {
            return true;
        }
    }
    return false;
}

static bool range_holds(int memory, uintptr_t from, uintptr_t to, const trace *sought)
{
    static uint8_t chunk[CHUNK + PIECE - 1];
    bool found = false;
    for (; from < to && !found; from += CHUNK) {
        ssize_t len = pread(memory, chunk, to - from < sizeof chunk ? to - from : sizeof chunk, (off_t)from);
        if (len > 0) {
            for (size_t i = 0; i < sought->count && !found; i++) {
                found = holds(chunk, (size_t)len, sought->pieces[i]);
            }
            kr_wipe(chunk, (size_t)len);
        }
    }
    return found;
}

/* The name of a mapping that holds the trace, or NULL. */
static const char *find(const trace *sought)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip(); /* Their shadow takes terabytes. */
#endif
    static char line[512];
    const char *found = NULL;
    FILE *maps = fopen("/proc/self/maps", "r");
    int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    KR_EXPECT(maps != NULL && memory >= 0, "this process's memory");
    while (found == NULL && fgets(line, sizeof line, maps) != NULL) {
        char *rest;
        uintptr_t from = strtoumax(line, &rest, 16), to = strtoumax(rest + 1, &rest, 16);
        found = rest[2] == 'w' && range_holds(memory, from, to, sought) ? line : NULL;
    }
    close(memory);
    (void)fclose(maps);
    return found;
}

static void expect_gone(const trace *sought, const char *algorithm, const char *how)
{
    const char *place = find(sought);
    if (place != NULL) {
        fail_msg("%s (%s) is left in %s", algorithm, how, place);
    }
}

static void use(const kr_key *key, size_t text_len)
{
    uint64_t seed = 1;
    kr_kind kind = key->algorithm->kind;
    kr_span text = test_bytes(&seed, text_len);
    kr_span iv = kind == KR_KIND_CIPHER ? test_bytes(&seed, key->algorithm->nonce_len) : NONE;
    if (kind == KR_KIND_SIGNATURE || kind == KR_KIND_MAC) {
        test_must(test_sign(key, text, NULL));
    } else if (kind == KR_KIND_AGREEMENT) {
        MADE(kr_agree, key, key, NULL);
    } else if (kind == KR_KIND_KEM) {
        uint8_t *sent = test_room(2048), *secret = test_room(64);
        size_t sent_len, len;
        KR_EXPECT_OK(kr_encapsulate(key, NULL, sent, 2048, &sent_len, secret, 64, &len));
        KR_EXPECT_OK(kr_decapsulate(key, sent, sent_len, NULL, secret, 64, &len));
    } else {
        test_must(test_decrypt(key, iv, test_must(test_encrypt(key, iv, text, NONE, NULL)), NONE, NULL));
    }
}

/* Kernels differ by length. Each runs at a depth of its own, where later calls do not overwrite what it leaves. */
__attribute__((noinline)) static void use_in_the_deep(const kr_key *key, size_t len)
{
    uint8_t gap[2 * CHUNK];
    if (len < 4096) {
        use_in_the_deep(key, 3 * len);
    }
    use(key, len);
    kr_wipe(gap, sizeof gap);
}

static const struct {
    const char *algorithm, *format;
} cases[] = {
    {"AES-256-GCM", "raw"},
    {"AES-256-GCM-SIV", "raw"},
    {"XChaCha20-Poly1305", "raw"},
    {"ChaCha20-Poly1305", "raw"},
    {"AES-256-CTR", "raw"},
    {"ChaCha20", "raw"},
    {"AES-256-KW", "raw"},
    {"AEZ", "raw"},
    {"AES-256-XTS", "raw"},
    {"HMAC-SHA256", "raw"},
    {"AES-256-CMAC", "raw"},
    {"Ed25519", "raw"},
    {"X25519", "raw"},
    {"SealedBox", "raw"},
    {"HPKE-X25519-SHA256-AES-128-GCM", "raw"},
    {"ECDSA-P256", "raw"},
    {"ECDSA-P521", "raw"},
    {"ECDH-P256", "raw"},
    {"ECDH-P384", "raw"},
    {"ECDH-P521", "raw"},
    {"ECIES-P256", "raw"},
    {"ECIES-P384", "raw"},
    {"ECIES-P521", "raw"},
    {"RSA-PSS", "pkcs8-der"},
    {"ML-KEM-768", "seed"},
    {"ML-DSA-44", "seed"},
    {"X-Wing", "raw"},
};

KR_TEST(a_freed_key_is_gone)
{
    for (size_t i = 0; i < KR_COUNT(cases); i++) {
        KR_FOR_EACH_OFFER(offer, cases[i].algorithm) {
            const kr_key *key = MADE(kr_key_generate, offer.provider, cases[i].algorithm, NULL);
            trace sought;
            take_trace(key, cases[i].format, &sought);
            use_in_the_deep(test_copy(key, offer.provider, NULL), 24);
            test_export_private(key, cases[i].format);
            KR_EXPECT(find(&sought) != NULL, "the search finds a copy that is there");
            test_release();
            expect_gone(&sought, cases[i].algorithm, offer.name);
        }
    }
}

KR_TEST(a_key_that_was_destroyed_on_a_running_server_is_gone)
{
    const char *const transports[][2] = {{site.kmip, "binary"}, {site.https, "json"}, {site.https, "xml"}};
    for (size_t i = 0; i < KR_COUNT(cases); i++) {
        const char *const *how = transports[i % KR_COUNT(transports)];
        kr_provider *kms = test_open(how[0], WITH("identity", test_identity("admin"), "encoding", how[1]));
        kr_key *key = MADE(kr_key_generate, kms, cases[i].algorithm, WITH("extractable", "true"));
        kr_key *copy = test_copy(key, kms, NULL);
        trace sought;
        take_trace(key, cases[i].format, &sought);
        use(key, 64);
        use(copy, 1024);
        KR_EXPECT(find(&sought) != NULL, "the search finds the server's cache");
        KR_EXPECT_OK(kr_key_destroy(key));
        KR_EXPECT_OK(kr_key_destroy(copy));
        test_release();
        expect_gone(&sought, cases[i].algorithm, how[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_freed_key_is_gone, TEST_TEARDOWN),
        cmocka_unit_test_setup_teardown(a_key_that_was_destroyed_on_a_running_server_is_gone, test_start_site,
                                        test_stop_site),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

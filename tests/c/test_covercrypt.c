/* Covercrypt's bytes, bad input and threads. Who may open what is tested against a model, in Python. */
#include <pthread.h>
#include <sodium.h>

#include "api/api.h"
#include "calls.h"

#define TEXT KR_LITERAL("keyrail")
#define STRUCTURE "{\"Level::<\":[\"Low\",\"High::+\"],\"Team\":[\"Ops\",\"Dev::pq\"]}"

static const char *const one_policy_a_mode[] = {"Level::Low", "Team::Dev", "Level::High"};

static kr_provider *software(void)
{
    return test_open("software", NULL);
}

static kr_key *new_master(void)
{
    return MADE(kr_key_generate, software(), "Covercrypt", WITH("structure", STRUCTURE));
}

static kr_key *new_user(const kr_key *master, const char *policy)
{
    return MADE(kr_derive, master, "Covercrypt", WITH("access", policy));
}

static kr_span seal(const kr_key *master, const char *policy)
{
    return test_must(test_encrypt(MADE(kr_key_public, master), NONE, TEXT, NONE, WITH("access", policy)));
}

static kr_status manage(kr_key *key, const char *command, const kr_options *options)
{
    kr_buf *answer = NULL;
    kr_status status = kr_key_manage(key, command, options, &answer);
    kr_buf_free(answer);
    return status;
}

static void add_scalar(kr_builder *out, uint8_t value)
{
    kr_add_span(out, kr_span_of((const uint8_t[32]){value}, 32));
}

static void add_multiple(kr_builder *out, uint8_t value)
{
    uint8_t point[32];
    KR_EXPECT(crypto_scalarmult_ristretto255_base(point, (const uint8_t[32]){value}) == 0, "a multiple");
    kr_add_span(out, kr_span_of(point, 32));
}

/* s = 5, t0 = 2, t1 = 3, and x = 7 for the empty right; the seed was the bytes 00 to 1f. */
KR_TEST(the_worked_example_opens)
{
    kr_builder bytes = {0};
    add_scalar(&bytes, 5);
    kr_add_u8(&bytes, 2);
    for (uint8_t t = 2; t <= 3; t++) {
        add_scalar(&bytes, t);
        add_multiple(&bytes, t);
    }
    kr_add_span(&bytes, test_hex("000100010100")); /* No users; one right, empty; one secret, active and classic. */
    add_scalar(&bytes, 7);
    kr_add_span(&bytes, test_hex("000100")); /* No MAC key; a structure without dimensions. */
    kr_key *master = test_import(software(), "Covercrypt", "raw", kr_builder_span(&bytes), NULL);

    kr_builder_truncate(&bytes, 0);
    kr_add_u8(&bytes, 2);
    add_multiple(&bytes, 2);
    add_multiple(&bytes, 3);
    kr_add_span(&bytes, test_hex("010000"));
    add_multiple(&bytes, 5 * 7);
    kr_add_span(&bytes, test_hex("0100"));
    KR_EXPECT(kr_span_equal(test_export(master, "raw"), test_join(kr_builder_span(&bytes), NONE)), "the public key");
    kr_builder_release(&bytes);

    kr_span encapsulation = test_hex("00ba10d796e713046fff1f9f562c14eb6e"
                                     "021444f0e15a849b0e1211f1f608a55767a9cc09912b3a9da0114ff5ff219d2472"
                                     "ca1f94b3684a7aee4882853a442f6e5f84de2a98d9f8b5c49a43dac58159a644"
                                     "01046a6eef6e29e84968dfaf06eb7340cbbd89f70e172a2b73d07de708315f76cb");
    kr_key *aead = test_import(software(), "AES-256-GCM", "raw",
                               test_hex("37d4024583fbb4cfed9bfd73d58bfb40f4f05cdd0a68def182f32b13c58805bb"), NULL);
    kr_span sealed = test_join(encapsulation, test_must(test_encrypt(aead, NONE, TEXT, NONE, NULL)));
    KR_EXPECT(test_gives(test_decrypt(master, NONE, sealed, NONE, NULL), TEXT), "the master key");
    KR_EXPECT(test_gives(test_decrypt(new_user(master, "*"), NONE, sealed, NONE, NULL), TEXT), "a user key");
    KR_EXPECT(seal(master, "*").len == sealed.len, "our own ciphertext");
}

static void expect_no_access(const kr_key *key, kr_span sealed, kr_span aad)
{
    KR_EXPECT_ERROR(test_decrypt(key, NONE, sealed, aad, NULL).status, KR_ERR_AUTH, "decryption failed: no access, wr");
}

KR_TEST(an_altered_ciphertext_looks_like_no_access)
{
    kr_key *master = new_master(), *user = new_user(master, "Level::High && Team::Dev");
    expect_no_access(user, seal(master, "Team::Ops"), NONE);
    for (size_t mode = 0; mode < KR_COUNT(one_policy_a_mode); mode++) {
        kr_span sealed = seal(master, one_policy_a_mode[mode]);
        KR_EXPECT(sealed.data[0] == mode && test_gives(test_decrypt(user, NONE, sealed, NONE, NULL), TEXT), "intact");
        expect_no_access(user, sealed, TEXT);
        for (size_t i = 0; i < sealed.len; i += i < 90 || i + 80 > sealed.len ? 1 : 37) {
            expect_no_access(user, test_flip(sealed, 8 * i + i % 8), NONE);
            expect_no_access(user, kr_span_of(sealed.data, i), NONE);
        }
    }
}

/* A change is refused on import, or fails to decrypt, or lies in a part that this message does not need; and then the
 * master key notices it. */
KR_TEST(an_altered_user_key_gains_nothing)
{
    kr_key *master = new_master(), *user = new_user(master, "Level::Low && Team::Ops"), *other = NULL;
    kr_span exported = test_export_private(user, "raw"), allowed = seal(master, "Level::Low");
    kr_span forbidden = seal(master, "Level::High"), points = {exported.data + 66, 64};
    size_t failures = 0;
    for (size_t i = 0; i < exported.len; i++) {
        kr_span altered = test_flip(exported, 8 * i + i % 8);
        kr_status status =
            kr_key_import(master->provider, "Covercrypt", altered.data, altered.len, WITH("format", "raw"), &other);
        if (status != KR_OK) {
            KR_EXPECT(status == KR_ERR_FORMAT, kr_last_error());
            continue;
        }
        expect_no_access(test_keep(status, &other), forbidden, NONE);
        if (!test_gives(test_decrypt(other, NONE, allowed, NONE, NULL), TEXT)) {
            KR_EXPECT(strstr(kr_last_error(), "no access") != NULL, kr_last_error());
            failures++;
        }
        if (exported.data + i < points.data || exported.data + i >= points.data + points.len) {
            KR_EXPECT_ERROR(kr_derive(master, "Covercrypt", with_bytes(NULL, "refresh", altered), &other), KR_ERR_AUTH,
                            "altered");
        }
    }
    KR_EXPECT(failures >= 5 * 32, "the identity, the points and the right's own secret all matter");
    KR_EXPECT_ERROR(kr_derive(new_master(), "Covercrypt", with_bytes(NULL, "refresh", exported), &other), KR_ERR_AUTH,
                    "no record");
}

static void use_damaged(kr_provider *provider, const char *format, kr_span bytes)
{
    kr_key *key = NULL, *user = NULL;
    kr_status status = kr_key_import(provider, "Covercrypt", bytes.data, bytes.len, WITH("format", format), &key);
    if (status == KR_OK && !key->is_private) {
        status = test_encrypt(key, NONE, TEXT, NONE, WITH("access", "A::x && B::z")).status;
    } else if (status == KR_OK) {
        status = kr_derive(key, "Covercrypt", WITH("access", "*"), &user);
        status = status == KR_OK ? manage(key, "rekey", WITH("access", "B::z")) : status;
    }
    KR_EXPECT(status == KR_OK || status == KR_ERR_FORMAT || status == KR_ERR_ARGUMENT, kr_last_error());
    kr_key_free(user);
    kr_key_free(key);
}

KR_TEST(damaged_keys_are_refused_or_harmless)
{
    kr_provider *provider = software();
    kr_key *master =
        MADE(kr_key_generate, provider, "Covercrypt", WITH("structure", "{\"A::<\":[\"x\"],\"B\":[\"z\"]}"));
    kr_key *user = new_user(master, "A::x"), *key = NULL;
    const kr_span forms[] = {test_export(master, "raw"), test_export_private(master, "raw"),
                             test_export_private(user, "raw")};
    for (size_t f = 0; f < KR_COUNT(forms); f++) {
        const char *format = f == 0 ? "raw-public" : "raw";
        for (size_t i = 0; i < forms[f].len; i++) {
            KR_EXPECT(kr_key_import(provider, "Covercrypt", forms[f].data, i, WITH("format", format), &key) != KR_OK,
                      "truncated");
            use_damaged(provider, format, test_flip(forms[f], 8 * i + i % 8));
        }
    }
}

KR_TEST(halves_must_match)
{
    kr_key *master = new_master(), *key = NULL;
    kr_material both = {0};
    KR_EXPECT_OK(kr_key_material(master, true, &both));
    KR_EXPECT_OK(kr_material_set(&both, KR_PART_PUBLIC, test_export(master, "raw")));
    MADE(kr_key_load, master->provider, master->algorithm, &both, NULL);
    KR_EXPECT_OK(manage(master, "rekey", WITH("access", "Team::Ops")));
    KR_EXPECT_OK(kr_material_set(&both, KR_PART_PUBLIC, test_export(master, "raw")));
    KR_EXPECT_ERROR(kr_key_load(master->provider, master->algorithm, &both, NULL, &key), KR_ERR_FORMAT, "do not match");
    kr_material_release(&both);
}

KR_TEST(every_edit_leaves_a_working_key)
{
    kr_key *master = new_master(), *user = new_user(master, "Level::High");
    KR_EXPECT_OK(manage(master, "add", WITH("attribute", "Level::Mid", "mode", "hybrid", "above", "Low")));
    KR_EXPECT_OK(manage(master, "rename", WITH("attribute", "Team::Ops", "to", "Operations")));
    KR_EXPECT_OK(manage(master, "delete", WITH("attribute", "Team::Dev")));
    KR_EXPECT_OK(manage(master, "rekey", WITH("access", "*")));
    KR_EXPECT_OK(manage(master, "prune", WITH("access", "Level::Low")));
    kr_span sealed = seal(master, "Level::High && Team::Operations");
    KR_EXPECT_OK(manage(master, "disable", WITH("attribute", "Level::High")));
    expect_no_access(user, sealed, NONE);
    user = MADE(kr_derive, master, "Covercrypt", with_bytes(NULL, "refresh", test_export_private(user, "raw")));
    KR_EXPECT(test_gives(test_decrypt(user, NONE, sealed, NONE, NULL), TEXT), "refreshed");
    expect_no_access(user, seal(master, "Level::Mid"), NONE);
}

KR_TEST(bulk_lists_are_checked)
{
    kr_key *master = new_master(), *public = MADE(kr_key_public, master);
    kr_options *two = WITH("access", "Team::Ops", "bulk", "2");
    kr_span list = KR_LITERAL("\2\0\3abc"), sealed = test_must(test_encrypt(public, NONE, list, TEXT, two));
    KR_EXPECT(test_gives(test_decrypt(master, NONE, sealed, TEXT, WITH("bulk", "2")), list), "two items");
    const kr_span bad[] = {NONE, KR_LITERAL("\1\0"), KR_LITERAL("\2\0"), KR_LITERAL("\2\0\4abc"),
                           KR_LITERAL("\2\0\0x")};
    for (size_t i = 0; i < KR_COUNT(bad); i++) {
        KR_EXPECT_ERROR(test_encrypt(public, NONE, bad[i], NONE, two).status, KR_ERR_FORMAT, "bulk data");
    }
    for (size_t i = 0; i < sealed.len; i += 3) {
        KR_EXPECT(test_decrypt(master, NONE, test_flip(sealed, 8 * i), TEXT, WITH("bulk", "2")).status != KR_OK,
                  "altered");
    }
}

enum { THREADS = 4, ROUNDS = 5 };

typedef struct {
    kr_key *master;
    const kr_key *user;
    kr_span sealed;
    kr_key *issued[ROUNDS];
    size_t good;
} worker;

static void *work(void *argument)
{
    worker *self = argument;
    for (size_t i = 0; i < ROUNDS; i++) {
        self->good += test_gives(test_decrypt(self->user, NONE, self->sealed, NONE, NULL), TEXT) &&
                      kr_derive(self->master, "Covercrypt", WITH("access", "Team::Ops"), &self->issued[i]) == KR_OK &&
                      manage(self->master, "rekey", WITH("access", "Level::Low && Team::Ops")) == KR_OK &&
                      test_gives(test_decrypt(self->master, NONE, self->sealed, NONE, NULL), TEXT);
    }
    test_release();
    return NULL;
}

KR_TEST(threads_and_handles_share_one_master_key)
{
    kr_key *master = new_master(), *user = new_user(master, "*");
    pthread_t threads[THREADS];
    worker workers[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = (worker){MADE(kr_key_using, master, NULL, NULL), user, seal(master, "Level::High")};
        KR_EXPECT(pthread_create(&threads[i], NULL, work, &workers[i]) == 0, "a thread");
    }
    for (size_t i = 0; i < THREADS; i++) {
        KR_EXPECT(pthread_join(threads[i], NULL) == 0 && workers[i].good == ROUNDS, "every round");
        for (size_t j = 0; j < ROUNDS; j++) { /* No record of a user was lost. */
            kr_span exported = test_export_private(test_keep(KR_OK, &workers[i].issued[j]), "raw");
            MADE(kr_derive, master, "Covercrypt", with_bytes(NULL, "refresh", exported));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_worked_example_opens),
        cmocka_unit_test(an_altered_ciphertext_looks_like_no_access),
        cmocka_unit_test(an_altered_user_key_gains_nothing),
        cmocka_unit_test(damaged_keys_are_refused_or_harmless),
        cmocka_unit_test(halves_must_match),
        cmocka_unit_test(every_edit_leaves_a_working_key),
        cmocka_unit_test(bulk_lists_are_checked),
        cmocka_unit_test(threads_and_handles_share_one_master_key),
    };
    return cmocka_run_group_tests(tests, NULL, TEST_TEARDOWN);
}

/* Many threads against one server in this process, so that the sanitizers watch both ends. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "net/client.h"
#include "site.h"

#define TEXT KR_LITERAL("text")

enum { PATIENCE_MILLIS = 60 * 1000, ROOM = 128 };

/* ---- Threads that repeat a job. cmocka's failures belong to the main thread, so they only report. ---- */

typedef struct {
    bool (*job)(void *context);
    void *context;
    pthread_t thread;
    atomic_size_t rounds;
    char failure[KR_ERROR_MAX];
} repeater;

static atomic_bool stopping;

static void *repeat(void *argument)
{
    repeater *self = argument;
    for (; !stopping; self->rounds++) {
        if (!self->job(self->context)) {
            (void)snprintf(self->failure, sizeof self->failure, "failed: %.400s", kr_last_error());
            stopping = true;
        }
    }
    return NULL;
}

static void start_all(repeater *all, size_t count)
{
    stopping = false;
    for (size_t i = 0; i < count; i++) {
        KR_EXPECT(pthread_create(&all[i].thread, NULL, repeat, &all[i]) == 0, "a thread");
    }
}

static void wait_for_rounds(const repeater *one, size_t rounds)
{
    while (one->rounds < rounds && !stopping) {
        usleep(200);
    }
}

static void stop_all(repeater *all, size_t count)
{
    stopping = true;
    for (size_t i = 0; i < count; i++) {
        pthread_join(all[i].thread, NULL);
    }
    for (size_t i = 0; i < count; i++) {
        KR_EXPECT(all[i].failure[0] == '\0', all[i].failure);
    }
}

static bool manage(kr_key *key, const char *command, const kr_options *options)
{
    kr_buf *json = NULL;
    kr_status status = kr_key_manage(key, command, options, &json);
    kr_buf_free(json);
    return status == KR_OK;
}

static size_t scaled(size_t count)
{
    return getenv("KEYRAIL_SLOW_TESTS") != NULL ? 10 * count : count;
}

/* ---- The model. An answer must fit a state that held at some moment between the call and its return. ---- */

typedef enum { PRE_ACTIVE, ACTIVE, REVOKED, DESTROYED } life;
enum { MAY_ENCRYPT = 1, MAY_GET = 2, CHANGES = 16 };

typedef struct {
    life life;
    unsigned rights;
} condition;

typedef struct {
    condition states[CHANGES + 1];
    atomic_size_t begun, finished; /* Changes. */
} timeline;

typedef struct {
    const timeline *history;
    const kr_key *key;
    bool gets;
} user;

static kr_status predict(condition now, bool gets)
{
    if ((now.rights & (gets ? MAY_GET : MAY_GET | MAY_ENCRYPT)) == 0) {
        return KR_ERR_PERMISSION;
    }
    return now.life == ACTIVE || (gets && now.life != DESTROYED) ? KR_OK : KR_ERR_STATE;
}

static bool use_as_predicted(void *context)
{
    const user *self = context;
    uint8_t box[ROOM];
    size_t len, earliest = self->history->finished;
    kr_buf *secret = NULL;
    kr_status status = self->gets ? kr_key_export_private(self->key, "raw", NULL, &secret)
                                  : kr_encrypt(self->key, TEXT.data, TEXT.len, NULL, 0, NULL, box, sizeof box, &len);
    kr_buf_free(secret);
    for (size_t i = earliest, latest = self->history->begun; i <= latest; i++) {
        if (predict(self->history->states[i], self->gets) == status) {
            return true;
        }
    }
    kr_set_error("%s gave status %d after change %zu", self->gets ? "Get" : "Encrypt", status, earliest);
    return false;
}

/* Every fourth change is of the life cycle, until that ends. */
static condition next_state(condition now, size_t number, uint64_t *seed)
{
    if (number % 4 == 3 && now.life != DESTROYED) {
        now.life++;
    } else {
        now.rights ^= test_random(seed) % 2 == 0 ? MAY_ENCRYPT : MAY_GET;
    }
    return now;
}

static bool change(kr_key *key, kr_key *to_destroy, condition from, condition to)
{
    if (from.life == to.life) {
        const char *right = (from.rights ^ to.rights) == MAY_GET ? "get" : "encrypt";
        return manage(key, to.rights > from.rights ? "grant" : "ungrant", WITH("user", "bob", "rights", right));
    }
    return to.life == DESTROYED ? kr_key_destroy(to_destroy) == KR_OK
                                : manage(key, to.life == ACTIVE ? "activate" : "revoke", NULL);
}

static void race_one_key(kr_provider *alice, kr_provider *const bob[2], uint64_t seed)
{
    timeline history = {0};
    kr_key *key = MADE(kr_key_generate, alice, "AES-256-GCM", WITH("activate", "false", "extractable", "true"));
    kr_key *to_destroy = MADE(kr_key_open, alice, kr_key_id(key), NULL); /* That ends a handle too. */
    KR_EXPECT(manage(key, "grant", WITH("user", "bob", "rights", "getattributes")), kr_last_error());
    for (size_t i = 0; i < CHANGES; i++) {
        history.states[i + 1] = next_state(history.states[i], i, &seed);
    }
    user users[4];
    repeater threads[KR_COUNT(users)] = {0};
    for (size_t i = 0; i < KR_COUNT(users); i++) {
        users[i] = (user){&history, MADE(kr_key_open, bob[i / 2], kr_key_id(key), NULL), i % 2};
        threads[i].job = use_as_predicted;
        threads[i].context = &users[i];
    }
    start_all(threads, KR_COUNT(threads));
    for (size_t i = 0; i < CHANGES && !stopping; i++) {
        history.begun++;
        if (!change(key, to_destroy, history.states[i], history.states[i + 1])) {
            break;
        }
        history.finished++;
        const repeater *witness = &threads[test_random(&seed) % KR_COUNT(threads)];
        wait_for_rounds(witness, witness->rounds + 2); /* So that one whole call sees this state alone. */
    }
    stop_all(threads, KR_COUNT(threads));
    KR_EXPECT(history.finished == CHANGES, kr_last_error());
}

KR_TEST(use_follows_each_change_of_state_and_grants_at_once)
{
    kr_provider *alice = test_open(site.kmip, WITH("identity", test_identity("alice")));
    kr_provider *bob[] = {test_open(site.kmip, WITH("identity", test_identity("bob"))),
                          test_open(site.https, WITH("identity", test_identity("bob"), "encoding", "json"))};
    for (uint64_t seed = 1; seed <= scaled(3); seed++) {
        race_one_key(alice, bob, seed);
    }
}

/* ---- Everything at once ---- */

static bool round_trip(void *key)
{
    uint8_t box[ROOM], text[ROOM];
    size_t len;
    return kr_encrypt(key, TEXT.data, TEXT.len, NULL, 0, NULL, box, sizeof box, &len) == KR_OK &&
           kr_decrypt(key, box, len, NULL, 0, NULL, text, sizeof text, &len) == KR_OK &&
           kr_span_equal(kr_span_of(text, len), TEXT);
}

static bool rotate(void *key)
{
    return manage(key, "rotate", NULL);
}

static bool connect_make_sign_and_destroy(void *options)
{
    uint8_t signature[ROOM];
    size_t len;
    kr_provider *kms = NULL;
    kr_key *key = NULL;
    bool ok = kr_provider_open(site.kmip, options, &kms) == KR_OK &&
              kr_key_generate(kms, "ECDSA-P256", NULL, &key) == KR_OK &&
              kr_sign(key, TEXT.data, TEXT.len, NULL, signature, sizeof signature, &len) == KR_OK &&
              kr_verify(key, TEXT.data, TEXT.len, signature, len, NULL) == KR_OK && kr_key_destroy(key) == KR_OK;
    kr_key_free(key);
    kr_provider_free(kms);
    return ok;
}

/* On a connection of its own. With no `status` to wait for, it hangs up at once. */
static bool ask(const char *request, const char *body, const char *status)
{
    uint64_t deadline = kr_monotonic_millis() + PATIENCE_MILLIS;
    kr_builder out = {0}, in = {0};
    kr_client *client = NULL;
    kr_address address;
    kr_http_message reply;
    kr_add_format(&out, "%s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n", request);
    kr_add_format(&out, "Content-Length: %zu\r\n\r\n%s", strlen(body), body);
    bool ok = kr_address_parse(kr_span_text(site.http + strlen("http://")), KR_PORT_REQUIRED, &address) == KR_OK &&
              kr_client_open(&address, NULL, NULL, deadline, &client) == KR_OK &&
              kr_client_send(client, kr_builder_span(&out), deadline) == KR_OK &&
              (status == NULL || kr_client_receive_http(client, &in, 1 << 20, deadline, &reply) == KR_OK);
    if (ok && status != NULL && memcmp(in.data + strlen("HTTP/1.1 "), status, 3) != 0) {
        kr_set_error("%s: %.*s", request, (int)in.len, in.data);
        ok = false;
    }
    kr_client_close(client);
    kr_builder_release(&in);
    kr_builder_release(&out);
    return ok;
}

static bool browse(void *unused __attribute__((unused)))
{
    static const char new_key[] = "{\"kty\":\"oct\",\"alg\":\"A256GCM\"}";
    return ask("GET /metrics", "", "200") && ask("GET /health", "", "200") && ask("GET /access/owned", "", "200") &&
           ask("POST /v1/crypto/keys", new_key, "200") && ask("POST /v1/crypto/keys", new_key, NULL) &&
           ask("POST /v1/crypto/encrypt", "{\"kid\":\"shared\",\"alg\":\"dir\",\"enc\":\"A256GCM\",\"data\":\"aGk\"}",
               "200") &&
           ask("GET /.well-known/jwks.json", "", "200") && ask("POST /kmip/2_1", "{\"tag\":", "422");
}

KR_TEST(clients_of_every_kind_outlast_rotations_reloads_and_administration)
{
    kr_options *alice = WITH("identity", test_identity("alice"));
    kr_key *key = MADE(kr_key_generate, test_open(site.kmip, alice), "AES-256-GCM", WITH("name", "orders"));
    kr_provider *xml = test_open(site.https, WITH("identity", test_identity("alice"), "encoding", "xml"));
    MADE(kr_key_generate, test_open(site.http, NULL), "AES-256-GCM", WITH("id", "shared"));
    repeater threads[] = {
        {round_trip, key},
        {round_trip, key},
        {round_trip, MADE(kr_key_open, xml, "orders", NULL)},
        {rotate, key},
        {connect_make_sign_and_destroy, alice},
        {connect_make_sign_and_destroy, alice},
        {browse},
        {browse},
    };
    start_all(threads, KR_COUNT(threads));
    for (size_t round = 1; round <= scaled(2); round++) {
        char name[32];
        (void)snprintf(name, sizeof name, "client%zu", round);
        test_identity(name);
        test_administer("client.revoke", WITH("name", name));
        test_administer("server.renew", NULL);
        kr_span traced = kr_span_text(round % 2 == 1 ? name : "");
        KR_EXPECT_OK(kr_server_reload(site.server, with_bytes(test_site_settings(), "log.trace", traced)));
        for (size_t i = 0; i < KR_COUNT(threads); i++) {
            wait_for_rounds(&threads[i], threads[i].rounds + 1);
        }
    }
    stop_all(threads, KR_COUNT(threads));
}

static bool rotate_until_refused(void *key)
{
    kr_buf *json = NULL;
    kr_status status = kr_key_manage(key, "rotate", NULL, &json);
    kr_buf_free(json);
    return status == KR_OK || status == KR_ERR_UNAVAILABLE;
}

KR_TEST(the_server_stops_under_load)
{
    kr_provider *kms = test_open(site.kmip, WITH("identity", test_identity("alice")));
    repeater threads[4] = {0};
    for (size_t i = 0; i < KR_COUNT(threads); i++) {
        const char name[] = {(char)('a' + i), '\0'};
        threads[i].job = rotate_until_refused;
        threads[i].context = MADE(kr_key_generate, kms, "Ed25519", WITH("name", name));
    }
    start_all(threads, KR_COUNT(threads));
    wait_for_rounds(&threads[0], 3);
    kr_server_free(site.server);
    site.server = NULL;
    stop_all(threads, KR_COUNT(threads));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(use_follows_each_change_of_state_and_grants_at_once),
        cmocka_unit_test(clients_of_every_kind_outlast_rotations_reloads_and_administration),
        cmocka_unit_test(the_server_stops_under_load),
    };
    return cmocka_run_group_tests(tests, test_start_site, test_stop_site);
}

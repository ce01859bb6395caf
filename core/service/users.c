#include "service/users.h"

#include <pthread.h>

#include "base/memory.h"
#include "service/folder.h"
#include "service/identity.h"

enum { CREDENTIAL, USER, AUTHORITIES }; /* The records of a caller. */
enum { PEM_MAX = 1 << 20 };

struct kr_users {
    kr_store *store;
    const kr_logger *logger;
    pthread_mutex_t lock; /* Of `certificate`. */
    kr_server_certificate certificate;
    time_t next_survey; /* The follower's. */
};

/* ---- Callers ---- */

static kr_status fail_would_wait(void)
{
    return kr_fail(KR_ERR_UNAVAILABLE, "naming the caller needs the store");
}

static kr_status fetch(kr_users *users, kr_record_kind kind, kr_span id, kr_wait wait, const kr_record **out)
{
    if (wait == KR_WAIT) {
        return kr_store_get(users->store, kind, id, out);
    }
    *out = kr_store_peek(users->store, kind, id);
    return *out != NULL ? KR_OK : fail_would_wait();
}

void kr_caller_release(kr_caller *caller)
{
    for (size_t i = 0; i < KR_COUNT(caller->records); i++) {
        kr_record_release(caller->records[i]);
        caller->records[i] = NULL;
    }
    caller->user = NULL;
}

static const char *noun_of(const kr_proof *proof)
{
    return proof->type == KR_PROOF_TOKEN ? "token" : proof->type == KR_PROOF_JWT ? "JWT's subject" : "certificate";
}

static bool is_revoked(const kr_credential *credential, const kr_proof *proof)
{
    kr_span certificates = credential->certificates;
    for (kr_known_certificate known; kr_read_known_certificate(&certificates, &known);) {
        if (known.revoked && kr_proof_has_serial(proof, known.serial)) {
            return true;
        }
    }
    return credential->revoked;
}

static kr_status fetch_records(kr_users *users, kr_wait wait, kr_caller *caller)
{
    const kr_proof *proof = &caller->proof;
    kr_identity_id id = kr_credential_id(users->store, proof);
    kr_status status = fetch(users, KR_RECORD_CREDENTIAL, kr_span_text(id.text), wait, &caller->records[CREDENTIAL]);
    if (status == KR_ERR_NOT_FOUND) {
        return kr_fail(KR_ERR_PERMISSION, "no user is bound to the %s%s", noun_of(proof),
                       proof->type == KR_PROOF_ISSUED ? "; `keyrail client bind` binds one" : "");
    }
    KR_TRY(status);
    id = kr_user_record_id(((const kr_credential *)caller->records[CREDENTIAL]->value)->user);
    KR_TRY(fetch(users, KR_RECORD_USER, kr_span_text(id.text), wait, &caller->records[USER]));
    return proof->type == KR_PROOF_ISSUED
               ? fetch(users, KR_RECORD_SYSTEM, KR_AUTHORITIES_ID, wait, &caller->records[AUTHORITIES])
               : KR_OK;
}

/* Names the user of `caller->proof`. */
static kr_status resolve(kr_users *users, kr_wait wait, kr_caller *caller)
{
    const kr_proof *proof = &caller->proof;
    kr_caller_release(caller);
    caller->expires = proof->expires;
    if (proof->type == KR_PROOF_ANONYMOUS) {
        caller->user = kr_anonymous_user();
        return KR_OK;
    }
    KR_TRY(fetch_records(users, wait, caller));
    const kr_credential *credential = caller->records[CREDENTIAL]->value;
    const kr_user *user = caller->records[USER]->value;
    if (credential->expires != 0) {
        caller->expires = credential->expires;
    }
    if (user->removed) {
        return kr_fail(KR_ERR_PERMISSION, "the %s's user \"%s\" was removed", noun_of(proof), user->name);
    }
    if (is_revoked(credential, proof)) {
        return kr_fail(KR_ERR_PERMISSION, "the %s of \"%s\" was revoked", noun_of(proof), user->name);
    }
    if (caller->expires != 0 && time(NULL) >= caller->expires) {
        return kr_fail(KR_ERR_PERMISSION, "the %s of \"%s\" expired on %s",
                       proof->type == KR_PROOF_JWT ? "JWT" : noun_of(proof), user->name,
                       kr_time_text(caller->expires).text);
    }
    if (proof->type == KR_PROOF_ISSUED && !kr_authorities_cover(caller->records[AUTHORITIES], proof)) {
        return kr_fail(KR_ERR_PERMISSION, "the authority of \"%s\" is no longer trusted", user->name);
    }
    caller->user = user;
    return KR_OK;
}

static bool still_holds(const kr_users *users, const kr_proof *proof, const kr_caller *caller)
{
    bool holds = caller->user != NULL && memcmp(proof, &caller->proof, sizeof *proof) == 0 &&
                 (caller->expires == 0 || time(NULL) < caller->expires);
    for (size_t i = 0; i < KR_COUNT(caller->records) && holds; i++) {
        holds = caller->records[i] == NULL || kr_store_is_current(users->store, caller->records[i]);
    }
    return holds;
}

/* Brings the cache up to date, so that a refusal can be decided again. */
static kr_status doubt_refusal(kr_users *users, kr_wait wait)
{
    return wait == KR_WAIT ? kr_store_catch_up(users->store) : fail_would_wait();
}

/* A fault's cause names hosts and files, and its message goes to a caller who is not known yet. */
static kr_status conceal_fault(const kr_users *users, kr_wait wait, kr_status status)
{
    if (status == KR_OK || status == KR_ERR_PERMISSION || wait == KR_NO_WAIT) {
        return status;
    }
    kr_log(users->logger, KR_LOG_ERROR, "a caller could not be named: %s", kr_last_error());
    return kr_fail(KR_ERR_UNAVAILABLE, "the server cannot use its store now; try again later");
}

kr_status kr_users_identify(kr_users *users, const kr_proof *proof, kr_wait wait, kr_caller *caller)
{
    if (still_holds(users, proof, caller)) {
        return KR_OK;
    }
    caller->proof = *proof;
    kr_status status = resolve(users, wait, caller);
    if (status == KR_ERR_PERMISSION && caller->records[CREDENTIAL] != NULL) {
        status = doubt_refusal(users, wait);
        status = status == KR_OK ? resolve(users, wait, caller) : status;
    }
    return conceal_fault(users, wait, status);
}

static kr_status name_issued(kr_users *users, X509 *leaf, kr_certificates *chain, kr_wait wait, kr_caller *caller)
{
    const kr_record *authorities;
    KR_TRY(fetch(users, KR_RECORD_SYSTEM, KR_AUTHORITIES_ID, wait, &authorities));
    kr_status status = kr_authorities_judge(authorities, leaf, chain, &caller->proof);
    kr_record_release(authorities);
    return status == KR_OK ? resolve(users, wait, caller) : status;
}

/* A pin is tried second. Unless there is one, the chain's refusal is the one to report. */
static kr_status name_certificate(kr_users *users, X509 *leaf, kr_certificates *chain, kr_wait wait, kr_caller *caller)
{
    char cause[KR_ERROR_MAX];
    kr_status issued = name_issued(users, leaf, chain, wait, caller);
    if (issued != KR_ERR_PERMISSION && (issued != KR_ERR_UNAVAILABLE || wait == KR_WAIT)) {
        return issued;
    }
    memcpy(cause, kr_last_error(), strlen(kr_last_error()) + 1);
    KR_TRY(kr_proof_of_pinned(leaf, &caller->proof));
    kr_status pinned = resolve(users, wait, caller);
    return pinned == KR_ERR_PERMISSION && caller->records[CREDENTIAL] == NULL ? kr_fail(issued, "%s", cause) : pinned;
}

kr_status kr_proof_of_chain(kr_users *users, X509 *leaf, kr_certificates *chain, kr_wait wait, kr_proof *out)
{
    kr_caller caller = {0};
    kr_status status = name_certificate(users, leaf, chain, wait, &caller);
    if (status == KR_ERR_PERMISSION) {
        KR_CHECK(doubt_refusal(users, wait));
        status = name_certificate(users, leaf, chain, wait, &caller);
    }
    if (status == KR_OK) {
        *out = caller.proof;
    } else if (status == KR_ERR_PERMISSION) {
        kr_set_error("the client's certificate \"%s\" is refused: %s", kr_x509_name(X509_get_subject_name(leaf)).text,
                     kr_last_error());
    }
done:
    kr_caller_release(&caller);
    return conceal_fault(users, wait, status);
}

/* ---- The server's own certificate ---- */

static kr_status load_from_files(const kr_settings *settings, kr_certified_key *out)
{
    kr_path path;
    kr_buf *certificates = NULL, *key = NULL;
    kr_status status;
    KR_CHECK(kr_path_join(settings->dir, settings->tls_cert, &path));
    KR_CHECK(kr_file_read(path.text, PEM_MAX, &certificates));
    KR_CHECK(kr_path_join(settings->dir, settings->tls_key[0] != '\0' ? settings->tls_key : settings->tls_cert, &path));
    KR_CHECK(kr_file_read(path.text, PEM_MAX, &key));
    KR_CHECK(kr_certified_key_read(kr_buf_span(certificates), kr_buf_span(key), out));
done:
    kr_buf_free(key);
    kr_buf_free(certificates);
    return status == KR_OK ? KR_OK : kr_fail(status, "tls.cert and tls.key: %s", kr_last_error());
}

kr_status kr_server_certificate_load(kr_store *store, const kr_settings *settings, kr_server_certificate *out)
{
    if (settings->tls_cert[0] != '\0') {
        return load_from_files(settings, &out->from_files);
    }
    if (settings->tls_key[0] != '\0') {
        return kr_fail(KR_ERR_ARGUMENT, "tls.key is set, and tls.cert is not");
    }
    kr_folder folder = {0};
    kr_status status;
    KR_CHECK(kr_folder_read(settings->dir, &folder));
    kr_x509_text id = kr_server_record_id(folder.node);
    status = kr_store_get(store, KR_RECORD_SYSTEM, kr_span_text(id.text), &out->record);
    if (status == KR_ERR_NOT_FOUND) {
        kr_set_error("the store has no certificate for the node \"%s\"; `keyrail server renew` makes one", folder.node);
    }
done:
    kr_arena_release(&folder.arena);
    return status;
}

void kr_server_certificate_release(kr_server_certificate *certificate)
{
    kr_record_release(certificate->record);
    kr_certified_key_release(&certificate->from_files);
}

kr_status kr_users_reload(kr_users *users, const kr_settings *settings)
{
    kr_server_certificate loaded = {0};
    KR_TRY(kr_store_catch_up(users->store));
    KR_TRY(kr_server_certificate_load(users->store, settings, &loaded));
    pthread_mutex_lock(&users->lock);
    kr_server_certificate old = users->certificate;
    users->certificate = loaded;
    pthread_mutex_unlock(&users->lock);
    kr_server_certificate_release(&old);
    return KR_OK;
}

kr_status kr_users_present(kr_users *users, SSL *connection)
{
    pthread_mutex_lock(&users->lock);
    const kr_certified_key *certified = kr_server_certified_key(&users->certificate);
    bool ok = SSL_use_cert_and_key(connection, kr_certified_leaf(certified), certified->key, NULL, 1) == 1;
    for (int i = 1; i < sk_X509_num(certified->chain) && ok; i++) {
        ok = SSL_add1_chain_cert(connection, sk_X509_value(certified->chain, i)) == 1;
    }
    pthread_mutex_unlock(&users->lock);
    return ok ? KR_OK : kr_x509_fail(KR_ERR_PROVIDER, "TLS cannot use the server's certificate");
}

int64_t kr_users_certificate_expiry(kr_users *users)
{
    pthread_mutex_lock(&users->lock);
    int64_t expires = kr_x509_expiry(kr_certified_leaf(kr_server_certified_key(&users->certificate)));
    pthread_mutex_unlock(&users->lock);
    return expires;
}

static void follow_renewal(kr_users *users)
{
    const kr_record *held = NULL, *latest = NULL;
    pthread_mutex_lock(&users->lock);
    if (users->certificate.record != NULL && !kr_store_is_current(users->store, users->certificate.record)) {
        held = kr_record_retain(users->certificate.record);
    }
    pthread_mutex_unlock(&users->lock);
    if (held != NULL && kr_store_get(users->store, held->kind, held->id, &latest) == KR_OK) {
        pthread_mutex_lock(&users->lock);
        if (users->certificate.record == held) { /* Unless a reload came between. */
            if (latest->version != held->version) {
                kr_log(users->logger, KR_LOG_INFO, "the server's certificate was renewed");
            }
            users->certificate.record = latest;
            latest = held;
        }
        pthread_mutex_unlock(&users->lock);
    }
    kr_record_release(latest);
    kr_record_release(held);
}

static void log_warning(void *context, const char *warning)
{
    kr_log(((const kr_users *)context)->logger, KR_LOG_WARNING, "%s", warning);
}

static void tick(void *context)
{
    kr_users *users = context;
    follow_renewal(users);
    if (time(NULL) >= users->next_survey) {
        users->next_survey = time(NULL) + KR_DAY;
        if (kr_expiry_warnings(users->store, kr_users_certificate_expiry(users), log_warning, users) != KR_OK) {
            log_warning(users, kr_last_error());
        }
    }
}

kr_status kr_users_open(kr_store *store, const kr_settings *settings, const kr_logger *logger, kr_users **out)
{
    kr_users *users = kr_alloc(sizeof *users);
    if (users == NULL) {
        return kr_fail_memory();
    }
    users->store = store;
    users->logger = logger;
    pthread_mutex_init(&users->lock, NULL);
    kr_identity_define(store);
    kr_status status;
    KR_CHECK(kr_users_reload(users, settings));
    KR_CHECK(kr_store_follow(store, tick, users));
    *out = users;
    users = NULL;
done:
    kr_users_close(users);
    return status;
}

void kr_users_close(kr_users *users)
{
    if (users != NULL) {
        kr_store_unfollow(users->store);
        kr_server_certificate_release(&users->certificate);
        pthread_mutex_destroy(&users->lock);
        kr_free(users);
    }
}

/* Covercrypt keys as handles. */
#include "providers/composite/covercrypt/covercrypt.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "providers/composite/covercrypt/master.h"
#include "providers/composite/covercrypt/message.h"

/* A master key is replaced when it changes, and all of its handles follow. */
typedef struct {
    atomic_size_t references;
    pthread_rwlock_t lock;
    kr_cc_key *current;
} holder;

/* Takes over `contents`. */
static kr_status hold(kr_key *key, kr_cc_key *contents)
{
    holder *held = kr_alloc(sizeof *held);
    if (held == NULL || pthread_rwlock_init(&held->lock, NULL) != 0) {
        kr_cc_key_free(contents);
        kr_free(held);
        return kr_fail_memory();
    }
    atomic_init(&held->references, 1);
    held->current = contents;
    key->state = held;
    return KR_OK;
}

static void release(kr_key *key)
{
    holder *held = key->state;
    if (atomic_fetch_sub(&held->references, 1) == 1) {
        kr_cc_key_free(held->current);
        pthread_rwlock_destroy(&held->lock);
        kr_free(held);
    }
}

static const kr_cc_key *lock(const kr_key *key, bool to_change)
{
    holder *held = key->state;
    (to_change ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&held->lock);
    return held->current;
}

/* Puts `next` in the key's place, if it is not NULL. Returns `status`. */
static kr_status unlock(const kr_key *key, kr_cc_key *next, kr_status status)
{
    holder *held = key->state;
    if (next != NULL) {
        kr_cc_key_free(held->current);
        held->current = next;
    }
    pthread_rwlock_unlock(&held->lock);
    return status;
}

static kr_status require_master(const kr_cc_key *contents, const char *purpose)
{
    if (contents->role != KR_CC_MASTER) {
        return kr_fail(KR_ERR_ARGUMENT, "%s needs a Covercrypt master key, but this is a %s key", purpose,
                       contents->role == KR_CC_USER ? "user" : "public");
    }
    return KR_OK;
}

static kr_status public_half(const kr_cc_key *contents, kr_cc_key **out)
{
    KR_TRY(require_master(contents, "the public half"));
    return kr_cc_public(contents, out);
}

static kr_status generate(kr_key *key, const kr_options *options)
{
    kr_arena arena = {0};
    kr_cc_structure structure;
    kr_cc_key *master = NULL;
    kr_status status;
    KR_CHECK(kr_cc_structure_from_json(&arena, kr_options_bytes(options, "structure"), &structure));
    KR_CHECK(kr_cc_setup(key->provider->software, &structure, &master));
    status = hold(key, master);
done:
    kr_arena_release(&arena);
    return status;
}

/* Rights may be listed in any order, so the two are compared once read. */
static kr_status check_halves(const kr_cc_key *master, kr_span public)
{
    kr_cc_key *given = NULL, *made = NULL;
    kr_status status;
    KR_CHECK(kr_cc_key_read(master->software, public, false, &given));
    KR_CHECK(public_half(master, &made));
    bool same = given->count == made->count && kr_span_equal(given->points[0], made->points[0]) &&
                kr_span_equal(given->points[1], made->points[1]);
    for (size_t i = 0; same && i < made->count; i++) {
        same = kr_span_equal(given->chains[i].right, made->chains[i].right) &&
               kr_span_equal(given->chains[i].secrets->encoded, made->chains[i].secrets->encoded);
    }
    status = same ? KR_OK : kr_fail_halves();
done:
    kr_cc_key_free(given);
    kr_cc_key_free(made);
    return status;
}

static kr_status load(kr_key *key, const kr_material *material, const kr_options *options)
{
    if (kr_options_has(options, "structure")) {
        return kr_fail(KR_ERR_ARGUMENT, "an existing Covercrypt key keeps its own structure");
    }
    kr_span public = kr_material_get(material, KR_PART_PUBLIC);
    kr_span bytes = key->is_private ? kr_material_get(material, KR_PART_SECRET) : public;
    kr_cc_key *contents = NULL;
    KR_TRY(kr_cc_key_read(key->provider->software, bytes, key->is_private, &contents));
    KR_TRY(hold(key, contents));
    return key->is_private && public.len > 0 ? check_halves(contents, public) : KR_OK;
}

static kr_status share(kr_key *key, const kr_key *source)
{
    if (key->is_private == source->is_private) {
        key->state = source->state;
        atomic_fetch_add(&((holder *)key->state)->references, 1);
        return KR_OK;
    }
    kr_cc_key *public = NULL;
    KR_TRY(unlock(source, NULL, public_half(lock(source, false), &public)));
    return hold(key, public);
}

static kr_status export_parts(const kr_cc_key *contents, bool with_private, kr_material *out)
{
    if (contents->role == KR_CC_PUBLIC || with_private) {
        KR_TRY(kr_material_set(out, with_private ? KR_PART_SECRET : KR_PART_PUBLIC, kr_buf_span(contents->bytes)));
        if (contents->role != KR_CC_MASTER) { /* A user key has no public half. */
            return KR_OK;
        }
    }
    kr_cc_key *public = NULL;
    KR_TRY(public_half(contents, &public));
    kr_status status = kr_material_set(out, KR_PART_PUBLIC, kr_buf_span(public->bytes));
    kr_cc_key_free(public);
    return status;
}

static kr_status export(const kr_key *key, bool with_private, kr_material *out)
{
    out->type = key->type;
    return unlock(key, NULL, export_parts(lock(key, false), with_private, out));
}

/* A public key never changes, so the size that is promised from it holds when it encrypts. */
static kr_status require_public(const kr_key *key, const kr_cc_key **out)
{
    *out = key->is_private ? NULL : ((const holder *)key->state)->current;
    return *out != NULL
               ? KR_OK
               : kr_fail(KR_ERR_ARGUMENT, "Covercrypt encrypts with the public key: the master key's public()");
}

static kr_status output_size(const kr_key *key, kr_output_kind kind, const kr_message *message, size_t *size)
{
    const kr_cc_key *public = NULL;
    *size = kind == KR_OUTPUT_DECRYPT ? message->data.len : 0;
    if (kind != KR_OUTPUT_ENCRYPT) {
        return KR_OK;
    }
    KR_TRY(require_public(key, &public));
    return kr_cc_ciphertext_bound(public, message, size);
}

static kr_status encrypt(const kr_key *key, const kr_message *message, kr_output *out)
{
    const kr_cc_key *public = NULL;
    KR_TRY(require_public(key, &public));
    return kr_cc_encrypt(public, message, out);
}

static kr_status decrypt(const kr_key *key, const kr_message *message, kr_output *out)
{
    if (message->context.data != NULL) {
        return kr_fail_access_given();
    }
    return unlock(key, NULL, kr_cc_decrypt(lock(key, false), message, out));
}

static kr_status make_user(const kr_cc_key *master, const kr_options *options, kr_cc_key **user, kr_cc_key **next)
{
    KR_TRY(require_master(master, "making a user key"));
    if (!kr_options_has(options, "refresh")) {
        kr_cc_policy policy;
        KR_TRY(kr_cc_policy_parse(&master->structure, kr_options_bytes(options, "access"), &policy));
        return kr_cc_issue(master, &policy, user, next);
    }
    if (kr_options_has(options, "access")) {
        return kr_fail(KR_ERR_ARGUMENT, "give \"access\" for a new user key or \"refresh\" for an old one, not both");
    }
    kr_cc_key *old = NULL;
    KR_TRY(kr_cc_key_read(master->software, kr_options_bytes(options, "refresh"), true, &old));
    kr_status status = kr_cc_refresh(master, old, user);
    kr_cc_key_free(old);
    return status;
}

static kr_status derive_key(const kr_key *key, const kr_options *options, kr_key *made)
{
    kr_cc_key *user = NULL, *next = NULL;
    KR_TRY(kr_options_check(options, "a Covercrypt user key", KR_NAMES("access", "refresh", "extractable")));
    kr_status status = make_user(lock(key, true), options, &user, &next);
    KR_TRY(unlock(key, next, status));
    return hold(made, user);
}

static void describe(const kr_cc_key *contents, kr_builder *json)
{
    static const char *const roles[] = {"master", "user", "public"};
    kr_json_open(json, NULL, '{');
    kr_json_add_text(json, "role", roles[contents->role]);
    kr_json_add_int(json, "rights", (int64_t)contents->count);
    if (contents->role == KR_CC_MASTER) {
        kr_json_add_int(json, "users", (int64_t)(contents->identities.len / KR_CC_IDENTITY));
    }
    if (contents->role != KR_CC_USER) {
        kr_cc_structure_to_json(&contents->structure, json);
    }
    kr_json_close(json, '}');
}

static kr_status change(const kr_cc_key *master, const char *command, const kr_options *options, kr_cc_key **next)
{
    bool rekeying = strcmp(command, "rekey") == 0, pruning = strcmp(command, "prune") == 0;
    kr_arena arena = {0};
    kr_cc_structure structure = master->structure;
    kr_cc_policy policy;
    kr_status status;
    KR_CHECK(require_master(master, "a change of access"));
    if (rekeying || pruning) {
        KR_CHECK(kr_options_check(options, command, KR_NAMES("access")));
        KR_CHECK(kr_cc_policy_parse(&structure, kr_options_bytes(options, "access"), &policy));
    } else {
        KR_CHECK(kr_cc_structure_edit(&arena, command, options, &structure));
    }
    status =
        kr_cc_apply(master, &(kr_cc_change){&structure, rekeying ? &policy : NULL, pruning ? &policy : NULL}, next);
done:
    kr_arena_release(&arena);
    return status;
}

/* Every command answers with the description of the key as it then is. */
static kr_status manage(kr_key *key, const char *command, const kr_options *options, kr_builder *json)
{
    bool changing = strcmp(command, "describe") != 0;
    if (changing && key->forbidden) {
        return kr_fail(KR_ERR_POLICY, "the provider's policy refuses Covercrypt; policy=default allows it");
    }
    const kr_cc_key *contents = lock(key, changing);
    kr_cc_key *next = NULL;
    kr_status status = changing ? change(contents, command, options, &next) : kr_options_check(options, command, NULL);
    if (status == KR_OK) {
        describe(next != NULL ? next : contents, json);
    }
    return unlock(key, next, status);
}

const kr_key_ops kr_covercrypt_ops = {
    .generate = generate,
    .load = load,
    .share = share,
    .release = release,
    .export = export,
    .encrypt = encrypt,
    .decrypt = decrypt,
    .derive_key = derive_key,
    .output_size = output_size,
    .manage = manage,
};

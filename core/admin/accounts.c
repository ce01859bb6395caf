/* Users. */
#include "admin/admin.h"
#include "base/random.h"
#include "base/text.h"

static kr_status check_name(const char *name)
{
    kr_span text = kr_span_text(name);
    bool printable = kr_is_utf8(text) && kr_trim(text).len == text.len;
    for (size_t i = 0; i < text.len; i++) {
        printable = printable && text.data[i] >= 0x20 && text.data[i] != 0x7f;
    }
    if (!printable || text.len > KR_USER_NAME_MAX) {
        return kr_fail(KR_ERR_ARGUMENT,
                       "a user's name is 1 to %d bytes of UTF-8, with no control character and no blank at an end",
                       KR_USER_NAME_MAX);
    }
    if (kr_span_is(text, "*") || kr_span_is(text, kr_anonymous_user()->name)) {
        return kr_fail(KR_ERR_ARGUMENT, "the name \"%s\" is reserved", name);
    }
    return KR_OK;
}

/* A removed user's record stays, so the commit refuses an identifier that was ever used. */
kr_status kr_admin_new_user(kr_admin_call *call, const char *name, bool administrator, kr_user *out)
{
    *out = (kr_user){.administrator = administrator};
    KR_TRY(check_name(name));
    KR_TRY(kr_random_public(&out->id, sizeof out->id));
    out->id = out->id >> 2 | UINT64_C(1) << 62;
    kr_span_copy(out->name, kr_span_text(name));
    kr_user_put(call->store, &call->batch, out, 0);
    kr_admin_audit(call, name, administrator ? "new administrator" : "new user");
    return KR_OK;
}

static void add_user(kr_builder *json, const kr_user *user)
{
    kr_json_add_text(json, "name", user->name);
    kr_json_add_text(json, "id", kr_user_record_id(user->id).text);
    kr_json_add_bool(json, "administrator", user->administrator);
}

kr_status kr_admin_take_user(kr_admin_call *call, kr_user_expected expected, kr_user *out)
{
    const char *name;
    const kr_record *record;
    bool administrator = false;
    KR_TRY(kr_options_required(call->options, "name", &name));
    KR_TRY(kr_options_bool(call->options, "administrator", &administrator));
    kr_status status = kr_admin_get_user(call, name, &record);
    if (status == KR_ERR_NOT_FOUND && expected != KR_USER_MUST_EXIST) {
        KR_TRY(kr_admin_new_user(call, name, administrator, out));
    } else {
        KR_TRY(status);
        *out = *(const kr_user *)record->value;
        if (expected == KR_USER_MUST_BE_NEW) {
            return kr_fail(KR_ERR_EXISTS, "the user \"%s\" exists already", name);
        }
        if (administrator && !out->administrator) {
            return kr_fail(KR_ERR_EXISTS, "\"%s\" exists and is no administrator; `keyrail user set` changes that",
                           name);
        }
        kr_batch_add(call->store, &call->batch, &(kr_write){KR_WRITE_CHECK, record->kind, record->id, record->version});
    }
    add_user(&call->json, out);
    kr_json_add_bool(&call->json, "created", status != KR_OK);
    return KR_OK;
}

kr_status kr_admin_user_add(kr_admin_call *call)
{
    kr_user user;
    KR_TRY(kr_admin_take_user(call, KR_USER_MUST_BE_NEW, &user));
    KR_TRY(kr_store_commit(call->store, &call->batch));
    call->saved = true;
    return KR_OK;
}

static kr_status list_user(void *json, const kr_record *record, bool *stop)
{
    (void)stop;
    const kr_user *user = record->value;
    if (!user->removed) {
        kr_json_open(json, NULL, '{');
        add_user(json, user);
        kr_json_close(json, '}');
    }
    return KR_OK;
}

kr_status kr_admin_user_list(kr_admin_call *call)
{
    return kr_users_each(call->store, list_user, &call->json);
}

static kr_status read_user(kr_admin_call *call, kr_user *user, uint64_t *version)
{
    const char *name;
    const kr_record *record;
    KR_TRY(kr_options_required(call->options, "name", &name));
    KR_TRY(kr_admin_get_user(call, name, &record));
    *user = *(const kr_user *)record->value;
    *version = record->version;
    return KR_OK;
}

kr_status kr_admin_user_set(kr_admin_call *call)
{
    kr_user user;
    uint64_t version;
    const char *given;
    KR_TRY(kr_options_required(call->options, "administrator", &given));
    KR_TRY(read_user(call, &user, &version));
    KR_TRY(kr_options_bool(call->options, "administrator", &user.administrator));
    kr_user_put(call->store, &call->batch, &user, version);
    add_user(&call->json, &user);
    return kr_admin_commit(call, user.name, user.administrator ? "administrator" : "not an administrator");
}

kr_status kr_admin_user_remove(kr_admin_call *call)
{
    kr_user user;
    uint64_t version;
    KR_TRY(read_user(call, &user, &version));
    user.removed = true;
    kr_user_put(call->store, &call->batch, &user, version);
    add_user(&call->json, &user);
    KR_TRY(kr_admin_revoke_all(call, &user));
    return kr_admin_commit(call, user.name, kr_user_record_id(user.id).text);
}

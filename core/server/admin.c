/* kr_admin: the table of commands. */
#include "admin/admin.h"

#include "base/text.h"

typedef enum {
    OBJECT, /* On the open store; the result is a JSON object. */
    LIST,   /* Likewise, an array. */
    SETUP   /* It makes or opens the store itself; an object. */
} command_form;

#define SEAL "seal", "seal_identity", "seal_algorithm"
#define FOLDER "host[]", "store", SEAL
#define USER "name", "administrator"
#define BUNDLE "out", "overwrite", "days"
#define NEW_KEY "key_type", "pkcs12_password", "pkcs12_legacy"

static const struct command {
    const char *name;
    kr_admin_command *run;
    command_form form;
    const char *options[12];
} commands[] = {
    {"init", kr_admin_init, SETUP, {FOLDER, "key_type"}},
    {"join", kr_admin_join, SETUP, {FOLDER, "node"}},
    {"restore", kr_admin_restore, SETUP, {FOLDER, "node", "backup", "root_key", "passphrase", "progress"}},
    {"backup", kr_admin_backup, OBJECT, {"out", "overwrite", "passphrase", "progress"}},
    {"status", kr_admin_status, OBJECT, {NULL}},
    {"store.verify", kr_admin_store_verify, OBJECT, {"progress"}},
    {"seal.change", kr_admin_seal_change, OBJECT, {SEAL, "new_secret"}},
    {"seal.adopt", kr_admin_seal_adopt, SETUP, {SEAL}},
    {"client.add", kr_admin_client_add, OBJECT, {USER, BUNDLE, NEW_KEY}},
    {"client.renew", kr_admin_client_renew, OBJECT, {"name", BUNDLE, NEW_KEY}},
    {"client.sign", kr_admin_client_sign, OBJECT, {USER, BUNDLE, "csr"}},
    {"client.pin", kr_admin_client_pin, OBJECT, {USER, "certificate"}},
    {"client.bind", kr_admin_client_bind, OBJECT, {USER, "certificate"}},
    {"client.list", kr_admin_client_list, LIST, {"name"}},
    {"client.revoke", kr_admin_client_revoke, OBJECT, {"name", "credential", "serial"}},
    {"server.renew", kr_admin_server_renew, OBJECT, {"host[]", "remove_host[]", "days", "key_type"}},
    {"ca.list", kr_admin_ca_list, LIST, {NULL}},
    {"ca.trust", kr_admin_ca_trust, OBJECT, {"certificate"}},
    {"ca.untrust", kr_admin_ca_untrust, OBJECT, {"fingerprint"}},
    {"ca.renew", kr_admin_ca_renew, OBJECT, {"days"}},
    {"user.add", kr_admin_user_add, OBJECT, {USER}},
    {"user.list", kr_admin_user_list, LIST, {NULL}},
    {"user.set", kr_admin_user_set, OBJECT, {USER}},
    {"user.remove", kr_admin_user_remove, OBJECT, {"name"}},
    {"token.add", kr_admin_token_add, OBJECT, {USER, "label", "days", "seconds"}},
    {"token.list", kr_admin_token_list, LIST, {"name"}},
    {"token.revoke", kr_admin_token_revoke, OBJECT, {"credential"}},
    {"jwt.bind", kr_admin_jwt_bind, OBJECT, {USER, "issuer", "subject"}},
    {"audit.query",
     kr_admin_audit_query,
     LIST,
     {"user", "action", "object", "failures", "since", "until", "after", "limit"}},
    {"audit.verify", kr_admin_audit_verify, OBJECT, {"anchor"}},
    {"audit.prune", kr_admin_audit_prune, OBJECT, {"before"}},
};

static kr_status find_command(const char *name, const struct command **out)
{
    *out = commands;
    for (const struct command *at = commands; at < commands + KR_COUNT(commands); at++) {
        if (kr_name_distance(name, at->name) < kr_name_distance(name, (*out)->name)) {
            *out = at;
        }
    }
    if (strcmp(name, (*out)->name) != 0) {
        return kr_fail(KR_ERR_ARGUMENT, "unknown command \"%.100s\"; the nearest is \"%s\"", name, (*out)->name);
    }
    return KR_OK;
}

static kr_status run(const struct command *command, kr_admin_call *call, kr_buf **out)
{
    bool progress = false;
    KR_TRY(kr_settings_parse(call->options, command->options, &call->settings));
    KR_TRY(kr_options_bool(call->options, "progress", &progress));
    call->logger.level = progress ? KR_LOG_INFO : KR_LOG_OFF;
    if (command->form != SETUP) {
        KR_TRY(kr_folder_read(call->settings->dir, &call->folder));
        KR_TRY(kr_admin_open(call));
    }
    kr_json_open(&call->json, NULL, command->form == LIST ? '[' : '{');
    KR_TRY(command->run(call));
    kr_json_close(&call->json, command->form == LIST ? ']' : '}');
    return kr_builder_finish(&call->json, out);
}

kr_status kr_admin(const char *command, const kr_options *options, kr_buf **out)
{
    const struct command *found;
    char message[KR_ERROR_MAX];
    if (out != NULL) {
        *out = NULL;
    }
    if (command == NULL || out == NULL) {
        return kr_fail(KR_ERR_ARGUMENT, "the command, or the pointer for its result, is NULL");
    }
    KR_TRY(find_command(command, &found));
    kr_admin_call call = {found->name, .options = options};
    kr_status status = run(found, &call, out);
    memcpy(message, kr_last_error(), strlen(kr_last_error()) + 1); /* Closing the store may set another. */
    kr_admin_release(&call);
    return status == KR_OK
               ? KR_OK
               : kr_fail(status, "%s%s", status == KR_ERR_MEMORY && call.saved ? KR_AFTER_SAVING ": " : "", message);
}

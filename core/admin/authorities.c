/* The trusted authorities, and the certificates of the store's own authority and of the server. */
#include "admin/issue.h"
#include "admin/submitted.h"

static void add_authority(kr_builder *json, const X509 *authority, bool own)
{
    kr_json_add_certificate(json, authority);
    kr_json_add_bool(json, "own", own);
}

kr_status kr_admin_ca_list(kr_admin_call *call)
{
    const kr_record *record;
    KR_TRY(kr_admin_get(call, KR_RECORD_SYSTEM, KR_AUTHORITIES_ID, &record));
    const kr_certificates *authorities = kr_certified_key_of(record)->chain;
    for (int i = 0; i < sk_X509_num(authorities); i++) {
        kr_json_open(&call->json, NULL, '{');
        add_authority(&call->json, sk_X509_value(authorities, i), i == 0);
        kr_json_close(&call->json, '}');
    }
    kr_add_certificate_pem(&call->pem, sk_X509_value(authorities, 0));
    return KR_OK;
}

/* Commits the list with the authority at `index` replaced by `authority`. An index past the end adds one, and NULL
 * removes one. */
static kr_status commit_authority(kr_admin_call *call, const kr_record *record, int index, X509 *authority)
{
    kr_certificates *list = sk_X509_dup(kr_certified_key_of(record)->chain);
    const X509 *removed = list != NULL && index < sk_X509_num(list) ? sk_X509_delete(list, index) : NULL;
    if (list == NULL || (authority != NULL && sk_X509_insert(list, authority, index) <= 0)) {
        sk_X509_free(list);
        return kr_fail_memory();
    }
    kr_authorities_put(call->store, &call->batch, list, record->version);
    sk_X509_free(list);
    const X509 *changed = authority != NULL ? authority : removed;
    add_authority(&call->json, changed, index == 0);
    return kr_admin_commit(call, kr_x509_name(X509_get_subject_name(changed)).text, kr_x509_fingerprint(changed).text);
}

static bool is_renewal(const X509 *a, const X509 *b)
{
    return X509_subject_name_cmp(a, b) == 0 && EVP_PKEY_eq(X509_get0_pubkey(a), X509_get0_pubkey(b)) == 1;
}

static kr_status trust(kr_admin_call *call, const kr_certificates *given)
{
    X509 *authority = sk_X509_value(given, 0);
    const kr_record *record;
    if (sk_X509_num(given) != 1) {
        return kr_fail(KR_ERR_ARGUMENT, "the file holds %d certificates; trust them one at a time", sk_X509_num(given));
    }
    if (X509_check_ca(authority) == 0) {
        return kr_fail(KR_ERR_ARGUMENT,
                       "this is not an authority's certificate; `keyrail client pin` takes a client's");
    }
    if (kr_x509_expiry(authority) < time(NULL)) {
        return kr_fail(KR_ERR_STATE, "the certificate expired on %s", kr_time_text(kr_x509_expiry(authority)).text);
    }
    KR_TRY(kr_admin_get(call, KR_RECORD_SYSTEM, KR_AUTHORITIES_ID, &record));
    const kr_certificates *trusted = kr_certified_key_of(record)->chain;
    int index = 0;
    while (index < sk_X509_num(trusted) && !is_renewal(sk_X509_value(trusted, index), authority)) {
        index++;
    }
    return index > 0 ? commit_authority(call, record, index, authority)
                     : kr_fail(KR_ERR_EXISTS, "this is the store's own authority, which is always trusted");
}

kr_status kr_admin_ca_trust(kr_admin_call *call)
{
    kr_certificates *given;
    KR_TRY(kr_submitted_certificates(call->options, &given));
    kr_status status = trust(call, given);
    kr_certificates_free(given);
    return status;
}

kr_status kr_admin_ca_untrust(kr_admin_call *call)
{
    const char *fingerprint;
    const kr_record *record;
    KR_TRY(kr_options_required(call->options, "fingerprint", &fingerprint));
    KR_TRY(kr_admin_get(call, KR_RECORD_SYSTEM, KR_AUTHORITIES_ID, &record));
    const kr_certificates *trusted = kr_certified_key_of(record)->chain;
    for (int i = 0; i < sk_X509_num(trusted); i++) {
        if (kr_submitted_hex_is(fingerprint, kr_span_text(kr_x509_fingerprint(sk_X509_value(trusted, i)).text))) {
            return i > 0 ? commit_authority(call, record, i, NULL)
                         : kr_fail(KR_ERR_ARGUMENT, "the store's own authority is always trusted");
        }
    }
    return kr_fail(KR_ERR_NOT_FOUND, "no trusted authority has that fingerprint; `keyrail ca list` shows them");
}

/* The key and the name stay, so every certificate that it has issued stays valid and bound. */
kr_status kr_admin_ca_renew(kr_admin_call *call)
{
    const kr_record *own, *authorities;
    kr_certified_key renewed = {0};
    kr_status status;
    KR_CHECK(kr_admin_get(call, KR_RECORD_SYSTEM, KR_OWN_AUTHORITY_ID, &own));
    KR_CHECK(kr_admin_get(call, KR_RECORD_SYSTEM, KR_AUTHORITIES_ID, &authorities));
    const kr_certified_key *old = kr_certified_key_of(own);
    kr_x509_text subject = kr_x509_name(X509_get_subject_name(kr_certified_leaf(old)));
    kr_certificate_order order = {KR_ROLE_AUTHORITY, subject.text + strlen("CN="), call->options, old->key};
    KR_CHECK(kr_issue(NULL, &order, &renewed));
    kr_certified_key_put(call->store, &call->batch, own->id, &(kr_certified_key){old->key, renewed.chain},
                         own->version);
    KR_CHECK(commit_authority(call, authorities, 0, kr_certified_leaf(&renewed)));
    KR_CHECK(kr_bundle_write_authority(call->settings->dir, kr_certified_leaf(&renewed)));
done:
    kr_certified_key_release(&renewed);
    return status;
}

kr_status kr_admin_issue_server(kr_admin_call *call, const kr_certified_key *authority, const kr_record *old)
{
    const kr_certified_key *before = old != NULL ? kr_certified_key_of(old) : authority;
    kr_certificate_order order = {KR_ROLE_SERVER, "keyrail server", call->options, .key_like = before->key};
    kr_x509_text id = kr_server_record_id(call->folder.node);
    kr_certified_key server = {0};
    KR_TRY(kr_hosts_collect(old != NULL ? kr_certified_leaf(before) : NULL, call->options, &order.hosts));
    kr_status status = kr_issue(authority, &order, &server);
    if (status == KR_OK) {
        kr_certified_key_put(call->store, &call->batch, kr_span_text(id.text), &server, old != NULL ? old->version : 0);
        kr_json_add_hosts(&call->json, kr_certified_leaf(&server));
        kr_json_add_time(&call->json, "expires", kr_x509_expiry(kr_certified_leaf(&server)));
    }
    kr_certified_key_release(&server);
    GENERAL_NAMES_free(order.hosts);
    return status;
}

kr_status kr_admin_server_renew(kr_admin_call *call)
{
    kr_x509_text id = kr_server_record_id(call->folder.node);
    const kr_record *authority, *old;
    if (call->settings->tls_cert[0] != '\0') {
        return kr_fail(KR_ERR_STATE, "the server presents the file of tls.cert; replace that file and reload");
    }
    KR_TRY(kr_admin_get(call, KR_RECORD_SYSTEM, KR_OWN_AUTHORITY_ID, &authority));
    KR_TRY(kr_admin_find(call, KR_RECORD_SYSTEM, kr_span_text(id.text), &old));
    KR_TRY(kr_admin_issue_server(call, kr_certified_key_of(authority), old));
    return kr_admin_commit(call, call->folder.node, NULL);
}

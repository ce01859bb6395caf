/* Writing a key file in the format that the caller names. */
#include <openssl/err.h>

#include "base/pem.h"
#include "base/text.h"
#include "formats/der_keys.h"
#include "formats/jwk.h"
#include "formats/openssh.h"
#include "formats/pbe.h"

static bool is_format(const char *format, const char *name)
{
    return kr_names_match(kr_span_text(format), name);
}

static kr_status write_jwk(const kr_key_file *file, bool with_private, kr_builder *json)
{
    kr_json_open(json, NULL, '{');
    KR_TRY(kr_jwk_add_members(file, with_private, json));
    kr_json_close(json, '}');
    return KR_OK;
}

/* Takes the status of writing `contents`, and releases them. With a `label` they go in a PEM block. */
static kr_status finish(kr_status status, kr_builder *contents, const char *label, kr_buf **out)
{
    kr_builder pem = {0};
    *out = NULL;
    if (status == KR_OK && label != NULL) {
        kr_add_pem(&pem, label, kr_builder_span(contents));
    }
    if (status == KR_OK) {
        status = kr_builder_finish(label != NULL ? &pem : contents, out);
    }
    kr_builder_release(contents);
    return status;
}

kr_status kr_key_file_write_public(const kr_key_file *file, const char *format, kr_buf **out)
{
    kr_builder contents = {0};
    bool pem = is_format(format, "spki-pem");
    kr_status status = KR_OK;
    if (pem || is_format(format, "spki-der")) {
        status = kr_spki_write(&file->material, &contents);
    } else if (is_format(format, "jwk")) {
        status = write_jwk(file, false, &contents);
    } else if (is_format(format, "openssh")) {
        status = kr_openssh_write_public(&file->material, &contents);
    } else {
        status = kr_fail(KR_ERR_ARGUMENT,
                         "\"%.*s\" is not a public format: use spki-der, spki-pem, jwk, openssh or raw (private "
                         "formats are written by export_private)",
                         KR_SPAN_ARGS(kr_span_text(format)));
    }
    return finish(status, &contents, pem ? "PUBLIC KEY" : NULL, out);
}

static kr_status write_encrypted_pkcs8(const kr_material *material, kr_span password, kr_builder *der)
{
    if (password.len == 0) {
        return kr_fail(KR_ERR_ARGUMENT, "the password is empty; leave the option out to write the key in clear");
    }
    kr_builder pkcs8 = {0};
    kr_status status = kr_pkcs8_write(material, &pkcs8);
    if (status == KR_OK) {
        ERR_set_mark();
        status = kr_pkcs8_encrypt(kr_builder_span(&pkcs8), password, der);
        ERR_pop_to_mark();
    }
    kr_builder_release(&pkcs8);
    return status;
}

kr_status kr_key_file_write_private(const kr_key_file *file, const char *format, kr_span password, kr_buf **out)
{
    kr_builder contents = {0};
    bool pem = is_format(format, "pkcs8-pem"), encrypted = password.data != NULL;
    kr_status status = KR_OK;
    if (pem || is_format(format, "pkcs8-der")) {
        status = encrypted ? write_encrypted_pkcs8(&file->material, password, &contents)
                           : kr_pkcs8_write(&file->material, &contents);
    } else if (is_format(format, "jwk")) {
        status = encrypted ? kr_fail(KR_ERR_ARGUMENT, "a JWK cannot have a password; use pkcs8-pem or pkcs8-der")
                           : write_jwk(file, true, &contents);
    } else {
        status =
            kr_fail(KR_ERR_ARGUMENT, "\"%.*s\" is not a private format: use pkcs8-der, pkcs8-pem, jwk, raw or seed",
                    KR_SPAN_ARGS(kr_span_text(format)));
    }
    return finish(status, &contents, !pem ? NULL : encrypted ? "ENCRYPTED PRIVATE KEY" : "PRIVATE KEY", out);
}

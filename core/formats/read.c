/* Telling a key file's format by its content. PEM labels only say which block to take: DER is told by its shape. */
#include <openssl/err.h>

#include "base/der.h"
#include "base/pem.h"
#include "base/text.h"
#include "formats/choice.h"
#include "formats/identifier.h"
#include "formats/jwk.h"
#include "formats/openssh.h"
#include "formats/pbe.h"
#include "formats/pkcs12.h"
#include "formats/plain_text.h"

enum { LARGEST_FILE = 4 << 20, LONGEST_PASSWORD = 1 << 16, JSON_DEPTH = 16 };

static bool contains(kr_span text, const char *marker)
{
    kr_span before;
    return kr_read_past(&text, marker, &before);
}

/* ---- Binary ---- */

/* The tags of a SEQUENCE's first fields, as a string. */
typedef struct {
    char tags[12];
} der_shape;

static der_shape shape_of(kr_span fields)
{
    der_shape shape = {0};
    kr_span contents;
    uint8_t tag = 0;
    for (size_t i = 0; i + 1 < sizeof shape.tags && kr_der_read_any(&fields, &tag, &contents); i++) {
        shape.tags[i] = (char)tag;
    }
    return shape;
}

static bool starts_with(const der_shape *shape, const char *tags)
{
    return strncmp(shape->tags, tags, strlen(tags)) == 0;
}

#define INTEGER "\x02"
#define BITS "\x03"
#define OCTETS "\x04"
#define OID "\x06"
#define SEQUENCE "\x30"

static kr_status read_encrypted_pkcs8(kr_span der, kr_span password, kr_key_file *out)
{
    kr_buf *pkcs8 = NULL;
    if (password.data == NULL) {
        return kr_fail_password_needed();
    }
    KR_TRY(kr_pkcs8_decrypt(der, &(kr_password){password}, &pkcs8));
    kr_status status = kr_pkcs8_read(kr_buf_span(pkcs8), out);
    kr_buf_free(pkcs8);
    return status;
}

static kr_status read_der(kr_span der, kr_span fields, kr_span password, kr_key_file *out)
{
    der_shape shape = shape_of(fields);
    if (starts_with(&shape, INTEGER SEQUENCE)) {
        return kr_pkcs8_read(der, out);
    }
    if (starts_with(&shape, SEQUENCE BITS)) {
        return kr_spki_read(der, out);
    }
    if (starts_with(&shape, INTEGER OCTETS)) {
        return kr_sec1_read(der, &out->material);
    }
    if (strcmp(shape.tags, INTEGER INTEGER INTEGER INTEGER INTEGER INTEGER) == 0) {
        return kr_fail(KR_ERR_UNSUPPORTED, "unsupported key algorithm DSA");
    }
    if (starts_with(&shape, INTEGER INTEGER)) {
        return kr_pkcs1_read(der, &out->material);
    }
    if (starts_with(&shape, SEQUENCE OCTETS)) {
        return read_encrypted_pkcs8(der, password, out);
    }
    if (starts_with(&shape, SEQUENCE SEQUENCE)) {
        return kr_certificate_read(der, out);
    }
    if (starts_with(&shape, OID)) {
        return kr_fail(KR_ERR_UNSUPPORTED, "unsupported file: this is PKCS#7 or CMS, not a key or one certificate");
    }
    return kr_fail(KR_ERR_FORMAT, "the DER data is damaged, or is not a key, a certificate or a PKCS#12 file");
}

/* Text may start with "0" too, but not with one of these tags after it and a length. */
static bool looks_like_der(kr_span data)
{
    size_t len = 0;
    if (!kr_read_prefix(&data, KR_LITERAL(SEQUENCE)) || !kr_der_read_length(&data, &len) || len == 0) {
        return false;
    }
    bool opens_identifier = data.len > 2 && data.data[0] == KR_DER_SEQUENCE && data.data[2] == KR_DER_OID;
    return len >= 0x80 || opens_identifier || kr_der_next_is(data, KR_DER_INTEGER) || kr_der_next_is(data, KR_DER_OID);
}

static bool looks_binary(kr_span data)
{
    return looks_like_der(data) || kr_looks_like_pkcs12(data) || kr_looks_like_openssh_private(data);
}

static kr_status read_binary(kr_span data, kr_span password, kr_key_file *out)
{
    if (kr_looks_like_pkcs12(data)) {
        return kr_pkcs12_read(data, password, out);
    }
    if (kr_looks_like_openssh_private(data)) {
        return kr_openssh_read_private(data, password, &out->material);
    }
    kr_span rest = data, fields, word;
    if (!kr_der_read(&rest, KR_DER_SEQUENCE, &fields)) {
        return kr_fail(KR_ERR_FORMAT,
                       "the key is truncated or damaged: its DER does not have the length that it states");
    }
    data.len -= rest.len;
    while (kr_read_prefix(&rest, KR_LITERAL("\0"))) { /* Tokens pad a key that they wrap. */
    }
    if (kr_read_word(&rest, &word)) { /* An editor's last newline is harmless; a second key is not. */
        return kr_fail(KR_ERR_FORMAT, "other data follows the DER key; give one key alone");
    }
    return read_der(data, fields, password, out);
}

/* ---- PEM ---- */

typedef enum { BLOCK_PRIVATE, BLOCK_PUBLIC, BLOCK_CERTIFICATE, BLOCK_OTHER } block_kind;

static block_kind kind_of(kr_span label)
{
    if (contains(label, "PRIVATE KEY") || kr_span_is(label, "PKCS12")) {
        return BLOCK_PRIVATE;
    }
    if (contains(label, "PUBLIC KEY")) {
        return BLOCK_PUBLIC;
    }
    return contains(label, "CERTIFICATE") && !contains(label, "REQUEST") ? BLOCK_CERTIFICATE : BLOCK_OTHER;
}

static kr_status check_block(const kr_pem_block *block)
{
    if (contains(block->label, "PGP")) {
        return kr_fail(KR_ERR_UNSUPPORTED, "unsupported file: this is an OpenPGP key");
    }
    if (!block->complete) {
        return kr_fail(KR_ERR_FORMAT,
                       "the PEM block \"%.*s\" is truncated: its BEGIN or END line is missing or altered",
                       KR_SPAN_ARGS(block->label));
    }
    return KR_OK;
}

static kr_status read_key_block(kr_pem_block block, kr_span password, kr_key_file *out)
{
    kr_status status = KR_OK;
    kr_buf *bytes = NULL, *decrypted = NULL;
    kr_span skipped, dek_info;
    KR_CHECK(check_block(&block));
    bool encrypted = kr_read_past(&block.body, "DEK-Info:", &skipped) && kr_read_word(&block.body, &dek_info);
    KR_CHECK(kr_pem_decode(block.body, &bytes));
    if (encrypted) {
        KR_CHECK(password.data != NULL ? KR_OK : kr_fail_password_needed());
        KR_CHECK(kr_legacy_pem_decrypt(dek_info, kr_buf_span(bytes), &(kr_password){password}, &decrypted));
    }
    status = read_binary(kr_buf_span(encrypted ? decrypted : bytes), password, out);
done:
    kr_buf_free(decrypted);
    kr_buf_free(bytes);
    return status;
}

/* OpenSSL's "TRUSTED CERTIFICATE" has more after the certificate. */
static kr_span first_element(kr_span der)
{
    kr_span rest = der;
    return kr_der_skip(&rest, KR_DER_SEQUENCE) ? kr_span_of(der.data, der.len - rest.len) : der;
}

static kr_status read_certificate_blocks(kr_span text, kr_key_file *out)
{
    kr_status status = KR_OK;
    kr_buf *decoded[KR_MAX_CHAIN] = {0};
    kr_chain chain = {0};
    for (kr_pem_block block; kr_pem_next(&text, &block);) {
        kr_span der = {0};
        if (kind_of(block.label) != BLOCK_CERTIFICATE) {
            continue;
        }
        if (chain.count < KR_MAX_CHAIN) {
            KR_CHECK(check_block(&block));
            KR_CHECK(kr_pem_decode(block.body, &decoded[chain.count]));
            der = first_element(kr_buf_span(decoded[chain.count]));
        }
        kr_chain_add(&chain, der);
    }
    status = kr_chain_read_leaf(&chain, out);
done:
    for (size_t i = 0; i < KR_COUNT(decoded); i++) {
        kr_buf_free(decoded[i]);
    }
    return status;
}

static kr_status read_pem(kr_span text, kr_span password, kr_key_file *out)
{
    kr_pem_block last[BLOCK_OTHER + 1] = {0}, block;
    size_t counts[BLOCK_OTHER + 1] = {0};
    for (kr_span rest = text; kr_pem_next(&rest, &block);) {
        block_kind kind = kind_of(block.label);
        last[kind] = block;
        counts[kind]++;
    }
    for (block_kind kind = BLOCK_PRIVATE; kind <= BLOCK_PUBLIC; kind++) {
        if (counts[kind] > 0) {
            return counts[kind] == 1 ? read_key_block(last[kind], password, out)
                                     : kr_refuse_several(counts[kind], kind == BLOCK_PRIVATE ? "private" : "public");
        }
    }
    if (counts[BLOCK_CERTIFICATE] > 0) {
        return read_certificate_blocks(text, out);
    }
    return kr_fail(KR_ERR_FORMAT, "the file holds a PEM block \"%.*s\", but no key or certificate",
                   KR_SPAN_ARGS(last[BLOCK_OTHER].label));
}

/* ---- JWK ---- */

/* A key, or a set or list with one key in it. */
static kr_status read_json_tree(const kr_json *root, kr_key_file *out)
{
    const kr_json *keys = root->type == KR_JSON_ARRAY ? root : kr_json_get(root, "keys");
    if (keys == NULL || keys->type != KR_JSON_ARRAY) {
        return kr_jwk_read(root, out);
    }
    size_t count = 0;
    KR_FOR_EACH(key, keys) {
        count++;
    }
    if (count != 1) {
        return kr_fail(KR_ERR_FORMAT, "the JWK set holds %zu keys; give only the one you mean", count);
    }
    return kr_jwk_read(keys->first, out);
}

/* From the first brace to the last, as a shell's quotes or a line of text may stand around them. */
static kr_span outer_braces(kr_span text)
{
    kr_span trimmed = kr_trim(text), before;
    if (kr_read_prefix(&trimmed, KR_LITERAL("[")) || !kr_read_past(&trimmed, "{", &before)) {
        return text;
    }
    const uint8_t *open = before.data + before.len, *close = memrchr(trimmed.data, '}', trimmed.len);
    return kr_span_of(open, close != NULL ? (size_t)(close - open) + 1 : trimmed.len + 1);
}

static kr_status read_json(kr_span text, kr_key_file *out)
{
    kr_arena arena = {0};
    const kr_json *root = NULL;
    kr_status status = kr_json_parse(&arena, outer_braces(text), JSON_DEPTH, &root);
    if (status == KR_OK) {
        status = read_json_tree(root, out);
    } else if (status == KR_ERR_FORMAT) {
        kr_set_error("the JWK is malformed or truncated, or the file holds more than one: %s", kr_last_error());
    }
    kr_arena_release(&arena);
    return status;
}

/* ---- Text ---- */

static kr_status refuse_unknown(kr_span text)
{
    if (contains(text, "ssh-") || contains(text, "ecdsa-sha2-")) {
        return kr_fail_malformed("OpenSSH key");
    }
    if (kr_trim(text).len == 0) {
        return kr_fail(KR_ERR_FORMAT, "the key file is empty");
    }
    return kr_fail(KR_ERR_FORMAT, "this is not a key file's contents (PEM, DER, JWK, OpenSSH or PKCS#12)");
}

/* DER in base64 without its BEGIN and END lines, as consoles show it. */
static kr_status read_bare_base64(kr_span text, kr_span password, kr_key_file *out)
{
    kr_buf *bytes = NULL;
    kr_status status = kr_pem_decode(text, &bytes);
    if (status != KR_ERR_MEMORY) {
        status =
            looks_binary(kr_buf_span(bytes)) ? read_binary(kr_buf_span(bytes), password, out) : refuse_unknown(text);
    }
    kr_buf_free(bytes);
    return status;
}

static kr_status read_text(kr_buf *buffer, kr_span password, kr_key_file *out)
{
    kr_span text = kr_buf_span(buffer), rest = text;
    kr_pem_block block;
    bool is_pem = kr_pem_next(&rest, &block);
    bool is_json = !is_pem && contains(text, "{") && contains(text, "\"") && !kr_looks_like_openssh_public(text);
    if (!is_json || contains(text, "{\\")) { /* JSON keeps its own escapes, unless it was escaped as a whole. */
        kr_unescape(buffer);
        text = kr_buf_span(buffer);
    }
    if (is_pem) {
        return read_pem(text, password, out);
    }
    if (contains(text, "PuTTY-User-Key-File")) { /* Its public half looks like OpenSSH's, and must not pass for it. */
        return kr_fail(KR_ERR_UNSUPPORTED, "unsupported file: this is a PuTTY key; export it as an OpenSSH key");
    }
    if (is_json) {
        return read_json(text, out);
    }
    return kr_looks_like_openssh_public(text) ? kr_openssh_read_public(text, &out->material)
                                              : read_bare_base64(text, password, out);
}

static kr_status read_any(kr_span data, kr_span password, kr_key_file *out)
{
    if (data.len > LARGEST_FILE || password.len > LONGEST_PASSWORD) {
        return kr_fail(KR_ERR_LIMIT, "a key file may have at most %d MiB, and its password %d KiB", LARGEST_FILE >> 20,
                       LONGEST_PASSWORD >> 10);
    }
    if (looks_binary(data)) {
        return read_binary(data, password, out);
    }
    kr_buf *text = NULL;
    KR_TRY(kr_plain_text(data, &text));
    kr_status status = read_text(text, password, out);
    kr_buf_free(text);
    return status;
}

kr_status kr_key_file_read(kr_span data, kr_span password, kr_key_file *out)
{
    *out = (kr_key_file){0};
    ERR_set_mark(); /* Other users of OpenSSL on this thread must not find our failures in its queue. */
    kr_status status = read_any(data, password, out);
    ERR_pop_to_mark();
    if (status == KR_OK) {
        status = kr_material_check(&out->material);
        status = status == KR_ERR_ARGUMENT ? KR_ERR_FORMAT : status; /* A wrong length is the file's fault here. */
    }
    if (status != KR_OK) {
        kr_material_release(&out->material);
        *out = (kr_key_file){0};
    }
    return status;
}

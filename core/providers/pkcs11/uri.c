#include "providers/pkcs11/uri.h"

#include <fcntl.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "providers/pkcs11/attributes.h"

#define SCHEME "pkcs11:"

enum { LONGEST_PIN = 1024 };

static const char *const attribute_names[] = {
    "pin-value",
    "pin-source",
    "module-name",
    "module-path", /* The query's. */
    "token",
    "manufacturer",
    "model",
    "serial",
    "object",
    "id",
    "type",
    "slot-id",
    "slot-description",
    "slot-manufacturer",
    "library-manufacturer",
    "library-description",
    "library-version",
};
enum { PIN_VALUE_BIT = 1 << 0, PIN_SOURCE_BIT = 1 << 1, QUERY_NAMES = 4 };

bool kr_is_pkcs11_uri(const char *text)
{
    return strncasecmp(text, SCHEME, strlen(SCHEME)) == 0;
}

static kr_status check_names(kr_span list, bool is_query, unsigned *seen)
{
    for (kr_span attribute, name; kr_read_until(&list, is_query ? '&' : ';', &attribute);) {
        if (!kr_read_until(&attribute, '=', &name)) {
            continue;
        }
        size_t i = 0;
        while (i < KR_COUNT(attribute_names) && !kr_span_is(name, attribute_names[i])) {
            i++;
        }
        if (i == KR_COUNT(attribute_names)) {
            /* After a PIN it may be the rest of one with a separator in it. */
            name = *seen & PIN_VALUE_BIT ? KR_LITERAL("...") : name;
            return kr_fail(KR_ERR_ARGUMENT, "unknown attribute \"%.*s\" in the pkcs11: URI", KR_SPAN_ARGS(name));
        }
        bool old_pin_form = !is_query && (1U << i & (PIN_VALUE_BIT | PIN_SOURCE_BIT)) != 0;
        if ((i < QUERY_NAMES) != is_query && !old_pin_form) {
            return kr_fail(KR_ERR_ARGUMENT, "\"%s\" belongs %s the \"?\" of a pkcs11: URI", attribute_names[i],
                           is_query ? "before" : "after");
        }
        if (*seen >> i & 1) {
            return kr_fail(KR_ERR_ARGUMENT, "the pkcs11: URI has \"%s\" twice", attribute_names[i]);
        }
        *seen |= 1U << i;
    }
    return KR_OK;
}

/* p11-kit drops blanks, which would turn the label "My Token" into another. */
static kr_status parse_with_blanks(kr_span rest, P11KitUri *uri)
{
    kr_builder text = {0};
    kr_add_text(&text, SCHEME);
    for (uint8_t c = 0; kr_read_u8(&rest, &c);) {
        kr_add_span(&text, c == ' ' ? KR_LITERAL("%20") : kr_span_of(&c, 1));
    }
    kr_add_u8(&text, 0);
    kr_status status = kr_builder_status(&text);
    int code = status == KR_OK ? p11_kit_uri_parse((const char *)text.data, P11_KIT_URI_FOR_ANY, uri) : P11_KIT_URI_OK;
    kr_builder_release(&text);
    return code == P11_KIT_URI_OK ? status : kr_fail(KR_ERR_ARGUMENT, "bad pkcs11: URI: %s", p11_kit_uri_message(code));
}

kr_status kr_uri_parse(const char *text, P11KitUri **out)
{
    kr_span rest = kr_trim(kr_span_text(text + strlen(SCHEME))), query = rest, path = {0};
    unsigned seen = 0;
    *out = p11_kit_uri_new();
    if (*out == NULL) {
        return kr_fail_memory();
    }
    (void)kr_read_until(&query, '?', &path);
    KR_TRY(check_names(path, false, &seen));
    KR_TRY(check_names(query, true, &seen));
    if ((seen & PIN_VALUE_BIT) != 0 && (seen & PIN_SOURCE_BIT) != 0) {
        return kr_fail(KR_ERR_ARGUMENT, "the pkcs11: URI has both pin-value and pin-source; give one");
    }
    KR_TRY(parse_with_blanks(rest, *out));
    if (p11_kit_uri_any_unrecognized(*out)) {
        return kr_fail(KR_ERR_ARGUMENT, "the pkcs11: URI has an unknown type, or a value longer than any token's");
    }
    return KR_OK;
}

static void forget_pin(P11KitUri *uri)
{
    const char *pin = p11_kit_uri_get_pin_value(uri);
    if (pin != NULL) {
        kr_wipe((char *)pin, strlen(pin));
    }
}

void kr_uri_free(P11KitUri *uri)
{
    if (uri != NULL) {
        forget_pin(uri);
        p11_kit_uri_free(uri);
    }
}

bool kr_uri_matches_slot(P11KitUri *uri, const kr_slot *slot)
{
    CK_SLOT_ID wanted = p11_kit_uri_get_slot_id(uri);
    CK_INFO module_info = {0};
    CK_SLOT_INFO slot_info = {0};
    return (wanted == (CK_SLOT_ID)-1 || wanted == slot->slot) && p11_kit_uri_match_token_info(uri, &slot->info) &&
           slot->module->calls->C_GetInfo(&module_info) == CKR_OK && p11_kit_uri_match_module_info(uri, &module_info) &&
           slot->module->calls->C_GetSlotInfo(slot->slot, &slot_info) == CKR_OK &&
           p11_kit_uri_match_slot_info(uri, &slot_info);
}

static kr_span uri_attribute(P11KitUri *uri, CK_ATTRIBUTE_TYPE type)
{
    const CK_ATTRIBUTE *attribute = p11_kit_uri_get_attribute(uri, type);
    return attribute == NULL ? (kr_span){0}
                             : kr_span_of(attribute->pValue != NULL ? attribute->pValue : "", attribute->ulValueLen);
}

kr_selector kr_uri_selector(P11KitUri *uri)
{
    kr_span class = uri_attribute(uri, CKA_CLASS);
    return (kr_selector){class.len > 0 ? kr_attribute_number(class) : KR_ANY_CLASS, uri_attribute(uri, CKA_ID),
                         uri_attribute(uri, CKA_LABEL)};
}

/* The first line, without what an editor puts around it: a wrong PIN costs one of the token's few tries. */
static kr_status read_pin_file(const char *path, kr_buf **pin)
{
    uint8_t bytes[LONGEST_PIN];
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t len = file >= 0 ? read(file, bytes, sizeof bytes) : -1;
    kr_status status = len >= 0 ? KR_OK : kr_fail_errno(KR_ERR_IO, "cannot read the file that pin-source names");
    kr_span text = kr_span_of(bytes, len >= 0 ? (size_t)len : 0), line = {0}, first = {0};
    (void)kr_read_prefix(&text, KR_LITERAL("\xef\xbb\xbf"));
    (void)(kr_read_until(&text, '\n', &line) && kr_read_until(&line, '\r', &first));
    if (status == KR_OK) {
        bool usable = first.len > 0 && first.len < sizeof bytes && memchr(first.data, 0, first.len) == NULL;
        status = usable ? kr_buf_from(first, pin)
                        : kr_fail(KR_ERR_PASSWORD, "the file that pin-source names must have the PIN as its first "
                                                   "line, in UTF-8");
    }
    if (file >= 0) {
        close(file);
    }
    kr_wipe(bytes, sizeof bytes);
    return status;
}

static kr_status read_pin_source(const char *source, kr_buf **pin)
{
    kr_span rest = kr_span_text(source);
    if (kr_read_prefix(&rest, KR_LITERAL("env:"))) {
        const char *text = secure_getenv((const char *)rest.data);
        return text != NULL ? kr_buf_from(kr_span_text(text), pin)
                            : kr_fail(KR_ERR_PASSWORD, "the environment variable that pin-source names is not set");
    }
    (void)(kr_read_prefix(&rest, KR_LITERAL("file://")) || kr_read_prefix(&rest, KR_LITERAL("file:")));
    return read_pin_file((const char *)rest.data, pin);
}

kr_status kr_uri_take_pin(P11KitUri *uri, const kr_options *options, kr_buf **pin)
{
    const char *source = p11_kit_uri_get_pin_source(uri), *text = p11_kit_uri_get_pin_value(uri);
    *pin = NULL;
    if (kr_options_has(options, "pin")) {
        return source == NULL && text == NULL
                   ? kr_buf_from(kr_options_bytes(options, "pin"), pin)
                   : kr_fail(KR_ERR_ARGUMENT, "the PIN is given both as an option and in the URI; give one");
    }
    if (source != NULL) {
        return read_pin_source(source, pin);
    }
    text = text != NULL ? text : secure_getenv("KEYRAIL_PIN");
    kr_status status = text != NULL ? kr_buf_from(kr_span_text(text), pin) : KR_OK;
    forget_pin(uri);
    return status;
}

static void add_escaped(kr_builder *text, kr_span bytes)
{
    for (uint8_t c = 0; kr_read_u8(&bytes, &c);) {
        bool plain =
            (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '-' || c == '.' || c == '_';
        kr_add_format(text, plain ? "%c" : "%%%02X", c);
    }
}

void kr_add_token_uri(kr_builder *text, const kr_slot *slot)
{
    kr_add_text(text, SCHEME "token=");
    add_escaped(text, KR_UNPADDED(slot->info.label));
    kr_add_text(text, ";serial=");
    add_escaped(text, KR_UNPADDED(slot->info.serialNumber));
}

#include "base/encoding.h"
#include "base/json.h"
#include "base/text.h"

void kr_json_begin_value(kr_builder *json, const char *name)
{
    uint8_t last = json->len > 0 ? json->data[json->len - 1] : '\n';
    if (last != '{' && last != '[' && last != ':' && last != '\n') {
        kr_add_u8(json, ',');
    }
    kr_span text = kr_span_text(name);
    uint8_t *space = name != NULL ? kr_add_space(json, text.len + 3) : NULL;
    if (space != NULL) {
        space[0] = space[text.len + 1] = '"';
        space[text.len + 2] = ':';
        kr_span_copy(space + 1, text);
    }
}

void kr_json_open(kr_builder *json, const char *name, char bracket)
{
    kr_json_begin_value(json, name);
    kr_add_u8(json, (uint8_t)bracket);
}

void kr_json_close(kr_builder *json, char bracket)
{
    kr_add_u8(json, (uint8_t)bracket);
}

void kr_json_add_null(kr_builder *json, const char *name)
{
    kr_json_begin_value(json, name);
    kr_add_text(json, "null");
}

void kr_json_add_bool(kr_builder *json, const char *name, bool value)
{
    kr_json_begin_value(json, name);
    kr_add_text(json, value ? "true" : "false");
}

void kr_json_add_int(kr_builder *json, const char *name, int64_t value)
{
    kr_json_begin_value(json, name);
    kr_add_decimal(json, value);
}

static bool is_plain_ascii(uint8_t c)
{
    return (c >= 0x20) & (c < 0x80) & (c != '"') & (c != '\\');
}

static void add_escaped(kr_builder *json, kr_span text)
{
    bool utf8 = kr_is_utf8(text);
    for (uint8_t c; kr_read_u8(&text, &c);) {
        if (is_plain_ascii(c) || (c >= 0x80 && utf8)) {
            kr_add_u8(json, c);
        } else if (c == '"' || c == '\\') {
            kr_add_u8(json, '\\');
            kr_add_u8(json, c);
        } else {
            kr_add_format(json, "\\u%04x", c < 0x80 ? c : 0xfffd);
        }
    }
}

void kr_json_add_span(kr_builder *json, const char *name, kr_span text)
{
    uint8_t special = 0;
    for (size_t i = 0; i < text.len; i++) { /* With no early exit, this vectorises. */
        special |= !is_plain_ascii(text.data[i]);
    }
    kr_json_open(json, name, '"');
    if (special) {
        add_escaped(json, text);
    } else {
        kr_add_span(json, text);
    }
    kr_json_close(json, '"');
}

void kr_json_add_text(kr_builder *json, const char *name, const char *text)
{
    if (text == NULL) {
        kr_json_add_null(json, name);
    } else {
        kr_json_add_span(json, name, kr_span_text(text));
    }
}

void kr_json_add_base64url(kr_builder *json, const char *name, kr_span bytes)
{
    kr_json_open(json, name, '"');
    kr_add_base64(json, bytes, KR_BASE64_URL);
    kr_json_close(json, '"');
}

void kr_json_add_name(kr_builder *json, kr_span name)
{
    kr_json_add_span(json, NULL, name);
    kr_add_u8(json, ':');
}

#include "base/encoding.h"
#include "base/json.h"
#include "base/text.h"

void kr_json_begin_value(kr_builder *json, const char *name)
{
    uint8_t last = json->len > 0 ? json->data[json->len - 1] : '\n';
    if (last != '{' && last != '[' && last != ':' && last != '\n') {
        kr_add_u8(json, ',');
    }
    if (name != NULL) {
        kr_add_u8(json, '"');
        kr_add_text(json, name);
        kr_add_span(json, KR_LITERAL("\":"));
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

static bool is_plain(uint8_t c, bool utf8)
{
    return c >= 0x20 && c != '"' && c != '\\' && (c < 0x80 || utf8);
}

void kr_json_add_span(kr_builder *json, const char *name, kr_span text)
{
    bool utf8 = kr_is_utf8(text);
    kr_json_open(json, name, '"');
    while (text.len > 0) {
        size_t len = 0;
        while (len < text.len && is_plain(text.data[len], utf8)) {
            len++;
        }
        kr_span plain = {0};
        uint8_t special;
        kr_read_span(&text, len, &plain);
        kr_add_span(json, plain);
        if (!kr_read_u8(&text, &special)) {
            break;
        }
        if (special == '"' || special == '\\') {
            kr_add_format(json, "\\%c", special);
        } else {
            kr_add_format(json, "\\u%04x", special < 0x80 ? special : 0xfffd);
        }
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

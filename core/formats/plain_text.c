#include "formats/plain_text.h"

#include "base/encoding.h"

typedef struct {
    size_t width;
    bool big_endian;
} text_encoding;

/* By the byte-order mark, or without one by the zeros that an ASCII first character has. */
static text_encoding detect_encoding(kr_span data)
{
    uint32_t start = 0;
    if (!kr_read_u32(&data, &start)) {
        return (text_encoding){1, true};
    }
    if (start >> 16 == 0 || (start & 0xffff) == 0) {
        return (text_encoding){4, start >> 16 == 0};
    }
    bool big = start >> 16 == 0xfeff || start >> 24 == 0, little = start >> 16 == 0xfffe || (start & 0xff0000) == 0;
    return (text_encoding){big || little ? 2 : 1, !little};
}

static bool read_unit(kr_span *data, text_encoding encoding, uint32_t *out)
{
    uint64_t unit = 0;
    bool ok = kr_read_be(data, encoding.width, &unit);
    *out = encoding.big_endian ? (uint32_t)unit : __builtin_bswap32((uint32_t)unit) >> (32 - 8 * encoding.width);
    return ok;
}

/* Finishes a character of two or three bytes. A byte that starts none is taken for Latin-1. */
static uint32_t finish_utf8(kr_span *data, uint32_t first)
{
    size_t more = first >> 5 == 6 ? 1 : first >> 4 == 14 ? 2 : 0;
    uint32_t character = first & (more == 1 ? 0x1f : 0x0f);
    for (size_t i = 0; i < more; i++) {
        if (i >= data->len || data->data[i] >> 6 != 2) {
            return first;
        }
        character = character << 6 | (data->data[i] & 0x3f);
    }
    return more > 0 && kr_read_skip(data, more) && character >= 0x80 ? character : first;
}

/* 0 for a character to drop. */
static uint8_t to_ascii(uint32_t c)
{
    if (c == 0x1a || c == 0xad || c == 0xfeff || c == 0x2060 || (c >= 0x200b && c <= 0x200f)) {
        return 0;
    }
    if (c == 0x85 || c == 0xa0 || (c >= 0x2000 && c <= 0x200a) || c == 0x2028 || c == 0x202f || c == 0x3000) {
        return ' ';
    }
    return c < 0x80 ? (uint8_t)c : '?';
}

kr_status kr_plain_text(kr_span data, kr_buf **out)
{
    text_encoding encoding = detect_encoding(data);
    size_t len = 0;
    KR_TRY(kr_buf_new(data.len, out));
    for (uint32_t c = 0; read_unit(&data, encoding, &c);) {
        uint8_t ascii = to_ascii(encoding.width == 1 && c >= 0x80 ? finish_utf8(&data, c) : c);
        (*out)->data[len] = ascii;
        len += ascii != 0;
    }
    kr_buf_truncate(*out, len);
    return KR_OK;
}

/* Reads what follows a backslash. */
static uint8_t read_escape(kr_span *rest)
{
    kr_span digits;
    uint8_t c = '\\';
    while (c == '\\' && kr_read_u8(rest, &c)) { /* Text that passed through two shells has them doubled. */
    }
    if (c == 'u' && kr_read_prefix(rest, KR_LITERAL("00")) && kr_read_span(rest, 2, &digits)) {
        return kr_hex_decode(digits, &c) ? c : '?';
    }
    bool stands_for_itself = c == '/' || c == '"' || c == '\n' || c == '\r' || c == ' ';
    return c == 'n' || c == 'r' || c == 't' ? '\n' : stands_for_itself ? c : '?';
}

void kr_unescape(kr_buf *text)
{
    kr_span rest = kr_buf_span(text);
    size_t len = 0;
    if (memchr(text->data, '\\', text->len) == NULL) {
        return;
    }
    for (uint8_t c = 0; kr_read_u8(&rest, &c);) {
        text->data[len++] = c == '\\' ? read_escape(&rest) : c;
    }
    kr_buf_truncate(text, len);
}

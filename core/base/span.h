/* Borrowed bytes, and the one reader: a span is its own cursor, and only kr_read_span moves it. */
#ifndef KR_BASE_SPAN_H
#define KR_BASE_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const uint8_t *data;
    size_t len;
} kr_span;

/* For string literals, which may hold NULs. */
#define KR_LITERAL(text) ((kr_span){(const uint8_t *)(text), sizeof(text) - 1})

/* The arguments of "%.*s", cut to a length that suits a message. */
#define KR_SPAN_ARGS(span) (int)((span).len < 200 ? (span).len : 200), ((span).len > 0 ? (const char *)(span).data : "")

static inline kr_span kr_span_of(const void *data, size_t len)
{
    return (kr_span){data, len};
}

static inline kr_span kr_span_text(const char *text)
{
    return (kr_span){(const uint8_t *)text, text != NULL ? strlen(text) : 0};
}

/* Not for secrets: see kr_secrets_equal. */
static inline bool kr_span_equal(kr_span a, kr_span b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static inline bool kr_span_is(kr_span span, const char *text)
{
    return kr_span_equal(span, kr_span_text(text));
}

/* Unlike memcpy, accepts an empty span that holds NULL. */
static inline void kr_span_copy(void *to, kr_span from)
{
    if (from.len > 0) {
        memcpy(to, from.data, from.len);
    }
}

static inline bool kr_read_span(kr_span *reader, size_t len, kr_span *out)
{
    if (len > reader->len) {
        return false;
    }
    *out = (kr_span){reader->data, len};
    if (len > 0) { /* An empty reader may hold NULL, and NULL + 0 is undefined. */
        reader->data += len;
        reader->len -= len;
    }
    return true;
}

static inline bool kr_read_skip(kr_span *reader, size_t len)
{
    kr_span skipped;
    return kr_read_span(reader, len, &skipped);
}

/* Reads a big-endian number of `width` bytes, at most 8. */
static inline bool kr_read_be(kr_span *reader, size_t width, uint64_t *out)
{
    kr_span bytes;
    if (!kr_read_span(reader, width, &bytes)) {
        return false;
    }
    uint64_t value = 0;
    for (size_t i = 0; i < width; i++) {
        value = value << 8 | bytes.data[i];
    }
    *out = value;
    return true;
}

static inline bool kr_read_u8(kr_span *reader, uint8_t *out)
{
    uint64_t value = 0;
    bool ok = kr_read_be(reader, 1, &value);
    *out = (uint8_t)value;
    return ok;
}

static inline bool kr_read_u32(kr_span *reader, uint32_t *out)
{
    uint64_t value = 0;
    bool ok = kr_read_be(reader, 4, &value);
    *out = (uint32_t)value;
    return ok;
}

/* Steps over `prefix` if the reader starts with it. */
static inline bool kr_read_prefix(kr_span *reader, kr_span prefix)
{
    return prefix.len <= reader->len && kr_span_equal((kr_span){reader->data, prefix.len}, prefix) &&
           kr_read_skip(reader, prefix.len);
}

/* Reads up to `separator` or the end, and steps over the separator. False once nothing is left. */
bool kr_read_until(kr_span *reader, uint8_t separator, kr_span *out);

/* Unsigned LEB128 in its shortest form; and a length in it, then that many bytes. */
bool kr_read_leb128(kr_span *reader, uint64_t *out);
bool kr_read_leb128_span(kr_span *reader, kr_span *out);

#endif

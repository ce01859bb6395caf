#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"

kr_status kr_buf_new(size_t len, kr_buf **out)
{
    *out = len < SIZE_MAX / 2 ? kr_alloc(sizeof(kr_buf) + len + 1) : NULL;
    if (*out == NULL) {
        return kr_fail_memory();
    }
    (*out)->len = len;
    return KR_OK;
}

kr_status kr_buf_from(kr_span bytes, kr_buf **out)
{
    KR_TRY(kr_buf_new(bytes.len, out));
    kr_span_copy((*out)->data, bytes);
    return KR_OK;
}

void kr_buf_truncate(kr_buf *buf, size_t len)
{
    if (len < buf->len) {
        kr_wipe(buf->data + len, buf->len - len);
        buf->len = len;
    }
}

const uint8_t *kr_buf_data(const kr_buf *buf)
{
    return kr_buf_span(buf).data;
}

size_t kr_buf_len(const kr_buf *buf)
{
    return kr_buf_span(buf).len;
}

void kr_buf_free(kr_buf *buf)
{
    kr_free_wiped(buf, sizeof(kr_buf) + kr_buf_len(buf));
}

uint8_t *kr_builder_reserve(kr_builder *builder, size_t len)
{
    if (builder->failed || len > SIZE_MAX / 4 - builder->len) {
        builder->failed = true;
        return NULL;
    }
    if (builder->data != NULL && len <= builder->capacity - builder->len) {
        return builder->data + builder->len;
    }
    /* Not realloc, which would leave an unwiped copy behind. */
    size_t needed = builder->len + len;
    size_t capacity = needed > 2 * builder->capacity ? needed + 256 : 2 * builder->capacity;
    uint8_t *data = kr_alloc_uninitialized(capacity);
    if (data == NULL) {
        builder->failed = true;
        return NULL;
    }
    if (builder->data != NULL) {
        memcpy(data, builder->data, builder->len);
    }
    kr_free_wiped(builder->data, builder->len);
    builder->data = data;
    builder->capacity = capacity;
    return data + builder->len;
}

void kr_add_decimal(kr_builder *builder, int64_t value)
{
    uint8_t digits[20];
    size_t start = sizeof digits;
    uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    do {
        digits[--start] = (uint8_t)('0' + magnitude % 10);
        magnitude /= 10;
    } while (magnitude > 0);
    if (value < 0) {
        digits[--start] = '-';
    }
    kr_add_span(builder, kr_span_of(digits + start, sizeof digits - start));
}

void kr_add_format(kr_builder *builder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int len = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    uint8_t *space = len >= 0 ? kr_builder_reserve(builder, (size_t)len + 1) : NULL;
    if (space == NULL) {
        builder->failed = true;
        return;
    }
    va_start(arguments, format);
    (void)vsnprintf((char *)space, (size_t)len + 1, format, arguments);
    va_end(arguments);
    builder->len += (size_t)len;
}

void kr_add_leb128(kr_builder *builder, uint64_t value)
{
    for (; value >= 0x80; value >>= 7) {
        kr_add_u8(builder, (uint8_t)(value | 0x80));
    }
    kr_add_u8(builder, (uint8_t)value);
}

void kr_add_leb128_span(kr_builder *builder, kr_span bytes)
{
    kr_add_leb128(builder, bytes.len);
    kr_add_span(builder, bytes);
}

void kr_builder_truncate(kr_builder *builder, size_t len)
{
    if (len < builder->len) {
        kr_wipe(builder->data + len, builder->len - len);
        builder->len = len;
    }
    builder->failed = false;
}

void kr_builder_consume(kr_builder *builder, size_t len)
{
    size_t left = builder->len - len;
    if (len > 0) {
        memmove(builder->data, builder->data + len, left);
        kr_wipe(builder->data + left, len);
        builder->len = left;
    }
}

kr_status kr_builder_finish(kr_builder *builder, kr_buf **out)
{
    *out = NULL;
    kr_status status = builder->failed ? kr_fail_memory() : kr_buf_from(kr_builder_span(builder), out);
    kr_builder_release(builder);
    return status;
}

void kr_builder_release(kr_builder *builder)
{
    kr_free_wiped(builder->data, builder->len);
    *builder = (kr_builder){0};
}

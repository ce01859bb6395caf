/* Owned bytes, wiped when freed: kr_buf once they are finished, kr_builder while they grow. */
#ifndef KR_BASE_BUF_H
#define KR_BASE_BUF_H

#include "base/span.h"
#include "base/status.h"

struct kr_buf {
    size_t len;     /* May be lowered, with kr_buf_truncate. */
    uint8_t data[]; /* `len` bytes and a NUL. */
};

/* The bytes of a new buffer are zero. */
KR_MUST_USE kr_status kr_buf_new(size_t len, kr_buf **out);
KR_MUST_USE kr_status kr_buf_from(kr_span bytes, kr_buf **out);
void kr_buf_truncate(kr_buf *buf, size_t len);

/* NULL gives the empty span. */
static inline kr_span kr_buf_span(const kr_buf *buf)
{
    return buf != NULL ? (kr_span){buf->data, buf->len} : (kr_span){0};
}

/* The one builder. It starts as {0}. Running out of memory is remembered and makes later additions do nothing, so
 * that a writer checks once, at the end. */
typedef struct {
    uint8_t *data;
    size_t len, capacity;
    bool failed;
} kr_builder;

/* Makes room for `len` more bytes and returns where they would start, or NULL. */
uint8_t *kr_builder_reserve(kr_builder *builder, size_t len);

/* Adds `len` bytes for the caller to fill, or returns NULL. The pointer lasts until the next addition. */
static inline uint8_t *kr_add_space(kr_builder *builder, size_t len)
{
    bool fits = len < builder->capacity - builder->len && !builder->failed;
    uint8_t *space = fits ? builder->data + builder->len : kr_builder_reserve(builder, len);
    if (space != NULL) {
        builder->len += len;
    }
    return space;
}

static inline void kr_add_span(kr_builder *builder, kr_span bytes)
{
    uint8_t *space = kr_add_space(builder, bytes.len);
    if (space != NULL) {
        kr_span_copy(space, bytes);
    }
}

static inline void kr_add_text(kr_builder *builder, const char *text)
{
    kr_add_span(builder, kr_span_text(text));
}

static inline void kr_store_be(uint8_t *to, size_t width, uint64_t value)
{
    for (size_t i = 0; i < width; i++) {
        to[i] = (uint8_t)(value >> 8 * (width - 1 - i));
    }
}

/* Adds a big-endian number of `width` bytes, at most 8. */
static inline void kr_add_be(kr_builder *builder, size_t width, uint64_t value)
{
    uint8_t *space = kr_add_space(builder, width);
    if (space != NULL) {
        kr_store_be(space, width, value);
    }
}

static inline void kr_add_u8(kr_builder *builder, uint8_t value)
{
    kr_add_be(builder, 1, value);
}

void kr_add_decimal(kr_builder *builder, int64_t value);
void kr_add_format(kr_builder *builder, const char *format, ...) KR_PRINTF(2, 3);
void kr_add_leb128(kr_builder *builder, uint64_t value);
void kr_add_leb128_span(kr_builder *builder, kr_span bytes);

static inline kr_span kr_builder_span(const kr_builder *builder)
{
    return (kr_span){builder->data, builder->len};
}

static inline KR_MUST_USE kr_status kr_builder_status(const kr_builder *builder)
{
    return builder->failed ? kr_fail_memory() : KR_OK;
}

/* Wipes all but the first `len` bytes and forgets a failure. The memory is kept for reuse. */
void kr_builder_truncate(kr_builder *builder, size_t len);

/* Drops and wipes the first `len` bytes. */
void kr_builder_consume(kr_builder *builder, size_t len);

/* Turns the contents into a buffer. Whatever the result, the builder is released. */
KR_MUST_USE kr_status kr_builder_finish(kr_builder *builder, kr_buf **out);

/* Wipes and frees the contents, and leaves an empty builder. */
void kr_builder_release(kr_builder *builder);

#endif

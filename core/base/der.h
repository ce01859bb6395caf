/* DER (X.690), over the one reader and the one builder. A read that fails leaves the reader where it was, so an
 * optional field is a read whose result is ignored. */
#ifndef KR_BASE_DER_H
#define KR_BASE_DER_H

#include "base/buf.h"

enum {
    KR_DER_INTEGER = 0x02,
    KR_DER_BIT_STRING = 0x03,
    KR_DER_OCTET_STRING = 0x04,
    KR_DER_NULL = 0x05,
    KR_DER_OID = 0x06,
    KR_DER_SEQUENCE = 0x30,
    KR_DER_CONSTRUCTED = 0x20,
    KR_DER_IMPLICIT = 0x80, /* Add the field's number to these two. */
    KR_DER_EXPLICIT = 0xa0,
};

/* For a table: the contents of an OBJECT IDENTIFIER, from a string literal. */
/* clang-format off */
#define KR_OID(bytes) {(const uint8_t *)(bytes), sizeof(bytes) - 1}
/* clang-format on */

static inline bool kr_der_next_is(kr_span reader, uint8_t tag)
{
    return reader.len > 0 && reader.data[0] == tag;
}

/* A length in its shortest form. What it announces may be missing. */
bool kr_der_read_length(kr_span *reader, size_t *len);

bool kr_der_read_any(kr_span *reader, uint8_t *tag, kr_span *contents);
bool kr_der_read(kr_span *reader, uint8_t tag, kr_span *contents);
bool kr_der_skip(kr_span *reader, uint8_t tag);

/* `der` must be one element and nothing more. */
bool kr_der_unwrap(kr_span der, uint8_t tag, kr_span *contents);

/* An INTEGER that is not negative; its magnitude has no leading zeros. */
bool kr_der_read_unsigned(kr_span *reader, kr_span *magnitude);
bool kr_der_read_u64(kr_span *reader, uint64_t *out);

/* A BIT STRING of whole bytes, under its own tag or an implicit one. */
bool kr_der_read_bits(kr_span *reader, uint8_t tag, kr_span *bytes);

/* An AlgorithmIdentifier. `parameters` is whatever follows the identifier, with its header. */
bool kr_der_read_algorithm(kr_span *reader, kr_span *oid, kr_span *parameters);

/* Dotted decimal, for a message. */
typedef struct {
    char text[96];
} kr_oid_text;
kr_oid_text kr_der_oid_text(kr_span oid);

/* What is added between these two becomes the element's contents. */
size_t kr_der_open(kr_builder *der, uint8_t tag);
void kr_der_close(kr_builder *der, size_t opened);

void kr_der_add(kr_builder *der, uint8_t tag, kr_span contents);
void kr_der_add_unsigned(kr_builder *der, kr_span magnitude);
void kr_der_add_u64(kr_builder *der, uint64_t value);
void kr_der_add_bits(kr_builder *der, kr_span bytes);

/* Between an ECDSA signature in DER and r | s, each of `width` bytes, at most 66. The DER form needs up to
 * 2 * width + 9 bytes, or 139 for P-521; its length is returned, or 0 if it does not fit. */
bool kr_ecdsa_der_to_raw(kr_span der, size_t width, uint8_t *raw);
size_t kr_ecdsa_raw_to_der(kr_span raw, uint8_t *der, size_t capacity);

#endif

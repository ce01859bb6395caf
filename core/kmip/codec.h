/* The item tree to and from binary TTLV, JSON and XML. */
#ifndef KR_KMIP_CODEC_H
#define KR_KMIP_CODEC_H

#include "base/buf.h"
#include "kmip/item.h"

/* The JSON forms differ only in the names that they write; each reads them all. */
typedef enum {
    KR_FORM_BINARY,
    KR_FORM_XML,
    KR_FORM_JSON,         /* OASIS's names. */
    KR_FORM_JSON_COSMIAN, /* Cosmian's. */
    KR_FORM_JSON_COMMON,  /* Names where those two agree, and hexadecimal elsewhere, which both read. */
} kr_form;

enum { KR_TTLV_HEADER_LEN = 8, KR_TTLV_DEFAULT_DEPTH = 32 };

/* The root of a bare operation is named after it ("Encrypt", "EncryptResponse"), and has one of these tags plus the
 * operation in one byte, whose top bit stands for the top bit of a vendor's operation. */
enum { KR_TAG_BARE_REQUEST = 0x54C000, KR_TAG_BARE_RESPONSE = 0x54C100 };

/* KR_TAG_UNKNOWN for an operation that does not fit. */
static inline kr_tag kr_bare_tag(kr_tag base, uint32_t operation)
{
    return (operation & 0x7fffff80) == 0 ? base | operation >> 24 | (operation & 0x7f) : KR_TAG_UNKNOWN;
}

/* The operation of a bare request's root, or 0. */
static inline uint32_t kr_bare_operation(kr_tag tag)
{
    return tag > KR_TAG_BARE_REQUEST && tag < KR_TAG_BARE_RESPONSE ? (tag & 0x80) << 24 | (tag & 0x7f) : 0;
}

/* Decodes exactly one item, which may borrow from `input`. Malformed input is KR_ERR_FORMAT, with a message that
 * names the field, and Structures nested deeper than `max_depth` are KR_ERR_LIMIT. A JSON or XML field of an unknown
 * name becomes KR_TAG_UNKNOWN.
 *
 * After a failure `*out` holds what was read before it, or NULL, so that a refusal can use the request's version. */
KR_MUST_USE kr_status kr_item_decode(kr_arena *arena, kr_form form, kr_span input, size_t max_depth, kr_item **out);

/* Appends the encoding. Running out of memory, or a NULL `item`, marks the builder. XML has no way to write most
 * control characters, and gets U+FFFD for them. */
void kr_item_encode(kr_builder *out, kr_form form, const kr_item *item);

/* The length of the binary form, header and padding included. */
size_t kr_item_size(const kr_item *item);

/* The binary form, in the arena; empty when out of memory. */
kr_span kr_item_flatten(kr_arena *arena, const kr_item *item);

/* Frames a stream: `*len` is the length of the whole message that `received` starts with, or 0 while its header is
 * incomplete. Anything but a Structure tagged `root` is KR_ERR_FORMAT, and more than `max_len` bytes KR_ERR_LIMIT. */
KR_MUST_USE kr_status kr_ttlv_frame(kr_span received, kr_tag root, size_t max_len, size_t *len);

/* Tells the form from the first bytes. */
kr_form kr_form_detect(kr_span input);

/* Refuses a tree that would lose something in `form`: a field of unknown name, or text that XML cannot hold. */
KR_MUST_USE kr_status kr_item_check_lossless(const kr_item *item, kr_form form);

/* One line for a log. Of keys, data, passwords and any other bytes it gives only the length. */
void kr_item_describe(kr_builder *out, const kr_item *item);

#endif

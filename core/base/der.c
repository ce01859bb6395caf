#include "base/der.h"

#include <inttypes.h>
#include <stdio.h>

enum { LONG_FORM = 0x80, HIGH_TAG = 0x1f, MAX_LENGTH_BYTES = 4 };

bool kr_der_read_length(kr_span *reader, size_t *len)
{
    kr_span rest = *reader;
    uint8_t first = 0;
    if (!kr_read_u8(&rest, &first)) {
        return false;
    }
    uint64_t value = first;
    if (first >= LONG_FORM) {
        size_t width = first - LONG_FORM;
        if (width > MAX_LENGTH_BYTES || !kr_read_be(&rest, width, &value) || value < LONG_FORM ||
            value >> 8 * (width - 1) == 0) {
            return false;
        }
    }
    *len = (size_t)value;
    *reader = rest;
    return true;
}

bool kr_der_read_any(kr_span *reader, uint8_t *tag, kr_span *contents)
{
    kr_span rest = *reader;
    size_t len = 0;
    if (!kr_read_u8(&rest, tag) || (*tag & HIGH_TAG) == HIGH_TAG || !kr_der_read_length(&rest, &len) ||
        !kr_read_span(&rest, len, contents)) {
        return false;
    }
    *reader = rest;
    return true;
}

bool kr_der_read(kr_span *reader, uint8_t tag, kr_span *contents)
{
    return kr_der_next_is(*reader, tag) && kr_der_read_any(reader, &tag, contents);
}

bool kr_der_skip(kr_span *reader, uint8_t tag)
{
    kr_span contents;
    return kr_der_read(reader, tag, &contents);
}

bool kr_der_unwrap(kr_span der, uint8_t tag, kr_span *contents)
{
    return kr_der_read(&der, tag, contents) && der.len == 0;
}

bool kr_der_read_unsigned(kr_span *reader, kr_span *magnitude)
{
    kr_span rest = *reader, value;
    if (!kr_der_read(&rest, KR_DER_INTEGER, &value) || value.len == 0 || value.data[0] >= 0x80) {
        return false;
    }
    if (kr_read_prefix(&value, KR_LITERAL("\0")) && value.len > 0 && value.data[0] < 0x80) {
        return false; /* X.690 8.3.2: the zero was not needed. */
    }
    *magnitude = value;
    *reader = rest;
    return true;
}

bool kr_der_read_u64(kr_span *reader, uint64_t *out)
{
    kr_span rest = *reader, magnitude;
    if (!kr_der_read_unsigned(&rest, &magnitude) || magnitude.len > sizeof *out) {
        return false;
    }
    *reader = rest;
    return kr_read_be(&magnitude, magnitude.len, out);
}

bool kr_der_read_bits(kr_span *reader, uint8_t tag, kr_span *bytes)
{
    kr_span rest = *reader, contents;
    if (!kr_der_read(&rest, tag, &contents) || !kr_read_prefix(&contents, KR_LITERAL("\0"))) {
        return false;
    }
    *bytes = contents;
    *reader = rest;
    return true;
}

bool kr_der_read_algorithm(kr_span *reader, kr_span *oid, kr_span *parameters)
{
    kr_span rest = *reader, fields;
    if (!kr_der_read(&rest, KR_DER_SEQUENCE, &fields) || !kr_der_read(&fields, KR_DER_OID, oid)) {
        return false;
    }
    *parameters = fields;
    *reader = rest;
    return true;
}

kr_oid_text kr_der_oid_text(kr_span oid)
{
    enum { LONGEST_ARCS = 24 };
    kr_oid_text out = {"(empty)"};
    size_t len = 0;
    uint64_t arc = 0;
    for (uint8_t byte = 0; len + LONGEST_ARCS < sizeof out.text && kr_read_u8(&oid, &byte);) {
        arc = arc << 7 | (byte & 0x7f);
        if (byte >= 0x80) {
            continue;
        }
        if (len == 0) { /* The first two arcs share a number. */
            uint64_t root = arc < 80 ? arc / 40 : 2;
            out.text[len++] = (char)('0' + root);
            arc -= 40 * root;
        }
        len += (size_t)snprintf(out.text + len, sizeof out.text - len, ".%" PRIu64, arc);
        arc = 0;
    }
    return out;
}

size_t kr_der_open(kr_builder *der, uint8_t tag)
{
    kr_add_u8(der, tag);
    kr_add_u8(der, 0);
    return der->len;
}

void kr_der_close(kr_builder *der, size_t opened)
{
    size_t len = der->len - opened, width = 0;
    while (len >= LONG_FORM && len >> 8 * width != 0) {
        width++;
    }
    if (kr_add_space(der, width) == NULL) {
        return;
    }
    uint8_t *contents = der->data + opened;
    memmove(contents + width, contents, len);
    der->data[opened - 1] = (uint8_t)(width > 0 ? LONG_FORM + width : len);
    kr_store_be(contents, width, len);
}

void kr_der_add(kr_builder *der, uint8_t tag, kr_span contents)
{
    size_t opened = kr_der_open(der, tag);
    kr_add_span(der, contents);
    kr_der_close(der, opened);
}

/* Drops leading zeros, and gives the number of them, 0 or 1, that an INTEGER needs in front. */
static size_t trim_magnitude(kr_span *magnitude)
{
    while (kr_read_prefix(magnitude, KR_LITERAL("\0"))) {
    }
    return magnitude->len == 0 || magnitude->data[0] >= 0x80;
}

void kr_der_add_unsigned(kr_builder *der, kr_span magnitude)
{
    size_t opened = kr_der_open(der, KR_DER_INTEGER);
    kr_add_be(der, trim_magnitude(&magnitude), 0);
    kr_add_span(der, magnitude);
    kr_der_close(der, opened);
}

void kr_der_add_u64(kr_builder *der, uint64_t value)
{
    uint8_t bytes[sizeof value];
    kr_store_be(bytes, sizeof bytes, value);
    kr_der_add_unsigned(der, kr_span_of(bytes, sizeof bytes));
}

void kr_der_add_bits(kr_builder *der, kr_span bytes)
{
    size_t opened = kr_der_open(der, KR_DER_BIT_STRING);
    kr_add_u8(der, 0);
    kr_add_span(der, bytes);
    kr_der_close(der, opened);
}

static bool read_fixed_width(kr_span *reader, size_t width, uint8_t *out)
{
    kr_span magnitude;
    if (!kr_der_read_unsigned(reader, &magnitude) || magnitude.len > width) {
        return false;
    }
    memset(out, 0, width);
    kr_span_copy(out + width - magnitude.len, magnitude);
    return true;
}

bool kr_ecdsa_der_to_raw(kr_span der, size_t width, uint8_t *raw)
{
    kr_span numbers;
    return kr_der_unwrap(der, KR_DER_SEQUENCE, &numbers) && read_fixed_width(&numbers, width, raw) &&
           read_fixed_width(&numbers, width, raw + width) && numbers.len == 0;
}

/* Written by hand, as signing should not need a builder's allocation. */
size_t kr_ecdsa_raw_to_der(kr_span raw, uint8_t *der, size_t capacity)
{
    size_t width = raw.len / 2;
    kr_span numbers[2] = {{raw.data, width}, {raw.data + width, width}};
    size_t zeros[2] = {trim_magnitude(&numbers[0]), trim_magnitude(&numbers[1])};
    size_t contents = 4 + zeros[0] + numbers[0].len + zeros[1] + numbers[1].len, len = 0;
    if (2 + (contents >= LONG_FORM) + contents > capacity) {
        return 0;
    }
    der[len++] = KR_DER_SEQUENCE;
    if (contents >= LONG_FORM) {
        der[len++] = LONG_FORM + 1;
    }
    der[len++] = (uint8_t)contents;
    for (size_t i = 0; i < 2; i++) {
        der[len++] = KR_DER_INTEGER;
        der[len++] = (uint8_t)(zeros[i] + numbers[i].len);
        der[len] = 0;
        kr_span_copy(der + len + zeros[i], numbers[i]);
        len += zeros[i] + numbers[i].len;
    }
    return len;
}

#include "base/span.h"

bool kr_read_until(kr_span *reader, uint8_t separator, kr_span *out)
{
    if (reader->len == 0) {
        return false;
    }
    const uint8_t *found = memchr(reader->data, separator, reader->len);
    if (found == NULL) {
        return kr_read_span(reader, reader->len, out);
    }
    return kr_read_span(reader, (size_t)(found - reader->data), out) && kr_read_skip(reader, 1);
}

bool kr_read_leb128(kr_span *reader, uint64_t *out)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 63; shift += 7) {
        uint8_t byte;
        if (!kr_read_u8(reader, &byte)) {
            return false;
        }
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            *out = value;
            return byte != 0 || shift == 0;
        }
    }
    return false;
}

bool kr_read_leb128_span(kr_span *reader, kr_span *out)
{
    uint64_t len;
    return kr_read_leb128(reader, &len) && len <= reader->len && kr_read_span(reader, (size_t)len, out);
}

/* AES-KW (RFC 3394) and AES-KWP (RFC 5649), on x86-64 with KR_CPU_AES alone. A failed unwrap wipes `out`. */
#ifndef KR_PROVIDERS_NATIVE_AES_KEY_WRAP_H
#define KR_PROVIDERS_NATIVE_AES_KEY_WRAP_H

#include "providers/native/aes/aes.h"

enum { KR_SEMIBLOCK = 8 };

typedef struct {
    size_t rounds;
    kr_block forward[KR_AES_MAX_ROUNDS + 1], inverse[KR_AES_MAX_ROUNDS + 1];
} kr_key_wrap;

void kr_key_wrap_init(kr_key_wrap *wrap, kr_span key);

/* The plaintext is two or more whole semiblocks, and its wrapping is one more. */
void kr_kw_wrap(const kr_key_wrap *wrap, kr_span plaintext, uint8_t *out);
KR_MUST_USE bool kr_kw_unwrap(const kr_key_wrap *wrap, kr_span wrapped, uint8_t *out);

/* The plaintext has 1 to 2^32 - 1 bytes. Unwrapping needs room for the padding too: `wrapped.len` - 8 bytes. */
void kr_kwp_wrap(const kr_key_wrap *wrap, kr_span plaintext, uint8_t *out);
KR_MUST_USE bool kr_kwp_unwrap(const kr_key_wrap *wrap, kr_span wrapped, uint8_t *out, size_t *out_len);

static inline size_t kr_wrapped_len(size_t len)
{
    return (len + 2 * KR_SEMIBLOCK - 1) / KR_SEMIBLOCK * KR_SEMIBLOCK;
}

#endif

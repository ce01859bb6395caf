/* OpenBSD's bcrypt_pbkdf, which protects OpenSSH private keys and which neither OpenSSL nor libsodium has. */
#ifndef KR_FORMATS_BCRYPT_H
#define KR_FORMATS_BCRYPT_H

#include "base/span.h"

/* `rounds` is at least 1, and `len` at most 1024. */
void kr_bcrypt_pbkdf(kr_span password, kr_span salt, uint32_t rounds, uint8_t *out, size_t len);

#endif

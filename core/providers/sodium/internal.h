/* What the files of this provider share. libsodium aborts on a length that it cannot take, so each is checked first. */
#ifndef KR_PROVIDERS_SODIUM_INTERNAL_H
#define KR_PROVIDERS_SODIUM_INTERNAL_H

#include <sodium.h>

#include "base/memory.h"
#include "model/provider.h"

extern const kr_key_ops kr_sodium_chacha_ops, kr_sodium_gcm_ops, kr_sodium_hmac_ops, kr_sodium_argon2_ops,
    kr_sodium_curve_ops;
extern const kr_digest_ops kr_sodium_sha2_ops;

#endif

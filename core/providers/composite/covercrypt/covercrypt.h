/* Covercrypt: one public key, and user keys that open only what their policy covers. It is built on ristretto255 and
 * ML-KEM-512. docs/covercrypt.md describes the scheme's use and its formats. */
#ifndef KR_PROVIDERS_COMPOSITE_COVERCRYPT_COVERCRYPT_H
#define KR_PROVIDERS_COMPOSITE_COVERCRYPT_COVERCRYPT_H

#include "model/provider.h"

extern const kr_key_ops kr_covercrypt_ops;

#endif

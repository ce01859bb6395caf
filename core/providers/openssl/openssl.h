/* The provider that computes with OpenSSL's libcrypto. */
#ifndef KR_PROVIDERS_OPENSSL_OPENSSL_H
#define KR_PROVIDERS_OPENSSL_OPENSSL_H

#include "model/provider.h"

extern const kr_backend kr_openssl_backend;

#endif

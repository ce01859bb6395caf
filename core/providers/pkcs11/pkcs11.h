/* Keys in a PKCS#11 token. */
#ifndef KR_PROVIDERS_PKCS11_PKCS11_H
#define KR_PROVIDERS_PKCS11_PKCS11_H

#include "model/provider.h"

extern const kr_backend kr_pkcs11_backend;

#endif

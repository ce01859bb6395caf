/* The provider that computes with libsodium. */
#ifndef KR_PROVIDERS_SODIUM_SODIUM_H
#define KR_PROVIDERS_SODIUM_SODIUM_H

#include "model/provider.h"

extern const kr_backend kr_sodium_backend;

#endif

/* The provider of our own kernels: what the packaged libraries lack, or leave much slower than the CPU allows. */
#ifndef KR_PROVIDERS_NATIVE_NATIVE_H
#define KR_PROVIDERS_NATIVE_NATIVE_H

#include "model/provider.h"

extern const kr_backend kr_native_backend;

#endif

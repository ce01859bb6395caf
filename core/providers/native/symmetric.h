/* The provider's calls for the symmetric kernels. */
#ifndef KR_PROVIDERS_NATIVE_SYMMETRIC_H
#define KR_PROVIDERS_NATIVE_SYMMETRIC_H

#include "model/provider.h"

/* These three exist on x86-64 alone, and need KR_CPU_AES. */
extern const kr_key_ops kr_native_gcm_ops, kr_native_kw_ops, kr_native_kwp_ops;

extern const kr_key_ops kr_native_gcm_siv_ops, kr_native_aez_ops;
extern const kr_digest_ops kr_native_blake3_ops;

#endif

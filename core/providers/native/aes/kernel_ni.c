/* AES-NI on a processor without AVX2. */
#include "providers/native/aes/aes.h"

#if defined(__x86_64__)
#define KR_TARGET __attribute__((target("aes,pclmul,sse4.1")))
#define KR_KERNEL kr_aes_ni
#include "providers/native/aes/lanes128.h"

#include "providers/native/aes/kernel_x86.h"
#endif

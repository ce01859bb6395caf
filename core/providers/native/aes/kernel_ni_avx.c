/* AES-NI in the three-operand encoding, which saves the copies between registers. */
#include "providers/native/aes/aes.h"

#if defined(__x86_64__)
#define KR_TARGET __attribute__((target("aes,pclmul,avx2")))
#define KR_KERNEL kr_aes_ni_avx
#include "providers/native/aes/lanes128.h"

#include "providers/native/aes/kernel_x86.h"
#endif

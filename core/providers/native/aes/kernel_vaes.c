/* VAES and VPCLMULQDQ: two blocks an instruction. */
#include "providers/native/aes/aes.h"

#if defined(__x86_64__)
#define KR_KERNEL kr_aes_vaes
#include "providers/native/aes/lanes256.h"

#include "providers/native/aes/kernel_x86.h"
#endif

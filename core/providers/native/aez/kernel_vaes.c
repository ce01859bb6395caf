#include "providers/native/aez/kernel.h"

#if defined(__x86_64__)
#define KR_KERNEL kr_aez_vaes
#include "providers/native/aes/lanes256.h"

#include "providers/native/aez/kernel_x86.h"
#endif

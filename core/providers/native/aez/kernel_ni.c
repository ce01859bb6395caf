#include "providers/native/aez/kernel.h"

#if defined(__x86_64__)
#define KR_TARGET __attribute__((target("aes,sse4.1")))
#define KR_KERNEL kr_aez_ni
#include "providers/native/aes/lanes128.h"

#include "providers/native/aez/kernel_x86.h"
#endif

/* The portable rounds again, with ANDN and RORX, which save a copy of nearly every lane. */
#include "providers/native/keccak/keccak.h"

#if defined(__x86_64__)
#include "providers/native/kernel.h"

#define KR_TARGET KR_AVX2
#include "providers/native/keccak/scalar.h"

KR_AVX2 void kr_keccak_permute_bmi(uint64_t lanes[KR_KECCAK_LANES])
{
    all_rounds(lanes);
}
#endif

/* What the kernels ask of the compiler, and little-endian loads and stores at any alignment. */
#ifndef KR_NATIVE_KERNEL_H
#define KR_NATIVE_KERNEL_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define KR_INLINE static inline __attribute__((always_inline))

/* KR_UNROLL is for a loop whose count is known, if only after inlining. Given a number, clang would unroll too early.
 * KR_PIN has an x86 vector computed where it is written: gcc would put it off until it is used, and spill. */
#if defined(__clang__)
#define KR_UNROLL _Pragma("clang loop unroll(full)")
#define KR_PIN(vector) ((void)0)
#else
#define KR_UNROLL _Pragma("GCC unroll 32")
#define KR_PIN(vector) __asm__("" : "+v"(vector))
#endif

/* For a function that runs only under KR_CPU_AVX2. */
#define KR_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))

static inline uint32_t kr_load_le32(const uint8_t *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return le32toh(word);
}

static inline uint64_t kr_load_le64(const uint8_t *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return le64toh(word);
}

static inline void kr_store_le32(uint8_t *bytes, uint32_t value)
{
    uint32_t word = htole32(value);
    memcpy(bytes, &word, sizeof word);
}

static inline void kr_store_le64(uint8_t *bytes, uint64_t value)
{
    uint64_t word = htole64(value);
    memcpy(bytes, &word, sizeof word);
}

#endif

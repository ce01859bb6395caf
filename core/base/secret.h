/* Tools for code whose branches and addresses must not depend on a secret. */
#ifndef KR_BASE_SECRET_H
#define KR_BASE_SECRET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Says that bytes computed from a secret may now be known, such as a finished signature. It does nothing except in
 * the constant-time test, which defines it and reports every other use of a secret in a branch or an address. */
#ifdef KR_TRACK_SECRETS
void kr_declassify(const void *data, size_t len);
#else
static inline void kr_declassify(const void *data __attribute__((unused)), size_t len __attribute__((unused)))
{
}
#endif

/* For a verdict that the caller learns anyway: `if (!kr_declassified(kr_secrets_equal(tag, expected, 16)))`. */
static inline bool kr_declassified(bool verdict)
{
    kr_declassify(&verdict, sizeof verdict);
    return verdict;
}

/* Hides a value from the optimiser, which may turn masking into a branch if it sees that a mask has two values. */
static inline uint32_t kr_opaque(uint32_t value)
{
#ifdef KR_TRACK_WITH_MSAN /* It takes any operand of an assembly statement for a use. */
    volatile uint32_t hidden = value;
    return hidden;
#else
    __asm__("" : "+r"(value));
    return value;
#endif
}

#endif

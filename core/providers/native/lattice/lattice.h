/* What ML-KEM and ML-DSA share: polynomials of 256 coefficients, packed least significant bit first, and a public
 * matrix drawn from SHAKE128. */
#ifndef KR_NATIVE_LATTICE_LATTICE_H
#define KR_NATIVE_LATTICE_LATTICE_H

#include "base/cpu.h"
#include "base/secret.h"

enum { KR_DEGREE = 256, KR_MATRIX_SEED_LEN = 32, KR_SAMPLER_SLACK = 8 };

/* A shift by this count turns a sign into a mask. Hiding the count keeps the compiler from making that a branch, and
 * unlike hiding each mask it leaves the loop free to be vectorised. */
static inline int kr_sign_shift(void)
{
    return (int)kr_opaque(31);
}

static inline size_t kr_packed_len(unsigned width)
{
    return KR_DEGREE / 8 * (size_t)width;
}

/* Each value is below 2^width, and the width is at most 20. */
void kr_pack(uint8_t *out, const uint32_t values[KR_DEGREE], unsigned width);
void kr_unpack(uint32_t values[KR_DEGREE], const uint8_t *in, unsigned width);

/* Appends the acceptable candidates in `bytes` to a polynomial that has `count` coefficients, until it is full, and
 * returns the new count. It may load, and ignore, KR_SAMPLER_SLACK bytes past the end. */
typedef size_t kr_sampler(void *poly, size_t count, kr_span bytes);

/* Rejection sampling of entry (i, j) from SHAKE128(seed | j | i). A row starts every `row_stride` entries. */
typedef struct {
    kr_sampler *sample;
    void *entries;
    size_t entry_size, rows, columns, row_stride;
} kr_matrix;

void kr_matrix_expand(const kr_matrix *matrix, kr_cpu cpu, const uint8_t seed[KR_MATRIX_SEED_LEN]);

#endif

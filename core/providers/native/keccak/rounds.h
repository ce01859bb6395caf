/* Keccak-f[1600], written once for every width. The including file defines the type `lane`, which is a 64-bit word
 * or a vector of them, and `rotate`; KR_TARGET names the instructions that it may use. */

static const uint64_t round_constants[24] = {
    0x0000000000000001, 0x0000000000008082, 0x800000000000808a, 0x8000000080008000, 0x000000000000808b,
    0x0000000080000001, 0x8000000080008081, 0x8000000000008009, 0x000000000000008a, 0x0000000000000088,
    0x0000000080008009, 0x000000008000000a, 0x000000008000808b, 0x800000000000008b, 0x8000000000008089,
    0x8000000000008003, 0x8000000000008002, 0x8000000000000080, 0x000000000000800a, 0x800000008000000a,
    0x8000000080008081, 0x8000000000008080, 0x0000000080000001, 0x8000000080008008,
};

KR_TARGET KR_INLINE void chi(lane row[5], lane a, lane b, lane c, lane d, lane e)
{
    row[0] = a ^ (~b & c);
    row[1] = b ^ (~c & d);
    row[2] = c ^ (~d & e);
    row[3] = d ^ (~e & a);
    row[4] = e ^ (~a & b);
}

KR_TARGET KR_INLINE lane parity(const lane *column)
{
    return column[0] ^ column[5] ^ column[10] ^ column[15] ^ column[20];
}

/* Theta gives d0 to d4; rho is the rotations, and pi the choice of lanes for each row. */
KR_TARGET KR_INLINE void one_round(lane *restrict out, const lane *restrict in, uint64_t constant)
{
    lane c0 = parity(in), c1 = parity(in + 1), c2 = parity(in + 2), c3 = parity(in + 3), c4 = parity(in + 4);
    lane d0 = c4 ^ rotate(c1, 1), d1 = c0 ^ rotate(c2, 1), d2 = c1 ^ rotate(c3, 1);
    lane d3 = c2 ^ rotate(c4, 1), d4 = c3 ^ rotate(c0, 1);
    chi(out, in[0] ^ d0, rotate(in[6] ^ d1, 44), rotate(in[12] ^ d2, 43), rotate(in[18] ^ d3, 21),
        rotate(in[24] ^ d4, 14));
    out[0] ^= constant;
    chi(out + 5, rotate(in[3] ^ d3, 28), rotate(in[9] ^ d4, 20), rotate(in[10] ^ d0, 3), rotate(in[16] ^ d1, 45),
        rotate(in[22] ^ d2, 61));
    chi(out + 10, rotate(in[1] ^ d1, 1), rotate(in[7] ^ d2, 6), rotate(in[13] ^ d3, 25), rotate(in[19] ^ d4, 8),
        rotate(in[20] ^ d0, 18));
    chi(out + 15, rotate(in[4] ^ d4, 27), rotate(in[5] ^ d0, 36), rotate(in[11] ^ d1, 10), rotate(in[17] ^ d2, 15),
        rotate(in[23] ^ d3, 56));
    chi(out + 20, rotate(in[2] ^ d2, 62), rotate(in[8] ^ d3, 55), rotate(in[14] ^ d4, 39), rotate(in[15] ^ d0, 41),
        rotate(in[21] ^ d1, 2));
}

KR_TARGET KR_INLINE void all_rounds(lane state[KR_KECCAK_LANES])
{
    lane between[KR_KECCAK_LANES];
    for (size_t i = 0; i < KR_COUNT(round_constants); i += 2) {
        one_round(between, state, round_constants[i]);
        one_round(state, between, round_constants[i + 1]);
    }
}

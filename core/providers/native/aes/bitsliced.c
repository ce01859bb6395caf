#include "providers/native/aes/bitsliced.h"

/* Within each byte position, exchanges bit b of word k with bit k of word b. It is its own inverse. */
static void transpose(uint64_t words[8])
{
    static const uint64_t masks[] = {0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f};
    KR_UNROLL
    for (unsigned level = 0; level < 3; level++) {
        unsigned distance = 1u << level;
        KR_UNROLL
        for (unsigned k = 0; k < 8; k++) {
            if ((k & distance) == 0) {
                uint64_t moved = (words[k] >> distance ^ words[k + distance]) & masks[level];
                words[k] ^= moved << distance;
                words[k + distance] ^= moved;
            }
        }
    }
}

/* Moves the four bytes of a column to the even bytes of a word. */
static uint64_t spread(uint32_t column)
{
    uint64_t word = (column | (uint64_t)column << 16) & 0x0000ffff0000ffff;
    return (word | word << 8) & 0x00ff00ff00ff00ff;
}

static uint64_t gather(uint64_t word)
{
    word &= 0x00ff00ff00ff00ff;
    word = (word | word >> 8) & 0x0000ffff0000ffff;
    return (uint32_t)(word | word >> 16);
}

void kr_slice(kr_sliced *state, const kr_block *blocks, size_t count)
{
    *state = (kr_sliced){0};
    for (size_t i = 0; i < count; i++) {
        uint64_t left = le64toh(blocks[i][0]), right = le64toh(blocks[i][1]);
        state->bit[i] = spread(left) | spread(right) << 8;
        state->bit[i + 4] = spread(left >> 32) | spread(right >> 32) << 8;
    }
    transpose(state->bit);
}

void kr_unslice(const kr_sliced *state, kr_block *blocks, size_t count)
{
    kr_sliced words = *state;
    transpose(words.bit);
    for (size_t i = 0; i < count; i++) {
        uint64_t even = words.bit[i], odd = words.bit[i + 4];
        blocks[i] =
            kr_block_of(htole64(gather(even) | gather(odd) << 32), htole64(gather(even >> 8) | gather(odd >> 8) << 32));
    }
    kr_wipe(&words, sizeof words);
}

void kr_slice_round_key(kr_sliced *key, kr_block block)
{
    kr_block copies[KR_SLICED_BLOCKS] = {block, block, block, block};
    kr_slice(key, copies, KR_SLICED_BLOCKS);
    kr_wipe(copies, sizeof copies);
}

void kr_sliced_add_key(kr_sliced *state, const kr_sliced *key)
{
    for (size_t b = 0; b < 8; b++) {
        state->bit[b] ^= key->bit[b];
    }
}

/* The depth-16 circuit of Boyar and Peralta (2011), under the paper's names. Its bit 0 is the most significant. */
void kr_sliced_sub_bytes(kr_sliced *state)
{
    uint64_t *bit = state->bit;
    uint64_t u0 = bit[7], u1 = bit[6], u2 = bit[5], u3 = bit[4], u4 = bit[3], u5 = bit[2], u6 = bit[1], u7 = bit[0];

    /* The linear map into the tower field. */
    uint64_t t1 = u0 ^ u3, t2 = u0 ^ u5, t3 = u0 ^ u6, t4 = u3 ^ u5, t5 = u4 ^ u6, t6 = t1 ^ t5, t7 = u1 ^ u2;
    uint64_t t8 = u7 ^ t6, t9 = u7 ^ t7, t10 = t6 ^ t7, t11 = u1 ^ u5, t12 = u2 ^ u5, t13 = t3 ^ t4, t14 = t6 ^ t11;
    uint64_t t15 = t5 ^ t11, t16 = t5 ^ t12, t17 = t9 ^ t16, t18 = u3 ^ u7, t19 = t7 ^ t18, t20 = t1 ^ t19;
    uint64_t t21 = u6 ^ u7, t22 = t7 ^ t21, t23 = t2 ^ t22, t24 = t2 ^ t10, t25 = t20 ^ t17, t26 = t3 ^ t16;
    uint64_t t27 = t1 ^ t12;

    /* Inversion. */
    uint64_t m1 = t13 & t6, m2 = t23 & t8, m3 = t14 ^ m1, m4 = t19 & u7, m5 = m4 ^ m1, m6 = t3 & t16, m7 = t22 & t9;
    uint64_t m8 = t26 ^ m6, m9 = t20 & t17, m10 = m9 ^ m6, m11 = t1 & t15, m12 = t4 & t27, m13 = m12 ^ m11;
    uint64_t m14 = t2 & t10, m15 = m14 ^ m11, m16 = m3 ^ m2, m17 = m5 ^ t24, m18 = m8 ^ m7, m19 = m10 ^ m15;
    uint64_t m20 = m16 ^ m13, m21 = m17 ^ m15, m22 = m18 ^ m13, m23 = m19 ^ t25, m24 = m22 ^ m23, m25 = m22 & m20;
    uint64_t m26 = m21 ^ m25, m27 = m20 ^ m21, m28 = m23 ^ m25, m29 = m28 & m27, m30 = m26 & m24, m31 = m20 & m23;
    uint64_t m32 = m27 & m31, m33 = m27 ^ m25, m34 = m21 & m22, m35 = m24 & m34, m36 = m24 ^ m25, m37 = m21 ^ m29;
    uint64_t m38 = m32 ^ m33, m39 = m23 ^ m30, m40 = m35 ^ m36, m41 = m38 ^ m40, m42 = m37 ^ m39, m43 = m37 ^ m38;
    uint64_t m44 = m39 ^ m40, m45 = m42 ^ m41, m46 = m44 & t6, m47 = m40 & t8, m48 = m39 & u7, m49 = m43 & t16;
    uint64_t m50 = m38 & t9, m51 = m37 & t17, m52 = m42 & t15, m53 = m45 & t27, m54 = m41 & t10, m55 = m44 & t13;
    uint64_t m56 = m40 & t23, m57 = m39 & t19, m58 = m43 & t3, m59 = m38 & t22, m60 = m37 & t20, m61 = m42 & t1;
    uint64_t m62 = m45 & t4, m63 = m41 & t2;

    /* The linear map back, joined with the S-box's affine map. */
    uint64_t l0 = m61 ^ m62, l1 = m50 ^ m56, l2 = m46 ^ m48, l3 = m47 ^ m55, l4 = m54 ^ m58, l5 = m49 ^ m61;
    uint64_t l6 = m62 ^ l5, l7 = m46 ^ l3, l8 = m51 ^ m59, l9 = m52 ^ m53, l10 = m53 ^ l4, l11 = m60 ^ l2;
    uint64_t l12 = m48 ^ m51, l13 = m50 ^ l0, l14 = m52 ^ m61, l15 = m55 ^ l1, l16 = m56 ^ l0, l17 = m57 ^ l1;
    uint64_t l18 = m58 ^ l8, l19 = m63 ^ l4, l20 = l0 ^ l1, l21 = l1 ^ l7, l22 = l3 ^ l12, l23 = l18 ^ l2;
    uint64_t l24 = l15 ^ l9, l25 = l6 ^ l10, l26 = l7 ^ l9, l27 = l8 ^ l10, l28 = l11 ^ l14, l29 = l11 ^ l17;
    bit[7] = l6 ^ l24;
    bit[6] = ~(l16 ^ l26);
    bit[5] = ~(l19 ^ l28);
    bit[4] = l6 ^ l21;
    bit[3] = l20 ^ l22;
    bit[2] = l25 ^ l29;
    bit[1] = ~(l13 ^ l27);
    bit[0] = ~(l6 ^ l23);
}

/* Rows 2 and 3 turn by two columns, then rows 1 and 3 by one. */
static void shift_rows(kr_sliced *state)
{
    for (size_t b = 0; b < 8; b++) {
        uint64_t x = state->bit[b];
        uint64_t moved = (x ^ x >> 8) & 0x00ff00ff00000000;
        x ^= moved | moved << 8;
        state->bit[b] = (x & 0x0000ffff0000ffff) | (x >> 4 & 0x0fff00000fff0000) | (x << 12 & 0xf0000000f0000000);
    }
}

static uint64_t rows_below(uint64_t x, unsigned rows)
{
    return x >> 16 * rows | x << (64 - 16 * rows);
}

/* With s[r] = a[r] + a[r + 1], row r becomes 2 s[r] + a[r + 1] + s[r + 2]. */
static void mix_columns(kr_sliced *state)
{
    uint64_t top = state->bit[7] ^ rows_below(state->bit[7], 1), lower = 0;
    KR_UNROLL
    for (unsigned b = 0; b < 8; b++) {
        uint64_t next = rows_below(state->bit[b], 1), sum = state->bit[b] ^ next;
        uint64_t doubled = (0x1b >> b & 1) != 0 ? lower ^ top : lower;
        state->bit[b] = doubled ^ next ^ rows_below(sum, 2);
        lower = sum;
    }
}

void kr_sliced_round(kr_sliced *state, const kr_sliced *key)
{
    kr_sliced_sub_bytes(state);
    shift_rows(state);
    mix_columns(state);
    kr_sliced_add_key(state, key);
}

void kr_sliced_last_round(kr_sliced *state, const kr_sliced *key)
{
    kr_sliced_sub_bytes(state);
    shift_rows(state);
    kr_sliced_add_key(state, key);
}

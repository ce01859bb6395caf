/* The rounds of FIPS 180-4, written once for both word sizes and every width. The including file defines BITS (32 or
 * 64), WAYS, KR_TARGET, and FUNCTION, the name of a kr_compress that takes up to WAYS slots. */

#if BITS == 32
#define WORD uint32_t
#define CONSTANTS kr_sha256_constants
#define SUM0(x) (ROTATE(x, 2) ^ ROTATE(x, 13) ^ ROTATE(x, 22))
#define SUM1(x) (ROTATE(x, 6) ^ ROTATE(x, 11) ^ ROTATE(x, 25))
#define SIGMA0(x) (ROTATE(x, 7) ^ ROTATE(x, 18) ^ (x) >> 3)
#define SIGMA1(x) (ROTATE(x, 17) ^ ROTATE(x, 19) ^ (x) >> 10)
#define LOAD(bytes) __builtin_bswap32(kr_load_le32(bytes))
#define STORE(bytes, x) kr_store_le32(bytes, __builtin_bswap32(x))
#else
#define WORD uint64_t
#define CONSTANTS kr_sha512_constants
#define SUM0(x) (ROTATE(x, 28) ^ ROTATE(x, 34) ^ ROTATE(x, 39))
#define SUM1(x) (ROTATE(x, 14) ^ ROTATE(x, 18) ^ ROTATE(x, 41))
#define SIGMA0(x) (ROTATE(x, 1) ^ ROTATE(x, 8) ^ (x) >> 7)
#define SIGMA1(x) (ROTATE(x, 19) ^ ROTATE(x, 61) ^ (x) >> 6)
#define LOAD(bytes) __builtin_bswap64(kr_load_le64(bytes))
#define STORE(bytes, x) kr_store_le64(bytes, __builtin_bswap64(x))
#endif
#define ROTATE(x, n) ((x) >> (n) | (x) << (BITS - (n)))

KR_TARGET static void FUNCTION(const uint8_t *chain, kr_hash_slot *slots, size_t count)
{
#if WAYS == 1
    typedef WORD lanes;
#else
    typedef WORD lanes __attribute__((vector_size(WAYS * sizeof(WORD))));
#endif
    union {
        lanes all;
        WORD way[WAYS];
    } w[16];
    lanes s[8];
    for (size_t way = 0; way < WAYS; way++) {
        const uint8_t *input = slots[way < count ? way : 0].input;
        KR_UNROLL
        for (size_t i = 0; i < 16; i++) {
            w[i].way[way] = LOAD(input + i * sizeof(WORD));
        }
    }
    for (size_t i = 0; i < 8; i++) {
        s[i] = (lanes){0} + LOAD(chain + i * sizeof(WORD));
    }
    for (size_t done = 0; done < KR_COUNT(CONSTANTS); done += 16) {
        KR_UNROLL
        for (size_t i = 0; i < 16; i++) {
            if (done > 0) {
                w[i].all += SIGMA0(w[(i + 1) % 16].all) + w[(i + 9) % 16].all + SIGMA1(w[(i + 14) % 16].all);
            }
            /* The roles a to h move down the array, in place of the values moving up. */
            lanes a = s[(16 - i) % 8], b = s[(17 - i) % 8], c = s[(18 - i) % 8];
            lanes e = s[(20 - i) % 8], f = s[(21 - i) % 8], g = s[(22 - i) % 8], h = s[(23 - i) % 8];
            lanes t = h + w[i].all + CONSTANTS[done + i] + (g ^ (e & (f ^ g))) + SUM1(e);
            s[(19 - i) % 8] += t;
            s[(23 - i) % 8] = t + SUM0(a) + (b ^ ((a ^ b) & (b ^ c)));
        }
    }
    KR_UNROLL
    for (size_t i = 0; i < 8; i++) {
        w[i].all = s[i] + LOAD(chain + i * sizeof(WORD));
    }
    for (size_t way = 0; way < WAYS && way < count; way++) {
        KR_UNROLL
        for (size_t i = 0; i < 8; i++) {
            STORE(slots[way].output + i * sizeof(WORD), w[i].way[way]);
        }
    }
}

#undef WORD
#undef CONSTANTS
#undef SUM0
#undef SUM1
#undef SIGMA0
#undef SIGMA1
#undef LOAD
#undef STORE
#undef ROTATE
#undef BITS
#undef WAYS
#undef FUNCTION

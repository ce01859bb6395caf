/* The post-quantum kernels from within: vector against portable code, the arithmetic at its bounds, and bad input. */
#include <openssl/evp.h>
#include <stdlib.h>

#include "api/api.h"
#include "base/memory.h"
#include "providers/native/keccak/keccak.h"
#include "providers/native/ml_dsa/key.h"
#include "providers/native/ml_kem/poly.h"
#include "providers/native/slh_dsa/sha2.h"
#include "support.h"

static const char *const paths[] = {"portable", "avx2", "avx2,sha"};

static kr_cpu cpu_of(const char *path)
{
    kr_cpu cpu = kr_cpu_detect();
    KR_EXPECT_OK(kr_cpu_restrict(kr_span_text(path), &cpu));
    return cpu;
}

static void expect_digest(const EVP_MD *md, kr_span message, const uint8_t *digest, size_t len)
{
    uint8_t expected[512];
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool xof = (EVP_MD_get_flags(md) & EVP_MD_FLAG_XOF) != 0;
    KR_EXPECT(context != NULL && EVP_DigestInit(context, md) && EVP_DigestUpdate(context, message.data, message.len) &&
                  (xof ? EVP_DigestFinalXOF(context, expected, len) : EVP_DigestFinal(context, expected, NULL)),
              "OpenSSL");
    EVP_MD_CTX_free(context);
    KR_EXPECT(memcmp(digest, expected, len) == 0, EVP_MD_get0_name(md));
}

static void check_hashes(kr_cpu cpu, kr_span head, kr_span tail)
{
    const EVP_MD *const keccaks[] = {EVP_shake128(), EVP_shake256(), EVP_sha3_256(), EVP_sha3_512()};
    kr_span whole = {head.data, head.len + tail.len};
    size_t lengths[] = {whole.len + 1, whole.len + 1, 32, 64};
    for (kr_keccak_mode mode = KR_SHAKE128; mode <= KR_SHA3_512; mode++) {
        uint8_t digest[512];
        KR_KECCAK(cpu, mode, digest, lengths[mode], head, tail);
        expect_digest(keccaks[mode], whole, digest, lengths[mode]);
    }
    for (size_t block_len = KR_SHA256_BLOCK; block_len <= KR_SHA512_BLOCK; block_len *= 2) {
        kr_sha2 hash;
        kr_sha2_start(&hash, cpu, block_len);
        kr_sha2_update(&hash, head);
        kr_sha2_update(&hash, tail);
        kr_sha2_finish(&hash);
        expect_digest(block_len == KR_SHA256_BLOCK ? EVP_sha256() : EVP_sha512(), whole, hash.chain, block_len / 2);
    }
}

KR_TEST(hashes_agree_with_openssl_at_every_length)
{
    uint64_t seed = 1;
    uint8_t message[400];
    test_random_fill(&seed, message, sizeof message);
    for (size_t path = 0; path < KR_COUNT(paths); path++) {
        for (size_t len = 0; len < sizeof message; len++) {
            size_t cut = test_random(&seed) % (len + 1);
            check_hashes(cpu_of(paths[path]), kr_span_of(message + 1, cut), kr_span_of(message + 1 + cut, len - cut));
        }
    }
}

/* Below `bound` in magnitude. Most rounds use the extremes alone, where a sum would overflow if it could. */
static int32_t coefficient(uint64_t *seed, size_t round, size_t index, int32_t bound)
{
    uint64_t random = test_random(seed);
    if (round % 2 == 1) {
        return (int32_t)(random % (2 * (uint64_t)bound - 1)) - (bound - 1);
    }
    return (round < 2 * KR_DEGREE ? __builtin_parityll(index & round / 2) : (int)(random & 1)) ? 1 - bound : bound - 1;
}

/* The product in Z[X] / (X^256 + 1) of `a` and X^shift. */
#define ROTATED(a, shift, i) ((i) >= (shift) ? (a).c[(i) - (shift)] : -(a).c[KR_DEGREE + (i) - (shift)])

KR_TEST(ml_kem_rings_multiply_and_agree)
{
    const kr_kem_ring *rings[] = {&kr_kem_ring_portable, kr_kem_ring_for(kr_cpu_detect())};
    uint64_t seed = 2;
    for (size_t round = 0; round < 800; round++) {
        kr_kem_poly a, wide, products[2], inverses[2];
        size_t shift = round % KR_DEGREE;
        for (size_t i = 0; i < KR_DEGREE; i++) {
            a.c[i] = (int16_t)coefficient(&seed, round, i, KR_KEM_Q);
            wide.c[i] = (int16_t)coefficient(&seed, round, i, 1 << 15);
        }
        for (size_t r = 0; r < 2; r++) {
            kr_kem_factor factor = {a};
            kr_kem_poly monomial = {0};
            monomial.c[shift] = 1;
            rings[r]->ntt(&monomial);
            rings[r]->ntt(&factor.plain);
            rings[r]->twiddle(&factor);
            rings[r]->dot(&products[r], &monomial, 1, &factor, 1);
            rings[r]->inverse_ntt(&products[r]);
            inverses[r] = wide;
            rings[r]->inverse_ntt(&inverses[r]);
        }
        KR_EXPECT(memcmp(products[0].c, products[1].c, sizeof a.c) == 0, "products");
        KR_EXPECT(memcmp(inverses[0].c, inverses[1].c, sizeof a.c) == 0, "inverses");
        for (size_t i = 0; i < KR_DEGREE; i++) {
            KR_EXPECT((products[0].c[i] - ROTATED(a, shift, i)) % KR_KEM_Q == 0, "a * X^shift");
            KR_EXPECT(abs(inverses[0].c[i]) < 2 * KR_KEM_Q, "the bound");
            inverses[0].c[i] = kr_kem_multiply(inverses[0].c[i], 1);
        }
        rings[0]->ntt(&inverses[0]);
        for (size_t i = 0; i < KR_DEGREE; i++) {
            KR_EXPECT((inverses[0].c[i] - wide.c[i]) % KR_KEM_Q == 0, "there and back");
        }
    }
}

KR_TEST(ml_dsa_rings_multiply_and_agree)
{
    const kr_dsa_ring *rings[] = {&kr_dsa_ring_portable, kr_dsa_ring_for(kr_cpu_detect())};
    uint64_t seed = 3;
    for (size_t round = 0; round < 800; round++) {
        kr_dsa_poly a, products[2], inverses[2];
        size_t shift = round % KR_DEGREE;
        for (size_t i = 0; i < KR_DEGREE; i++) {
            a.c[i] = coefficient(&seed, round, i, KR_DSA_Q);
        }
        for (size_t r = 0; r < 2; r++) {
            kr_dsa_poly transformed, monomial = {0};
            monomial.c[shift] = 1;
            rings[r]->ntt(&monomial, &monomial);
            rings[r]->ntt(&transformed, &a);
            rings[r]->dot(&products[r], &monomial, &transformed, 1);
            rings[r]->inverse_ntt(&products[r]);
            inverses[r] = a;
            rings[r]->inverse_ntt(&inverses[r]);
        }
        KR_EXPECT(memcmp(products[0].c, products[1].c, sizeof a.c) == 0, "products");
        KR_EXPECT(memcmp(inverses[0].c, inverses[1].c, sizeof a.c) == 0, "inverses");
        for (size_t i = 0; i < KR_DEGREE; i++) {
            KR_EXPECT((products[0].c[i] - ROTATED(a, shift, i)) % KR_DSA_Q == 0, "a * X^shift");
            KR_EXPECT(abs(inverses[0].c[i]) < KR_DSA_Q / 2 + (1 << 15), "the bound");
        }
    }
}

KR_TEST(ml_kem_compression_is_exact_for_every_coefficient)
{
    static const unsigned widths[] = {1, 4, 5, 10, 11, 12, 12}; /* Encoding has two paths. */
    for (size_t w = 0; w < KR_COUNT(widths); w++) {
        for (int first = INT16_MAX - (KR_DEGREE - 1); first > -8 * KR_KEM_Q; first -= KR_DEGREE) {
            unsigned width = widths[w];
            kr_kem_poly poly;
            uint8_t packed[KR_KEM_POLY_LEN];
            uint32_t values[KR_DEGREE];
            for (int i = 0; i < KR_DEGREE; i++) {
                poly.c[i] = (int16_t)(first + i);
            }
            width == 12 ? kr_kem_ring_for(w % 2 * kr_cpu_detect())->encode(packed, &poly)
                        : kr_kem_compress(packed, &poly, width);
            kr_unpack(values, packed, width);
            for (int i = 0; i < KR_DEGREE; i++) {
                uint32_t x = (uint32_t)(first + i + 8 * KR_KEM_Q) % KR_KEM_Q;
                uint32_t rounded = ((x << (width + 1)) + KR_KEM_Q) / (2 * KR_KEM_Q) % (1U << width);
                KR_EXPECT(values[i] == (width == 12 ? x : rounded), "compression");
            }
        }
    }
}

KR_TEST(ml_dsa_decomposition_is_exact_for_every_coefficient)
{
    for (kr_key_type type = KR_KEY_ML_DSA_44; type <= KR_KEY_ML_DSA_65; type++) {
        const kr_dsa_set *set = kr_dsa_set_of(type);
        for (int32_t first = -KR_DEGREE; first < KR_DSA_Q - 1; first += KR_DEGREE) {
            kr_dsa_poly high, low;
            for (int i = 0; i < KR_DEGREE; i++) {
                low.c[i] = first + i;
            }
            kr_dsa_split_w(set, &high, &low);
            for (int i = 0; i < KR_DEGREE; i++) {
                int32_t w = (first + i + KR_DSA_Q) % KR_DSA_Q, level = (w + set->gamma2 - 1) / (2 * set->gamma2);
                bool wraps = level == set->w1_levels;
                KR_EXPECT(high.c[i] == (wraps ? 0 : level) && low.c[i] == w - level * 2 * set->gamma2 - wraps,
                          "Decompose");
            }
        }
    }
}

static kr_status load(const char *path, const char *name, const kr_material *material, kr_key **out)
{
    kr_provider *provider = NULL;
    kr_options *options = TEST_OPTIONS("cpu", path);
    KR_EXPECT_OK(kr_provider_open("software", options, &provider));
    kr_status status = kr_key_load(provider, kr_algorithm_find(name), material, NULL, out);
    kr_options_free(options);
    kr_provider_free(provider);
    return status;
}

/* All three parts of a key made from `seed`. */
static kr_material expand(const char *path, const char *name, uint64_t seed)
{
    kr_material seeded = {.type = kr_algorithm_find(name)->key_type}, whole = {0};
    uint8_t bytes[96];
    kr_key *key = NULL;
    test_random_fill(&seed, bytes, sizeof bytes);
    KR_EXPECT_OK(kr_material_set(&seeded, KR_PART_SEED, kr_span_of(bytes, kr_key_type_get(seeded.type)->seed_len)));
    KR_EXPECT_OK(load(path, name, &seeded, &key));
    KR_EXPECT_OK(kr_key_material(key, true, &whole));
    kr_key_free(key);
    kr_material_release(&seeded);
    return whole;
}

/* The buffers have the exact sizes, for the sake of AddressSanitizer. */
static void exchange(const kr_key *private_key, const kr_key *public_key, uint64_t *seed)
{
    const char *name = kr_key_algorithm(private_key);
    size_t len = private_key->algorithm->output_len, secret_len = private_key->algorithm->secret_len;
    size_t altered = len / 8 + test_random(seed) % (len / 2);
    uint8_t *bytes = kr_alloc(len), sent[88], received[88];
    KR_EXPECT(bytes != NULL, "memory");
    if (private_key->algorithm->kind == KR_KIND_KEM) {
        KR_EXPECT_OK(kr_encapsulate(public_key, NULL, bytes, len, &len, sent, sizeof sent, &secret_len));
        for (size_t flips = 0; flips < 2; flips++, bytes[altered] ^= 1) {
            KR_EXPECT_OK(kr_decapsulate(private_key, bytes, len, NULL, received, sizeof received, &secret_len));
            KR_EXPECT((memcmp(sent, received, secret_len) == 0) == (flips == 0), name);
        }
    } else {
        KR_EXPECT_OK(kr_sign(private_key, NULL, 0, NULL, bytes, len, &len));
        KR_EXPECT_OK(kr_verify(public_key, NULL, 0, bytes, len, NULL));
        KR_EXPECT(kr_verify(public_key, NULL, 0, bytes, len - 1, NULL) == KR_ERR_AUTH, name);
        bytes[altered] ^= 1;
        KR_EXPECT(kr_verify(public_key, NULL, 0, bytes, len, NULL) == KR_ERR_AUTH, name);
    }
    kr_free(bytes);
}

static void check_paths_against_each_other(const char *name, const char *signer, const char *verifier, uint64_t seed)
{
    kr_material first = expand(signer, name, seed), second = expand(verifier, name, seed);
    kr_key *private_key = NULL, *other = NULL, *public_key = NULL;
    KR_EXPECT(kr_span_equal(kr_material_get(&first, KR_PART_SECRET), kr_material_get(&second, KR_PART_SECRET)), name);
    kr_buf_free(first.parts[KR_PART_SEED]);
    first.parts[KR_PART_SEED] = NULL;
    KR_EXPECT_OK(load(signer, name, &first, &private_key));
    KR_EXPECT_OK(load(verifier, name, &second, &other));
    KR_EXPECT_OK(kr_key_public(other, &public_key));
    kr_key_free(other);
    exchange(private_key, public_key, &seed);
    kr_key_free(private_key);
    kr_key_free(public_key);
    kr_material_release(&first);
    kr_material_release(&second);
}

KR_TEST(paths_make_the_same_keys_and_understand_each_other)
{
    static const struct {
        const char *name;
        size_t rounds;
    } cases[] = {
        {"ML-KEM-512", 60},       {"ML-KEM-768", 60},       {"ML-KEM-1024", 60},
        {"ML-DSA-44", 30},        {"ML-DSA-65", 30},        {"ML-DSA-87", 30},
        {"SLH-DSA-SHA2-128f", 3}, {"SLH-DSA-SHA2-256f", 1}, {"SLH-DSA-SHAKE-192f", 1},
    };
    for (size_t i = 0; i < KR_COUNT(cases); i++) {
        for (size_t round = 0; round < cases[i].rounds; round++) {
            check_paths_against_each_other(cases[i].name, paths[(round + 2) % 3], paths[round % 3], round);
        }
    }
}

KR_TEST(damaged_keys_are_refused_with_their_cause)
{
    static const struct {
        const char *name;
        kr_part damaged, absent;
        size_t offset;
        uint8_t value;
        const char *cause;
    } cases[] = {
        {"ML-KEM-768", KR_PART_SECRET, KR_PART_SEED, 1, 0xff, "private part is out of range"},
        {"ML-KEM-768", KR_PART_SECRET, KR_PART_SEED, 2, 0x01, "halves do not match"},
        {"ML-KEM-768", KR_PART_SECRET, KR_PART_SEED, 1153, 0xff, "public part is out of range"},
        {"ML-KEM-768", KR_PART_SECRET, KR_PART_SEED, 2340, 0x00, "hash"},
        {"ML-KEM-768", KR_PART_SECRET, KR_PART_PUBLIC, 2399, 0x00, "seed and its expanded form"},
        {"ML-KEM-768", KR_PART_PUBLIC, KR_PART_SECRET, 1183, 0x00, "halves do not match"},
        {"ML-DSA-44", KR_PART_SECRET, KR_PART_SEED, 128, 0x05, "out of range"},
        {"ML-DSA-65", KR_PART_SECRET, KR_PART_SEED, 1535, 0x90, "out of range"},
        {"ML-DSA-65", KR_PART_SECRET, KR_PART_SEED, 64, 0x00, "halves do not match"},
        {"ML-DSA-65", KR_PART_SECRET, KR_PART_SEED, 4031, 0x00, "halves do not match"},
        {"ML-DSA-65", KR_PART_SEED, KR_PART_PUBLIC, 0, 0x00, "seed and its expanded form"},
        {"SLH-DSA-SHA2-128f", KR_PART_SECRET, KR_PART_SEED, 0, 0x00, "halves do not match"},
        {"SLH-DSA-SHA2-128f", KR_PART_SECRET, KR_PART_SEED, 63, 0x00, "halves do not match"},
    };
    for (size_t i = 0; i < KR_COUNT(cases); i++) {
        kr_material material = expand("avx2", cases[i].name, 7);
        kr_key *key = NULL;
        material.parts[cases[i].damaged]->data[cases[i].offset] = cases[i].value;
        kr_buf_free(material.parts[cases[i].absent]);
        material.parts[cases[i].absent] = NULL;
        KR_EXPECT_ERROR(load("avx2", cases[i].name, &material, &key), KR_ERR_FORMAT, cases[i].cause);
        kr_material_release(&material);
    }
}

KR_TEST(signing_is_hedged_and_binds_a_context_of_limited_length)
{
    static const char *const names[] = {"ML-DSA-44", "SLH-DSA-SHA2-128f"};
    static uint8_t signatures[2][17088], context[256];
    for (size_t i = 0; i < KR_COUNT(names); i++) {
        kr_material material = expand("avx2,sha", names[i], 1);
        kr_options *options = TEST_OPTIONS("context", "a");
        kr_key *key = NULL;
        size_t len = 0;
        KR_EXPECT_OK(load("avx2,sha", names[i], &material, &key));
        KR_EXPECT_OK(kr_sign(key, NULL, 0, options, signatures[0], sizeof signatures[0], &len));
        KR_EXPECT_OK(kr_sign(key, NULL, 0, options, signatures[1], sizeof signatures[1], &len));
        KR_EXPECT(memcmp(signatures[0], signatures[1], len) != 0, names[i]);
        KR_EXPECT(kr_verify(key, (const uint8_t *)"a", 1, signatures[0], len, NULL) == KR_ERR_AUTH, names[i]);
        KR_EXPECT_OK(kr_options_set_bytes(options, "context", context, sizeof context));
        KR_EXPECT_ERROR(kr_verify(key, NULL, 0, signatures[0], len, options), KR_ERR_ARGUMENT, "255");
        KR_EXPECT_ERROR(kr_sign(key, NULL, 0, options, signatures[0], len, &len), KR_ERR_ARGUMENT, "255");
        kr_key_free(key);
        kr_options_free(options);
        kr_material_release(&material);
    }
}

KR_TEST(hybrids_round_trip_through_their_material)
{
    kr_provider *provider = NULL;
    uint64_t seed = 4;
    KR_EXPECT_OK(kr_provider_open("software", NULL, &provider));
    for (kr_key_type type = KR_KEY_X_WING; type <= KR_KEY_ML_KEM_768_RISTRETTO; type++) {
        const char *name = kr_key_type_get(type)->name;
        kr_key *generated = NULL, *public_key = NULL, *loaded = NULL;
        kr_material material = {0};
        KR_EXPECT_OK(kr_key_generate(provider, name, NULL, &generated));
        KR_EXPECT_OK(kr_key_public(generated, &public_key));
        KR_EXPECT_OK(kr_key_material(generated, true, &material));
        KR_EXPECT_OK(load("portable", name, &material, &loaded));
        exchange(loaded, public_key, &seed);
        kr_key_free(loaded);
        material.parts[KR_PART_PUBLIC]->data[100] ^= 1;
        KR_EXPECT_ERROR(load("portable", name, &material, &loaded), KR_ERR_FORMAT, "do not match");
        kr_key_free(generated);
        kr_key_free(public_key);
        kr_material_release(&material);
    }
    kr_provider_free(provider);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hashes_agree_with_openssl_at_every_length),
        cmocka_unit_test(ml_kem_rings_multiply_and_agree),
        cmocka_unit_test(ml_dsa_rings_multiply_and_agree),
        cmocka_unit_test(ml_kem_compression_is_exact_for_every_coefficient),
        cmocka_unit_test(ml_dsa_decomposition_is_exact_for_every_coefficient),
        cmocka_unit_test(paths_make_the_same_keys_and_understand_each_other),
        cmocka_unit_test(damaged_keys_are_refused_with_their_cause),
        cmocka_unit_test(signing_is_hedged_and_binds_a_context_of_limited_length),
        cmocka_unit_test(hybrids_round_trip_through_their_material),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

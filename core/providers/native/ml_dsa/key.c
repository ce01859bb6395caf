#include "providers/native/ml_dsa/key.h"

#include "base/memory.h"
#include "base/secret.h"
#include "providers/native/keccak/keccak.h"

enum {
    T1_WIDTH = 10,
    T0_OFFSET = 1 << (KR_DSA_DROPPED_BITS - 1),
    /* A private key is rho | K | tr | s1 | s2 | t0. */
    TR_START = 2 * KR_DSA_SEED_LEN,
    S_START = TR_START + KR_DSA_TR_LEN,
};

static const kr_dsa_set sets[] = {
    {.k = 4,
     .l = 4,
     .tau = 39,
     .omega = 80,
     .commitment_len = 32,
     .eta = 2,
     .beta = 78,
     .gamma1 = 1 << 17,
     .gamma2 = 95232,
     .eta_width = 3,
     .z_width = 18,
     .w1_width = 6,
     .w1_levels = 44,
     .w1_quotient = 11275},
    {.k = 6,
     .l = 5,
     .tau = 49,
     .omega = 55,
     .commitment_len = 48,
     .eta = 4,
     .beta = 196,
     .gamma1 = 1 << 19,
     .gamma2 = 261888,
     .eta_width = 4,
     .z_width = 20,
     .w1_width = 4,
     .w1_levels = 16,
     .w1_quotient = 4100},
    {.k = 8,
     .l = 7,
     .tau = 60,
     .omega = 75,
     .commitment_len = 64,
     .eta = 2,
     .beta = 120,
     .gamma1 = 1 << 19,
     .gamma2 = 261888,
     .eta_width = 3,
     .z_width = 20,
     .w1_width = 4,
     .w1_levels = 16,
     .w1_quotient = 4100},
};

const kr_dsa_set *kr_dsa_set_of(kr_key_type type)
{
    return &sets[type - KR_KEY_ML_DSA_44];
}

static void measure_tables(kr_pq_key *key)
{
    const kr_dsa_set *set = kr_dsa_set_of(key->type);
    key->public_tables_size = set->k * (set->l + 1) * sizeof(kr_dsa_poly) + KR_DSA_TR_LEN;
    key->private_tables_size = (set->l + 2 * set->k) * sizeof(kr_dsa_poly);
}

kr_dsa_key kr_dsa_key_of(const kr_pq_key *prepared)
{
    kr_dsa_key key = {kr_dsa_set_of(prepared->type), kr_dsa_ring_for(prepared->cpu), prepared->cpu,
                      prepared->public_tables};
    key.tr = (uint8_t *)kr_dsa_row(&key, key.set->k);
    if (prepared->private_bytes != NULL) {
        key.signing_seed = prepared->private_bytes + KR_DSA_SEED_LEN;
        key.s1 = prepared->private_tables;
        key.s2 = key.s1 + key.set->l;
        key.t0 = key.s2 + key.set->k;
    }
    return key;
}

static uint8_t *packed_t1(const kr_pq_key *prepared, size_t i)
{
    return prepared->public_bytes + KR_DSA_SEED_LEN + i * kr_packed_len(T1_WIDTH);
}

/* Counts through s1 and on into s2. */
static uint8_t *packed_s(const kr_pq_key *prepared, const kr_dsa_set *set, size_t i)
{
    return prepared->private_bytes + S_START + i * kr_packed_len(set->eta_width);
}

static uint8_t *packed_t0(const kr_pq_key *prepared, const kr_dsa_set *set, size_t i)
{
    return packed_s(prepared, set, set->l + set->k) + i * kr_packed_len(KR_DSA_DROPPED_BITS);
}

static void expand_matrix(const kr_pq_key *prepared, const kr_dsa_key *key)
{
    kr_matrix matrix = {
        key->ring->sample_uniform, key->rows, sizeof *key->rows, key->set->k, key->set->l, key->set->l + 1};
    kr_matrix_expand(&matrix, key->cpu, prepared->public_bytes);
}

static void prepare_t1_and_tr(const kr_pq_key *prepared, const kr_dsa_key *key)
{
    for (size_t i = 0; i < key->set->k; i++) {
        kr_dsa_poly *column = kr_dsa_row(key, i) + key->set->l;
        kr_dsa_unpack_signed(column, packed_t1(prepared, i), 0, T1_WIDTH);
        for (size_t j = 0; j < KR_DEGREE; j++) {
            column->c[j] *= 1 << KR_DSA_DROPPED_BITS;
        }
        key->ring->ntt(column, column);
    }
    kr_span encoded = {prepared->public_bytes, kr_key_type_get(prepared->type)->public_len};
    KR_KECCAK(key->cpu, KR_SHAKE256, key->tr, KR_DSA_TR_LEN, encoded);
}

/* From rho, in the private key, and s1 and s2, not yet transformed: the public key and all tables. t0 is left as it
 * is too, for the caller to pack or compare. */
static void derive_public(const kr_pq_key *prepared, const kr_dsa_key *key)
{
    kr_declassify(prepared->private_bytes, KR_DSA_SEED_LEN);
    memcpy(prepared->public_bytes, prepared->private_bytes, KR_DSA_SEED_LEN);
    expand_matrix(prepared, key);
    for (size_t i = 0; i < key->set->l; i++) {
        key->ring->ntt(&key->s1[i], &key->s1[i]);
    }
    for (size_t i = 0; i < key->set->k; i++) {
        kr_dsa_poly *t = &key->t0[i], t1;
        key->ring->dot(t, kr_dsa_row(key, i), key->s1, key->set->l);
        key->ring->inverse_ntt(t);
        for (size_t j = 0; j < KR_DEGREE; j++) {
            t->c[j] += key->s2[i].c[j];
        }
        key->ring->ntt(&key->s2[i], &key->s2[i]);
        kr_dsa_split_t(&t1, t);
        kr_declassify(&t1, sizeof t1);
        kr_pack(packed_t1(prepared, i), (const uint32_t *)t1.c, T1_WIDTH);
    }
    prepare_t1_and_tr(prepared, key);
}

/* Algorithm 6. */
static void from_seed(kr_pq_key *prepared)
{
    kr_dsa_key key = kr_dsa_key_of(prepared);
    const kr_dsa_set *set = key.set;
    struct {
        uint8_t rho[KR_DSA_SEED_LEN], secrets[KR_DSA_WIDE_SEED_LEN], signing[KR_DSA_SEED_LEN];
    } seeds;
    uint8_t shape[] = {(uint8_t)set->k, (uint8_t)set->l};
    KR_KECCAK(key.cpu, KR_SHAKE256, (uint8_t *)&seeds, sizeof seeds, {prepared->seed, KR_DSA_SEED_LEN}, {shape, 2});
    memcpy(prepared->private_bytes, seeds.rho, sizeof seeds.rho);
    memcpy(prepared->private_bytes + sizeof seeds.rho, seeds.signing, sizeof seeds.signing);
    kr_dsa_sample_secrets(set, key.cpu, key.s1, seeds.secrets);
    kr_wipe(&seeds, sizeof seeds);
    for (size_t i = 0; i < set->l + set->k; i++) {
        kr_dsa_pack_signed(packed_s(prepared, set, i), &key.s1[i], set->eta, set->eta_width);
    }
    derive_public(prepared, &key);
    memcpy(prepared->private_bytes + TR_START, key.tr, KR_DSA_TR_LEN);
    for (size_t i = 0; i < set->k; i++) {
        kr_dsa_pack_signed(packed_t0(prepared, set, i), &key.t0[i], T0_OFFSET, KR_DSA_DROPPED_BITS);
        key.ring->ntt(&key.t0[i], &key.t0[i]);
    }
}

/* An expanded key from outside repeats itself in tr and t0, so both are computed again and compared. */
static kr_status from_private(kr_pq_key *prepared)
{
    kr_dsa_key key = kr_dsa_key_of(prepared);
    const kr_dsa_set *set = key.set;
    for (size_t i = 0; i < set->l + set->k; i++) {
        kr_dsa_unpack_signed(&key.s1[i], packed_s(prepared, set, i), set->eta, set->eta_width);
        if (!kr_dsa_is_short(&key.s1[i], set->eta + 1)) {
            return kr_fail_damaged(prepared, "a coefficient of its private part is out of range");
        }
    }
    derive_public(prepared, &key);
    bool consistent = kr_secrets_equal(prepared->private_bytes + TR_START, key.tr, KR_DSA_TR_LEN);
    uint8_t t0[KR_DEGREE / 8 * KR_DSA_DROPPED_BITS];
    for (size_t i = 0; i < set->k; i++) {
        kr_dsa_pack_signed(t0, &key.t0[i], T0_OFFSET, KR_DSA_DROPPED_BITS);
        consistent &= kr_secrets_equal(packed_t0(prepared, set, i), t0, sizeof t0);
        key.ring->ntt(&key.t0[i], &key.t0[i]);
    }
    kr_wipe(t0, sizeof t0);
    return kr_declassified(consistent) ? KR_OK
                                       : kr_fail_damaged(prepared, "its public and private halves do not match");
}

/* Any bytes of the right length are a public key. */
static kr_status from_public(kr_pq_key *prepared)
{
    kr_dsa_key key = kr_dsa_key_of(prepared);
    expand_matrix(prepared, &key);
    prepare_t1_and_tr(prepared, &key);
    return KR_OK;
}

const kr_pq_scheme kr_ml_dsa_scheme = {measure_tables, from_seed, from_private, from_public};

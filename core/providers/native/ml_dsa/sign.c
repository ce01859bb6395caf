/* Signing and verifying. A signature is commitment | z | hints. */
#include "base/memory.h"
#include "base/secret.h"
#include "providers/native/keccak/keccak.h"
#include "providers/native/ml_dsa/key.h"

enum { MAX_ATTEMPTS = 1000, MAX_COMMITMENT_LEN = 64, MAX_PACKED_W1_LEN = 1024 };

/* One attempt's values. All are secret until every bound has held. */
typedef struct {
    uint8_t mask_seed[KR_DSA_WIDE_SEED_LEN], commitment[MAX_COMMITMENT_LEN], packed_w1[MAX_PACKED_W1_LEN];
    kr_dsa_poly z[KR_DSA_MAX_L]; /* The mask y, until c*s1 is added. */
    kr_dsa_poly transformed_y[KR_DSA_MAX_L];
    kr_dsa_poly w1[KR_DSA_MAX_K], w0[KR_DSA_MAX_K]; /* w0 ends as the hints. */
    kr_dsa_poly c, product;
} attempt;

void kr_ml_dsa_mu(const kr_pq_key *prepared, const kr_pq_message *message, uint8_t mu[KR_ML_DSA_MU_LEN])
{
    kr_dsa_key key = kr_dsa_key_of(prepared);
    KR_KECCAK(key.cpu, KR_SHAKE256, mu, KR_ML_DSA_MU_LEN, {key.tr, KR_DSA_TR_LEN}, message->header, message->context,
              message->data);
}

static size_t z_start(const kr_dsa_set *set, size_t i)
{
    return set->commitment_len + i * kr_packed_len(set->z_width);
}

static void pack_w1(const kr_dsa_set *set, uint8_t *packed, size_t i, const kr_dsa_poly *w1)
{
    kr_pack(packed + i * kr_packed_len(set->w1_width), (const uint32_t *)w1->c, set->w1_width);
}

static void hash_w1(const kr_dsa_key *key, const uint8_t *mu, const uint8_t *packed, uint8_t *commitment)
{
    KR_KECCAK(key->cpu, KR_SHAKE256, commitment, key->set->commitment_len, {mu, KR_ML_DSA_MU_LEN},
              {packed, key->set->k * kr_packed_len(key->set->w1_width)});
}

static void commit(const kr_dsa_key *key, const uint8_t *mu, size_t kappa, attempt *work)
{
    const kr_dsa_set *set = key->set;
    kr_dsa_sample_mask(set, key->cpu, work->z, work->mask_seed, kappa);
    for (size_t i = 0; i < set->l; i++) {
        key->ring->ntt(&work->transformed_y[i], &work->z[i]);
    }
    for (size_t i = 0; i < set->k; i++) {
        key->ring->dot(&work->w0[i], kr_dsa_row(key, i), work->transformed_y, set->l);
        key->ring->inverse_ntt(&work->w0[i]);
        kr_dsa_split_w(set, &work->w1[i], &work->w0[i]);
        pack_w1(set, work->packed_w1, i, &work->w1[i]);
    }
    hash_w1(key, mu, work->packed_w1, work->commitment);
    /* A hash of the mask alone, so even that of a rejected attempt tells nothing about s1 and s2. */
    kr_declassify(work->commitment, set->commitment_len);
    kr_dsa_sample_challenge(set, key->cpu, &work->c, work->commitment);
    key->ring->ntt(&work->c, &work->c);
}

/* Leaves c * secret in `work->product`, and adds it to `sum` or subtracts it. */
static inline void add_product(const kr_dsa_key *key, attempt *work, const kr_dsa_poly *secret, int32_t sign,
                               kr_dsa_poly *sum)
{
    key->ring->dot(&work->product, &work->c, secret, 1);
    key->ring->inverse_ntt(&work->product);
    for (size_t i = 0; i < KR_DEGREE; i++) {
        sum->c[i] += sign * work->product.c[i];
    }
}

/* Gives up at the first bound that fails, and tries the likeliest first. */
static bool respond(const kr_dsa_key *key, attempt *work)
{
    const kr_dsa_set *set = key->set;
    for (size_t i = 0; i < set->k; i++) {
        add_product(key, work, &key->s2[i], -1, &work->w0[i]);
        if (!kr_dsa_is_short(&work->w0[i], set->gamma2 - set->beta)) {
            return false;
        }
    }
    for (size_t i = 0; i < set->l; i++) {
        add_product(key, work, &key->s1[i], 1, &work->z[i]);
        if (!kr_dsa_is_short(&work->z[i], set->gamma1 - set->beta)) {
            return false;
        }
    }
    size_t hints = 0;
    for (size_t i = 0; i < set->k; i++) {
        add_product(key, work, &key->t0[i], 1, &work->w0[i]);
        if (!kr_dsa_is_short(&work->product, set->gamma2)) {
            return false;
        }
        hints += kr_dsa_make_hints(set, &work->w0[i], &work->w1[i]);
    }
    return kr_declassified(hints <= set->omega);
}

/* Algorithms 20 and 26. */
static void encode_signature(const kr_dsa_set *set, const attempt *work, uint8_t *signature)
{
    memcpy(signature, work->commitment, set->commitment_len);
    for (size_t i = 0; i < set->l; i++) {
        kr_dsa_pack_signed(signature + z_start(set, i), &work->z[i], set->gamma1, set->z_width);
    }
    uint8_t *positions = signature + z_start(set, set->l), count = 0;
    memset(positions, 0, set->omega);
    for (size_t i = 0; i < set->k; i++) {
        kr_declassify(&work->w0[i], sizeof work->w0[i]);
        for (size_t j = 0; j < KR_DEGREE; j++) {
            if (work->w0[i].c[j] != 0) {
                positions[count++] = (uint8_t)j;
            }
        }
        positions[set->omega + i] = count;
    }
}

/* Algorithm 7. */
kr_status kr_ml_dsa_sign(const kr_pq_key *prepared, const uint8_t mu[KR_ML_DSA_MU_LEN],
                         const uint8_t random[KR_ML_DSA_RANDOM_LEN], uint8_t *signature)
{
    kr_dsa_key key = kr_dsa_key_of(prepared);
    attempt work;
    KR_KECCAK(key.cpu, KR_SHAKE256, work.mask_seed, sizeof work.mask_seed, {key.signing_seed, KR_DSA_SEED_LEN},
              {random, KR_ML_DSA_RANDOM_LEN}, {mu, KR_ML_DSA_MU_LEN});
    bool accepted = false;
    for (size_t i = 0; i < MAX_ATTEMPTS && !accepted; i++) {
        commit(&key, mu, i * key.set->l, &work);
        accepted = respond(&key, &work);
    }
    if (accepted) {
        encode_signature(key.set, &work, signature);
    }
    kr_wipe(&work, sizeof work);
    return accepted ? KR_OK : kr_fail(KR_ERR_LIMIT, "ML-DSA found no signature in %d attempts", MAX_ATTEMPTS);
}

/* Algorithm 21. Hints have one encoding only, or signatures would be malleable. */
static bool hints_are_canonical(const kr_dsa_set *set, const uint8_t *positions)
{
    size_t start = 0;
    for (size_t i = 0; i < set->k; i++) {
        size_t end = positions[set->omega + i];
        if (end < start || end > set->omega) {
            return false;
        }
        for (size_t j = start + 1; j < end; j++) {
            if (positions[j - 1] >= positions[j]) {
                return false;
            }
        }
        start = end;
    }
    while (start < set->omega && positions[start] == 0) {
        start++;
    }
    return start == set->omega;
}

/* Algorithm 40, at the positions that have a hint in row `i`. */
static void use_hints(const kr_dsa_set *set, const uint8_t *positions, size_t i, kr_dsa_poly *w1, const kr_dsa_poly *w0)
{
    const uint8_t *totals = positions + set->omega;
    for (size_t j = i > 0 ? totals[i - 1] : 0; j < totals[i]; j++) {
        int32_t level = w1->c[positions[j]] + (w0->c[positions[j]] > 0 ? 1 : set->w1_levels - 1);
        w1->c[positions[j]] = level < set->w1_levels ? level : level - set->w1_levels;
    }
}

/* Algorithm 8. */
bool kr_ml_dsa_verify(const kr_pq_key *prepared, const uint8_t mu[KR_ML_DSA_MU_LEN], const uint8_t *signature)
{
    kr_dsa_key key = kr_dsa_key_of(prepared);
    const kr_dsa_set *set = key.set;
    const uint8_t *hints = signature + z_start(set, set->l);
    if (!hints_are_canonical(set, hints)) {
        return false;
    }
    kr_dsa_poly z_and_c[KR_DSA_MAX_L + 1], w1, w0;
    for (size_t i = 0; i < set->l; i++) {
        kr_dsa_unpack_signed(&z_and_c[i], signature + z_start(set, i), set->gamma1, set->z_width);
        if (!kr_dsa_is_short(&z_and_c[i], set->gamma1 - set->beta)) {
            return false;
        }
    }
    kr_dsa_sample_challenge(set, key.cpu, &z_and_c[set->l], signature);
    for (size_t i = 0; i <= set->l; i++) {
        key.ring->ntt(&z_and_c[i], &z_and_c[i]);
    }
    uint8_t packed_w1[MAX_PACKED_W1_LEN], commitment[MAX_COMMITMENT_LEN];
    for (size_t i = 0; i < set->k; i++) {
        key.ring->dot(&w0, kr_dsa_row(&key, i), z_and_c, set->l + 1);
        key.ring->inverse_ntt(&w0);
        kr_dsa_split_w(set, &w1, &w0);
        use_hints(set, hints, i, &w1, &w0);
        pack_w1(set, packed_w1, i, &w1);
    }
    hash_w1(&key, mu, packed_w1, commitment);
    return memcmp(commitment, signature, set->commitment_len) == 0;
}

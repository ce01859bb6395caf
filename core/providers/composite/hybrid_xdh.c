/* ML-KEM with X25519 or X448. Public keys and ciphertexts are those of the two halves joined, ML-KEM first. The TLS
 * key shares join private keys and secrets likewise; X-Wing expands a seed, and hashes the secrets. */
#include "providers/composite/hybrid.h"

enum { X_WING_ML_KEM_SEED_LEN = 64, X25519_LEN = 32 };

static const kr_algorithm *curve_algorithm(const kr_key *key)
{
    return kr_algorithm_find(key->type == KR_KEY_X448_ML_KEM_1024 ? "X448" : "X25519");
}

/* The curve's part ends `joined`, and has the same length in keys and ciphertexts. Empty bytes give empty parts. */
static kr_span split_off_curve(const kr_key *key, kr_span *joined)
{
    size_t len = kr_key_type_get(key->type)->public_len - kr_key_type_get(kr_hybrid_ml_kem(key)->key_type)->public_len;
    kr_span rest = *joined;
    kr_read_span(&rest, rest.len > len ? rest.len - len : 0, joined);
    return rest;
}

static kr_status make_halves(kr_key *key, kr_part ml_kem_part, kr_span joined)
{
    kr_hybrid *state = key->state;
    kr_part curve_part = ml_kem_part == KR_PART_PUBLIC ? KR_PART_PUBLIC : KR_PART_SECRET;
    kr_span curve = split_off_curve(key, &joined);
    KR_TRY(kr_hybrid_make_half(key, kr_hybrid_ml_kem(key), ml_kem_part, joined, &state->ml_kem, &state->ml_kem_public));
    KR_TRY(kr_hybrid_make_half(key, curve_algorithm(key), curve_part, curve, &state->curve, &state->curve_parts));
    kr_builder encoded = {0};
    kr_add_span(&encoded, kr_material_get(&state->ml_kem_public, KR_PART_PUBLIC));
    kr_add_span(&encoded, kr_material_get(&state->curve_parts, KR_PART_PUBLIC));
    return kr_hybrid_finish_part(key, KR_PART_PUBLIC, &encoded);
}

/* ---- X25519MLKEM768 and X448MLKEM1024 ---- */

static kr_status joined_load(kr_key *key, const kr_material *material, const kr_options *options)
{
    (void)options;
    kr_part part = key->is_private ? KR_PART_SECRET : KR_PART_PUBLIC;
    KR_TRY(kr_hybrid_start(key, material));
    return make_halves(key, part, kr_material_get(material, part));
}

static kr_status joined_generate(kr_key *key, const kr_options *options)
{
    (void)options;
    KR_TRY(kr_hybrid_start(key, NULL));
    KR_TRY(make_halves(key, KR_PART_SECRET, (kr_span){0}));
    const kr_hybrid *state = key->state;
    kr_builder encoded = {0};
    kr_status status;
    KR_CHECK(kr_hybrid_add_private(state->ml_kem, &encoded));
    KR_CHECK(kr_hybrid_add_private(state->curve, &encoded));
    status = kr_hybrid_finish_part(key, KR_PART_SECRET, &encoded);
done:
    kr_builder_release(&encoded);
    return status;
}

/* Adds the curve's secret after ML-KEM's. */
static kr_status agree(const kr_key *own, const kr_material *peer, kr_output *secret)
{
    kr_output shared = {secret->data + KR_HYBRID_ML_KEM_SECRET_LEN, secret->capacity - KR_HYBRID_ML_KEM_SECRET_LEN};
    KR_TRY(own->provider->host->agree(own, peer, &shared));
    secret->len = KR_HYBRID_ML_KEM_SECRET_LEN + shared.len;
    return KR_OK;
}

static kr_status joined_encapsulate(const kr_key *key, kr_output *ciphertext, kr_output *secret)
{
    const kr_hybrid *state = key->state;
    kr_key *ephemeral = NULL;
    kr_material sent = {0};
    kr_status status;
    KR_CHECK(kr_hybrid_encapsulate(key, ciphertext->data, secret->data));
    KR_CHECK(kr_hybrid_make_half(key, state->curve->algorithm, KR_PART_SECRET, (kr_span){0}, &ephemeral, &sent));
    KR_CHECK(agree(ephemeral, &state->curve_parts, secret));
    kr_span_copy(ciphertext->data + state->ml_kem->algorithm->output_len, kr_material_get(&sent, KR_PART_PUBLIC));
    ciphertext->len = key->algorithm->output_len;
done:
    key->provider->host->free(ephemeral);
    kr_material_release(&sent);
    return status;
}

static kr_status joined_decapsulate(const kr_key *key, kr_span ciphertext, kr_output *secret)
{
    const kr_hybrid *state = key->state;
    kr_material sent = {.type = state->curve->type};
    kr_status status;
    KR_CHECK(kr_material_set(&sent, KR_PART_PUBLIC, split_off_curve(key, &ciphertext)));
    KR_CHECK(kr_hybrid_decapsulate(key, ciphertext, secret->data));
    status = agree(state->curve, &sent, secret);
done:
    kr_material_release(&sent);
    return status;
}

const kr_key_ops kr_joined_kem_ops = {
    .generate = joined_generate,
    .load = joined_load,
    .release = kr_hybrid_release,
    .export = kr_hybrid_export,
    .encapsulate = joined_encapsulate,
    .decapsulate = joined_decapsulate,
};

/* ---- X-Wing (draft-connolly-cfrg-xwing-kem-10) ---- */

static kr_status x_wing_load(kr_key *key, const kr_material *material, const kr_options *options)
{
    if (!key->is_private) {
        return joined_load(key, material, options);
    }
    uint8_t expanded[X_WING_ML_KEM_SEED_LEN + X25519_LEN];
    kr_span seed = kr_material_get(material, KR_PART_SECRET);
    kr_status status;
    KR_CHECK(kr_hybrid_start(key, material));
    KR_CHECK(key->provider->host->hash(key->provider->software, "SHAKE256", &seed, 1, expanded, sizeof expanded));
    status = make_halves(key, KR_PART_SEED, kr_span_of(expanded, sizeof expanded));
done:
    kr_wipe(expanded, sizeof expanded);
    return status;
}

static kr_status x_wing_combine(const kr_key *key, const kr_output *joined, kr_span ciphertext, kr_output *secret)
{
    const kr_hybrid *state = key->state;
    kr_span pieces[] = {{joined->data, joined->len},
                        split_off_curve(key, &ciphertext),
                        kr_material_get(&state->curve_parts, KR_PART_PUBLIC),
                        KR_LITERAL("\\.//^\\")};
    secret->len = key->algorithm->secret_len;
    return key->provider->host->hash(key->provider->software, "SHA3-256", pieces, KR_COUNT(pieces), secret->data,
                                     secret->len);
}

static kr_status x_wing_encapsulate(const kr_key *key, kr_output *ciphertext, kr_output *secret)
{
    uint8_t secrets[KR_HYBRID_ML_KEM_SECRET_LEN + X25519_LEN];
    kr_output joined = {secrets, sizeof secrets};
    kr_status status = joined_encapsulate(key, ciphertext, &joined);
    if (status == KR_OK) {
        status = x_wing_combine(key, &joined, kr_span_of(ciphertext->data, ciphertext->len), secret);
    }
    kr_wipe(secrets, sizeof secrets);
    return status;
}

static kr_status x_wing_decapsulate(const kr_key *key, kr_span ciphertext, kr_output *secret)
{
    uint8_t secrets[KR_HYBRID_ML_KEM_SECRET_LEN + X25519_LEN];
    kr_output joined = {secrets, sizeof secrets};
    kr_status status = joined_decapsulate(key, ciphertext, &joined);
    if (status == KR_OK) {
        status = x_wing_combine(key, &joined, ciphertext, secret);
    }
    kr_wipe(secrets, sizeof secrets);
    return status;
}

const kr_key_ops kr_x_wing_ops = {
    .load = x_wing_load,
    .release = kr_hybrid_release,
    .export = kr_hybrid_export,
    .encapsulate = x_wing_encapsulate,
    .decapsulate = x_wing_decapsulate,
};

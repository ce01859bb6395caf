#include "base/memory.h"
#include "base/random.h"
#include "providers/native/ml_kem/ml_kem.h"

static kr_status load(kr_key *key, const kr_material *material, const kr_options *options __attribute__((unused)))
{
    return kr_pq_key_load(&kr_ml_kem_scheme, key, material);
}

static kr_status encapsulate(const kr_key *key, kr_output *ciphertext, kr_output *secret)
{
    uint8_t message[KR_ML_KEM_SECRET_LEN];
    KR_TRY(kr_random_secret(message, sizeof message));
    kr_ml_kem_encapsulate(key->state, message, ciphertext->data, secret->data);
    kr_wipe(message, sizeof message);
    ciphertext->len = key->algorithm->output_len;
    secret->len = KR_ML_KEM_SECRET_LEN;
    return KR_OK;
}

static kr_status decapsulate(const kr_key *key, kr_span ciphertext, kr_output *secret)
{
    kr_ml_kem_decapsulate(key->state, ciphertext.data, secret->data);
    secret->len = KR_ML_KEM_SECRET_LEN;
    return KR_OK;
}

const kr_key_ops kr_ml_kem_ops = {
    .load = load,
    .share = kr_pq_key_share,
    .release = kr_pq_key_release,
    .export = kr_pq_key_export,
    .encapsulate = encapsulate,
    .decapsulate = decapsulate,
};

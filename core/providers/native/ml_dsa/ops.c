#include "base/memory.h"
#include "base/random.h"
#include "providers/native/ml_dsa/ml_dsa.h"

static kr_status load(kr_key *key, const kr_material *material, const kr_options *options __attribute__((unused)))
{
    return kr_pq_key_load(&kr_ml_dsa_scheme, key, material);
}

static kr_status represent(const kr_key *key, const kr_message *message, uint8_t mu[KR_ML_DSA_MU_LEN])
{
    uint8_t header[2];
    kr_pq_message framed;
    KR_TRY(kr_pq_message_frame(message, header, &framed));
    kr_ml_dsa_mu(key->state, &framed, mu);
    return KR_OK;
}

static kr_status sign(const kr_key *key, const kr_message *message, kr_output *out)
{
    uint8_t mu[KR_ML_DSA_MU_LEN], hedge[KR_ML_DSA_RANDOM_LEN];
    KR_TRY(represent(key, message, mu));
    KR_TRY(kr_random_secret(hedge, sizeof hedge));
    kr_status status = kr_ml_dsa_sign(key->state, mu, hedge, out->data);
    kr_wipe(hedge, sizeof hedge);
    out->len = key->algorithm->output_len;
    return status;
}

static kr_status verify(const kr_key *key, const kr_message *message, kr_span signature)
{
    uint8_t mu[KR_ML_DSA_MU_LEN];
    KR_TRY(represent(key, message, mu));
    bool good = signature.len == key->algorithm->output_len && kr_ml_dsa_verify(key->state, mu, signature.data);
    return good ? KR_OK : kr_fail_verify();
}

const kr_key_ops kr_ml_dsa_ops = {
    .load = load,
    .share = kr_pq_key_share,
    .release = kr_pq_key_release,
    .export = kr_pq_key_export,
    .sign = sign,
    .verify = verify,
};

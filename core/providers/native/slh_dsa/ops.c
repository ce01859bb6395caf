#include "base/memory.h"
#include "base/random.h"
#include "providers/native/slh_dsa/hash.h"
#include "providers/native/slh_dsa/slh_dsa.h"

static kr_status load(kr_key *key, const kr_material *material, const kr_options *options __attribute__((unused)))
{
    return kr_pq_key_load(&kr_slh_dsa_scheme, key, material);
}

static kr_status sign(const kr_key *key, const kr_message *message, kr_output *out)
{
    uint8_t header[2], hedge[KR_SLH_MAX_N];
    kr_pq_message framed;
    KR_TRY(kr_pq_message_frame(message, header, &framed));
    KR_TRY(kr_random_secret(hedge, kr_key_type_get(key->type)->public_len / 2));
    kr_slh_dsa_sign(key->state, &framed, hedge, out->data);
    kr_wipe(hedge, sizeof hedge);
    out->len = key->algorithm->output_len;
    return KR_OK;
}

static kr_status verify(const kr_key *key, const kr_message *message, kr_span signature)
{
    uint8_t header[2];
    kr_pq_message framed;
    KR_TRY(kr_pq_message_frame(message, header, &framed));
    bool good = signature.len == key->algorithm->output_len && kr_slh_dsa_verify(key->state, &framed, signature.data);
    return good ? KR_OK : kr_fail_verify();
}

const kr_key_ops kr_slh_dsa_ops = {
    .load = load,
    .share = kr_pq_key_share,
    .release = kr_pq_key_release,
    .export = kr_pq_key_export,
    .sign = sign,
    .verify = verify,
};

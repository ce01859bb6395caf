/* A prepared ML-KEM, ML-DSA or SLH-DSA key, and the calls that make, copy and export one for all three. */
#ifndef KR_NATIVE_PQ_KEY_H
#define KR_NATIVE_PQ_KEY_H

#include "model/provider.h"

/* One allocation, with the private parts last. */
typedef struct {
    kr_key_type type;
    kr_cpu cpu;
    /* The encodings of the standard. A public key has no private parts, and an expanded one no seed. */
    uint8_t *public_bytes, *private_bytes, *seed;
    /* What the scheme computes once and keeps, such as its matrix. Aligned for vectors. */
    void *public_tables, *private_tables;
    size_t public_tables_size, private_tables_size;
    size_t size; /* Of all parts, which start at `public_bytes`. */
} kr_pq_key;

/* Each of the last three starts from the bytes that it names and fills in the rest of the key. */
typedef struct {
    void (*measure_tables)(kr_pq_key *key); /* NULL if there are none. */
    void (*from_seed)(kr_pq_key *key);
    kr_status (*from_private)(kr_pq_key *key);
    kr_status (*from_public)(kr_pq_key *key); /* NULL if there is nothing to do. */
} kr_pq_scheme;

KR_MUST_USE kr_status kr_pq_key_load(const kr_pq_scheme *scheme, kr_key *key, const kr_material *material);
KR_MUST_USE kr_status kr_pq_key_share(kr_key *key, const kr_key *source);
KR_MUST_USE kr_status kr_pq_key_export(const kr_key *key, bool with_private, kr_material *out);
void kr_pq_key_release(kr_key *key);

#define kr_fail_damaged(key, why) \
    kr_fail(KR_ERR_FORMAT, "the %s key is damaged: %s", kr_key_type_get((key)->type)->name, why)

/* What ML-DSA and SLH-DSA sign: `header`, then `context`, then `data`. */
typedef struct {
    kr_span header, context, data;
} kr_pq_message;

/* Frames a message for the pure variants. The result borrows `header`. */
KR_MUST_USE kr_status kr_pq_message_frame(const kr_message *message, uint8_t header[2], kr_pq_message *out);

#endif

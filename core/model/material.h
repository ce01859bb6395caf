/* A key as plain bytes: what key files, providers and KMIP objects exchange. */
#ifndef KR_MODEL_MATERIAL_H
#define KR_MODEL_MATERIAL_H

#include "base/buf.h"
#include "model/key_type.h"

typedef enum {
    KR_PART_SECRET, /* A symmetric key, a fixed-width big-endian EC scalar, or a raw or expanded private key. */
    KR_PART_SEED,   /* Of a post-quantum key; it may come with its expanded key or without. */
    KR_PART_PUBLIC, /* An EC point (providers give it uncompressed), or a raw public key. */
    /* RSA's numbers: unsigned, big-endian, with no leading zeros. A private key has at least N, E and D. */
    KR_PART_N,
    KR_PART_E,
    KR_PART_D,
    KR_PART_P,
    KR_PART_Q,
    KR_PART_DP,
    KR_PART_DQ,
    KR_PART_QINV,
    KR_PART_COUNT
} kr_part;

/* Starts as {0}. An absent part is NULL; a private key may lack its public part. */
typedef struct {
    kr_key_type type;
    kr_buf *parts[KR_PART_COUNT];
} kr_material;

/* Copies `bytes` into the part, in place of what it held. RSA's numbers lose their leading zeros. */
KR_MUST_USE kr_status kr_material_set(kr_material *material, kr_part part, kr_span bytes);

static inline kr_span kr_material_get(const kr_material *material, kr_part part)
{
    return kr_buf_span(material->parts[part]);
}

static inline bool kr_material_has(const kr_material *material, kr_part part)
{
    return material->parts[part] != NULL;
}

bool kr_material_is_private(const kr_material *material);

/* The length of an RSA modulus, or 0 for any other key. */
size_t kr_material_modulus_bits(const kr_material *material);

/* Checks that the type's parts are there and of the right lengths. Their values are the provider's to check. */
KR_MUST_USE kr_status kr_material_check(const kr_material *material);

/* Copies the public parts, and the private ones too if asked. */
KR_MUST_USE kr_status kr_material_copy(const kr_material *material, bool with_private, kr_material *out);

/* Wipes and frees the parts, and leaves {0}. */
void kr_material_release(kr_material *material);

#endif

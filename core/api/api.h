/* What the layers above may ask of `api` beyond keyrail.h: keys from and to plain material, with the same checks. */
#ifndef KR_API_API_H
#define KR_API_API_H

#include "model/provider.h"

/* As kr_key_import, from material. */
KR_MUST_USE kr_status kr_key_load(kr_provider *provider, const kr_algorithm *algorithm, const kr_material *material,
                                  const kr_options *options, kr_key **out);

/* As kr_key_export or kr_key_export_private, to material. */
KR_MUST_USE kr_status kr_key_material(const kr_key *key, bool with_private, kr_material *out);

/* `len` bytes of the hash of the joined `pieces`. Only SHAKE and BLAKE3 have a choice of `len`. */
KR_MUST_USE kr_status kr_hash_pieces(kr_provider *provider, const char *algorithm, const kr_span *pieces, size_t count,
                                     uint8_t *out, size_t len);

#endif

/* A KMIP KeyBlock, to and from plain key material. */
#ifndef KR_FORMATS_KEY_BLOCK_H
#define KR_FORMATS_KEY_BLOCK_H

#include "kmip/algorithms.h"

/* Reads the key of an unwrapped block. `object_type` is its object's: PublicKey, PrivateKey, or any other for a
 * symmetric secret. The caller releases `out`, which starts as {0}.
 *
 * KR_ERR_FORMAT       the block is malformed, or its material is not what it says.
 * KR_ERR_UNSUPPORTED  it is wrapped, has no KeyValue, or holds a kind of key that the algorithm table lacks (such as
 *                     DSA): it may be stored as it is, but not used or converted.
 * KR_ERR_PASSWORD     its PKCS#8 or PKCS#12 is encrypted. */
KR_MUST_USE kr_status kr_key_block_read(const kr_item *block, uint32_t object_type, kr_material *out);

/* The KeyFormatType in which a new key is kept and sent. */
uint32_t kr_key_block_default_format(kr_key_type type, bool is_private, kr_kmip_version version);

/* Adds a KeyBlock with the private or secret key, or else the public key, copied into the arena. `described` gives
 * its CryptographicAlgorithm and CryptographicLength, which are left out if the first is 0.
 *
 * KR_ERR_UNSUPPORTED  `format` cannot hold this key. Nothing has been added. */
KR_MUST_USE kr_status kr_put_key_block(kr_arena *arena, kr_item *parent, const kr_material *material, bool is_private,
                                       uint32_t format, kr_kmip_key described, kr_item **out);

#endif

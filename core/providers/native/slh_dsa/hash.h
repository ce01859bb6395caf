/* SLH-DSA's hash functions (FIPS 205, section 11). Nearly every call hashes one short block that does not depend on
 * its neighbours, so calls are queued and run several at a time. */
#ifndef KR_NATIVE_SLH_DSA_HASH_H
#define KR_NATIVE_SLH_DSA_HASH_H

#include "providers/native/keccak/keccak.h"
#include "providers/native/pq_key.h"
#include "providers/native/slh_dsa/sha2.h"

enum { KR_SLH_MAX_N = 32, KR_SLH_QUEUE = 16 };

typedef enum {
    KR_SLH_WOTS_STEP,
    KR_SLH_WOTS_KEY,
    KR_SLH_XMSS_NODE,
    KR_SLH_FORS_NODE,
    KR_SLH_FORS_KEY,
    KR_SLH_WOTS_SECRET,
    KR_SLH_FORS_SECRET,
} kr_slh_type;

/* In a WOTS key, `height` is the chain and `index` the position in it. */
typedef struct {
    uint64_t tree;
    uint32_t layer, type, key_pair, height, index;
} kr_slh_address;

/* Its owner wipes it. */
typedef struct {
    size_t n;
    bool shake;
    kr_cpu cpu;
    const uint8_t *public_key; /* PK.seed | PK.root */
    kr_sha2 narrow, wide;      /* After the block that holds PK.seed: for one value, and for more. */
    kr_keccak_x4 states;
    size_t input_len, queued; /* The slots are padded for inputs of this length. */
    kr_hash_slot slots[KR_SLH_QUEUE];
    uint8_t *outputs[KR_SLH_QUEUE];
} kr_slh_hasher;

void kr_slh_hasher_start(kr_slh_hasher *hasher, kr_cpu cpu, bool shake, size_t n, const uint8_t *public_key);

/* PRF, F and H, of `len` = n or 2n bytes. `in` is read at once; `out` is written by the next flush at the latest. */
void kr_slh_queue(kr_slh_hasher *hasher, const kr_slh_address *address, const uint8_t *in, size_t len, uint8_t *out);
void kr_slh_flush(kr_slh_hasher *hasher);

/* T, of any number of values. */
void kr_slh_hash_values(const kr_slh_hasher *hasher, const kr_slh_address *address, kr_span values, uint8_t *out);

/* PRF_msg, which gives the n bytes of R; and H_msg. */
void kr_slh_randomizer(const kr_slh_hasher *hasher, const uint8_t *prf_key, const uint8_t *hedge,
                       const kr_pq_message *message, uint8_t *r);
void kr_slh_digest(const kr_slh_hasher *hasher, const uint8_t *r, const kr_pq_message *message, uint8_t digest[64]);

#endif

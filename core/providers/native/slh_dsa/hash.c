#include "providers/native/slh_dsa/hash.h"

#include "base/memory.h"
#include "providers/native/kernel.h"

enum { FULL_ADDRESS_LEN = 32, SHORT_ADDRESS_LEN = 22, DIGEST_LEN = 64 };

static size_t wide_block_len(const kr_slh_hasher *hasher)
{
    return hasher->n == 16 ? KR_SHA256_BLOCK : KR_SHA512_BLOCK;
}

static void start_seeded(const kr_slh_hasher *hasher, kr_sha2 *hash, size_t block_len)
{
    uint8_t block[KR_SHA512_BLOCK] = {0};
    memcpy(block, hasher->public_key, hasher->n);
    kr_sha2_start(hash, hasher->cpu, block_len);
    kr_sha2_update(hash, kr_span_of(block, block_len));
}

void kr_slh_hasher_start(kr_slh_hasher *hasher, kr_cpu cpu, bool shake, size_t n, const uint8_t *public_key)
{
    *hasher = (kr_slh_hasher){.n = n, .shake = shake, .cpu = cpu, .public_key = public_key, .states.cpu = cpu};
    if (!shake) {
        start_seeded(hasher, &hasher->narrow, KR_SHA256_BLOCK);
        start_seeded(hasher, &hasher->wide, wide_block_len(hasher));
    }
}

/* n is 16, 24 or 32, and copies of a constant length need no call. */
KR_INLINE void copy_value(uint8_t *to, const uint8_t *from, size_t n)
{
    memcpy(to, from, 16);
    if (n > 16) {
        memcpy(to + n - 16, from + n - 16, 16);
    }
}

KR_INLINE void store_be32(uint8_t *to, uint32_t value)
{
    kr_store_le32(to, __builtin_bswap32(value));
}

/* Returns where the address ends. The SHA2 sets keep one byte of the layer and of the type, and eight of the tree. */
KR_INLINE uint8_t *put_address(uint8_t *to, const kr_slh_address *address, bool full)
{
    if (full) {
        kr_store_le64(to, __builtin_bswap32(address->layer));
        kr_store_le64(to + 8, __builtin_bswap64(address->tree));
        store_be32(to + 16, address->type);
    } else {
        to[0] = (uint8_t)address->layer;
        kr_store_le64(to + 1, __builtin_bswap64(address->tree));
        to[9] = (uint8_t)address->type;
    }
    uint8_t *end = to + (full ? FULL_ADDRESS_LEN : SHORT_ADDRESS_LEN);
    store_be32(end - 12, address->key_pair);
    store_be32(end - 8, address->height);
    store_be32(end - 4, address->index);
    return end;
}

static const kr_sha2 *queued_sha2(const kr_slh_hasher *hasher)
{
    return hasher->input_len == hasher->n ? &hasher->narrow : &hasher->wide;
}

/* Writes all that the blocks for inputs of `len` bytes have in common. */
static void pad_slots(kr_slh_hasher *hasher, size_t len)
{
    uint8_t block[sizeof hasher->slots->input] = {0};
    hasher->input_len = len;
    if (hasher->shake) {
        memcpy(block, hasher->public_key, hasher->n);
        block[hasher->n + FULL_ADDRESS_LEN + len] = 0x1f;
        block[KR_SHAKE256_RATE - 1] = 0x80;
    } else {
        size_t block_len = queued_sha2(hasher)->block_len;
        block[SHORT_ADDRESS_LEN + len] = 0x80;
        store_be32(block + block_len - 4, (uint32_t)(8 * (block_len + SHORT_ADDRESS_LEN + len)));
    }
    for (size_t i = 0; i < KR_SLH_QUEUE; i++) {
        memcpy(hasher->slots[i].input, block, sizeof block);
    }
}

static void shake_slots(kr_keccak_x4 *states, kr_hash_slot *slots, size_t count)
{
    states->ways = count < KR_KECCAK_WAYS ? count : KR_KECCAK_WAYS;
    kr_wipe(states->lanes, sizeof states->lanes);
    for (size_t way = 0; way < states->ways; way++) {
        KR_UNROLL
        for (size_t i = 0; i < KR_SHAKE256_RATE / 8; i++) {
            states->lanes[i][way] = kr_load_le64(slots[way].input + 8 * i);
        }
    }
    kr_keccak_x4_permute(states);
    for (size_t way = 0; way < states->ways; way++) {
        for (size_t i = 0; i < KR_SLH_MAX_N / 8; i++) {
            kr_store_le64(slots[way].output + 8 * i, states->lanes[i][way]);
        }
    }
}

void kr_slh_flush(kr_slh_hasher *hasher)
{
    size_t count = hasher->queued, n = hasher->n;
    if (hasher->shake) {
        for (size_t i = 0; i < count; i += KR_KECCAK_WAYS) {
            shake_slots(&hasher->states, hasher->slots + i, count - i);
        }
    } else {
        queued_sha2(hasher)->compress(queued_sha2(hasher)->chain, hasher->slots, count);
    }
    for (size_t i = 0; i < count; i++) {
        copy_value(hasher->outputs[i], hasher->slots[i].output, n);
    }
    hasher->queued = 0;
}

void kr_slh_queue(kr_slh_hasher *hasher, const kr_slh_address *address, const uint8_t *in, size_t len, uint8_t *out)
{
    if (len != hasher->input_len) {
        kr_slh_flush(hasher);
        pad_slots(hasher, len);
    }
    size_t n = hasher->n, slot = hasher->queued++;
    uint8_t *block = hasher->slots[slot].input;
    uint8_t *value = hasher->shake ? put_address(block + n, address, true) : put_address(block, address, false);
    copy_value(value, in, n);
    if (len > n) {
        copy_value(value + n, in + n, n);
    }
    hasher->outputs[slot] = out;
    if (slot == KR_SLH_QUEUE - 1) {
        kr_slh_flush(hasher);
    }
}

static void finish_with(kr_sha2 *hash, const kr_span *pieces, size_t count, uint8_t *out, size_t len)
{
    for (size_t i = 0; i < count; i++) {
        kr_sha2_update(hash, pieces[i]);
    }
    kr_sha2_finish(hash);
    memcpy(out, hash->chain, len);
    kr_wipe(hash, sizeof *hash);
}

/* Hashes the joined pieces with the set's SHA-256 or SHA-512, and keeps `len` bytes. */
static void wide_sha2(const kr_slh_hasher *hasher, const kr_span *pieces, size_t count, uint8_t *out, size_t len)
{
    kr_sha2 hash;
    kr_sha2_start(&hash, hasher->cpu, wide_block_len(hasher));
    finish_with(&hash, pieces, count, out, len);
}

void kr_slh_hash_values(const kr_slh_hasher *hasher, const kr_slh_address *address, kr_span values, uint8_t *out)
{
    uint8_t bytes[FULL_ADDRESS_LEN];
    kr_span encoded = {bytes, (size_t)(put_address(bytes, address, hasher->shake) - bytes)};
    if (hasher->shake) {
        KR_KECCAK(hasher->cpu, KR_SHAKE256, out, hasher->n, {hasher->public_key, hasher->n}, encoded, values);
    } else {
        kr_sha2 hash = hasher->wide;
        finish_with(&hash, (kr_span[]){encoded, values}, 2, out, hasher->n);
    }
}

static kr_span hmac_key_block(const kr_slh_hasher *hasher, const uint8_t *key, uint8_t pad, uint8_t *block)
{
    memset(block, pad, KR_SHA512_BLOCK);
    for (size_t i = 0; i < hasher->n; i++) {
        block[i] ^= key[i];
    }
    return kr_span_of(block, wide_block_len(hasher));
}

void kr_slh_randomizer(const kr_slh_hasher *hasher, const uint8_t *prf_key, const uint8_t *hedge,
                       const kr_pq_message *message, uint8_t *r)
{
    size_t n = hasher->n, inner_len = wide_block_len(hasher) / 2;
    kr_span pieces[] = {{prf_key, n}, {hedge, n}, message->header, message->context, message->data};
    if (hasher->shake) {
        kr_keccak(hasher->cpu, KR_SHAKE256, r, n, pieces, KR_COUNT(pieces));
        return;
    }
    uint8_t block[KR_SHA512_BLOCK], inner[DIGEST_LEN];
    pieces[0] = hmac_key_block(hasher, prf_key, 0x36, block);
    wide_sha2(hasher, pieces, KR_COUNT(pieces), inner, inner_len);
    wide_sha2(hasher, (kr_span[]){hmac_key_block(hasher, prf_key, 0x5c, block), {inner, inner_len}}, 2, r, n);
    kr_wipe(block, sizeof block);
    kr_wipe(inner, sizeof inner);
}

/* Each set uses a prefix of the 64 bytes. */
void kr_slh_digest(const kr_slh_hasher *hasher, const uint8_t *r, const kr_pq_message *message,
                   uint8_t digest[DIGEST_LEN])
{
    size_t n = hasher->n, hash_len = wide_block_len(hasher) / 2;
    kr_span pieces[] = {{r, n}, {hasher->public_key, 2 * n}, message->header, message->context, message->data};
    if (hasher->shake) {
        kr_keccak(hasher->cpu, KR_SHAKE256, digest, DIGEST_LEN, pieces, KR_COUNT(pieces));
        return;
    }
    uint8_t inner[DIGEST_LEN], counter[4] = {0};
    wide_sha2(hasher, pieces, KR_COUNT(pieces), inner, hash_len);
    kr_span mgf1_pieces[] = {{r, n}, {hasher->public_key, n}, {inner, hash_len}, {counter, sizeof counter}};
    for (size_t done = 0; done < DIGEST_LEN; done += hash_len, counter[3]++) {
        wide_sha2(hasher, mgf1_pieces, KR_COUNT(mgf1_pieces), digest + done, hash_len);
    }
}

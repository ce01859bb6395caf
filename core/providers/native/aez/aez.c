#include "providers/native/aez/kernel.h"

typedef enum { ENCIPHER, DECIPHER } direction;

/* What the kernel's whole groups leave of a text: fewer than eight pairs, a fragment, two blocks, and the zeros. */
enum { TAIL_MAX = KR_AEZ_GROUP + KR_AEZ_PAIR + KR_AEZ_MAX_TAU };

/* `n` is public. */
static kr_block times(size_t n, kr_block block)
{
    kr_block product = {0};
    for (; n > 0; n >>= 1, block = kr_aez_double(block)) {
        if (n & 1) {
            product ^= block;
        }
    }
    return product;
}

static const kr_aez_kernel *kernel_for(kr_cpu cpu)
{
#if defined(__x86_64__)
    if (kr_cpu_has(cpu, KR_CPU_AES)) {
        return kr_cpu_has(cpu, KR_CPU_VAES) ? &kr_aez_vaes : &kr_aez_ni;
    }
#endif
    (void)cpu;
    return &kr_aez_portable;
}

void kr_aez_init(kr_aez *aez, kr_cpu cpu, const uint8_t key[KR_AEZ_KEY])
{
    aez->kernel = kernel_for(cpu);
    for (size_t i = 0; i < KR_COUNT(aez->ijl); i++) {
        aez->ijl[i] = kr_block_load(key + i * KR_BLOCK);
        kr_slice_round_key(&aez->ijl_sliced[i], aez->ijl[i]);
    }
    for (size_t i = 0; i < KR_COUNT(aez->l_times); i++) {
        aez->l_times[i] = times((i + 1) % 8, aez->ijl[KR_AEZ_L]);
    }
}

/* ---- The tweakable block function ---- */

/* E(0, i, x), for i from 1 to 8. */
static kr_block e4(const kr_aez *aez, size_t i, kr_block x)
{
    return aez->kernel->aes4(aez, x ^ kr_aez_double(aez->ijl[KR_AEZ_I]) ^ aez->l_times[i - 1]);
}

/* E(0, 0, x). */
static kr_block e4_zero(const kr_aez *aez, kr_block x)
{
    return aez->kernel->aes4(aez, x ^ aez->ijl[KR_AEZ_I]);
}

/* E(-1, i, x), for i from 1 to 7. */
static kr_block e10(const kr_aez *aez, size_t i, kr_block x)
{
    return aez->kernel->aes10(aez, x ^ aez->l_times[i - 1]);
}

/* The part of E's offset that depends on i, for i = `index` + 1. Calls come in order, and keep `i_term` doubled. */
static kr_block next_offset(const kr_aez *aez, size_t index, kr_block *i_term)
{
    if (index % 8 == 0) {
        *i_term = kr_aez_double(*i_term);
    }
    return *i_term ^ aez->l_times[index % 8];
}

static kr_block number(uint64_t value)
{
    return kr_block_of(0, htobe64(value));
}

/* The block with only that bit set, counted from the top of the first byte. */
static kr_block bit_at(size_t position)
{
    uint64_t bit = htobe64(UINT64_C(1) << (63 - position % 64));
    return position < 64 ? kr_block_of(bit, 0) : kr_block_of(0, bit);
}

static kr_block padded(const uint8_t *bytes, size_t len)
{
    return kr_block_load_part(bytes, len) | bit_at(8 * len);
}

/* ---- AEZ-hash and AEZ-prf ---- */

static kr_block hash_entry(const kr_aez *aez, size_t j, kr_span entry)
{
    kr_block j_term = times(j, aez->ijl[KR_AEZ_J]), i_term = aez->ijl[KR_AEZ_I], sum = {0};
    size_t index = 0;
    for (kr_span block; kr_read_span(&entry, KR_BLOCK, &block); index++) {
        sum ^= aez->kernel->aes4(aez, kr_block_load(block.data) ^ j_term ^ next_offset(aez, index, &i_term));
    }
    if (entry.len > 0 || index == 0) {
        sum ^= e4_zero(aez, padded(entry.data, entry.len) ^ j_term);
    }
    return sum;
}

static kr_block hash_tweak(const kr_aez *aez, const kr_aez_tweak *tweak)
{
    kr_block tau_bits = number(8 * tweak->tau);
    kr_block delta = hash_entry(aez, 3, kr_span_of(&tau_bits, KR_BLOCK)) ^ hash_entry(aez, 4, tweak->nonce);
    for (size_t i = 0; i < tweak->ad_count; i++) {
        delta ^= hash_entry(aez, 5 + i, tweak->ad[i]);
    }
    return delta;
}

/* XORs the first `len` bytes of `mask`, at most 16, into `text`. */
static void apply_mask(uint8_t *text, size_t len, kr_block mask)
{
    len = len < KR_BLOCK ? len : KR_BLOCK;
    kr_block_store_part(text, len, kr_block_load_part(text, len) ^ mask);
}

static void apply_prf(const kr_aez *aez, kr_block delta, uint8_t *text, size_t len)
{
    for (size_t done = 0; done < len; done += KR_BLOCK) {
        apply_mask(text + done, len - done, e10(aez, 3, delta ^ number(done / KR_BLOCK)));
    }
}

/* ---- AEZ-tiny: 1 to 31 bytes ---- */

/* Half of a text of `len` bytes has `len` nibbles, so the halves may meet inside a byte. */
static void copy_nibbles(uint8_t *to, size_t to_start, const uint8_t *from, size_t from_start, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t source = from_start + i, target = to_start + i;
        unsigned nibble = from[source / 2] >> (source % 2 ? 0 : 4) & 0x0f;
        to[target / 2] = target % 2 ? (to[target / 2] & 0xf0) | nibble : nibble << 4;
    }
}

/* A Feistel network makes only even permutations, which shows on a small domain; this step mends that. */
static void flip(const kr_aez *aez, kr_block delta, uint8_t *text, size_t len)
{
    apply_mask(text, 1, e4(aez, 3, (kr_block_load_part(text, len) | bit_at(0)) ^ delta) & bit_at(0));
}

static void tiny(const kr_aez *aez, kr_block delta, direction d, uint8_t *text, size_t len)
{
    size_t rounds = len == 1 ? 24 : len == 2 ? 16 : len < KR_BLOCK ? 10 : 8;
    kr_block halves[2] = {0}, half_mask = {0}, ones = ~half_mask;
    if (len < KR_BLOCK && d == DECIPHER) {
        flip(aez, delta, text, len);
    }
    copy_nibbles((uint8_t *)&half_mask, 0, (const uint8_t *)&ones, 0, len);
    copy_nibbles((uint8_t *)&halves[0], 0, text, 0, len);
    copy_nibbles((uint8_t *)&halves[1], 0, text, len, len);
    for (size_t step = 0; step < rounds; step++) {
        kr_block input = (halves[1 - step % 2] | bit_at(4 * len)) ^ number(d == ENCIPHER ? step : rounds - 1 - step);
        halves[step % 2] ^= e4(aez, len < KR_BLOCK ? 7 : 6, input ^ delta) & half_mask;
    }
    copy_nibbles(text, 0, (const uint8_t *)&halves[1], 0, len);
    copy_nibbles(text, len, (const uint8_t *)&halves[0], 0, len);
    if (len < KR_BLOCK && d == ENCIPHER) {
        flip(aez, delta, text, len);
    }
    kr_wipe(halves, sizeof halves);
}

/* ---- AEZ-core: 32 bytes or more ---- */

/* A text whose whole groups go from `in` to `out`, while the rest is worked on in `tail`. That lets the zeros be
 * added and removed without room for them in the caller's buffers. */
typedef struct {
    const uint8_t *in;
    uint8_t *out;
    size_t groups, tail_len;
    uint8_t tail[TAIL_MAX];
} split_text;

static kr_block fragment_sum(const kr_aez *aez, const uint8_t *fragment, size_t len)
{
    if (len < KR_BLOCK) {
        return len == 0 ? (kr_block){0} : e4(aez, 4, padded(fragment, len));
    }
    return e4(aez, 4, kr_block_load(fragment)) ^ e4(aez, 5, padded(fragment + KR_BLOCK, len - KR_BLOCK));
}

static kr_block first_pass_pairs(const kr_aez *aez, kr_block i_term, uint8_t *pair, size_t pairs)
{
    kr_block sum = {0};
    for (size_t index = 0; index < pairs; index++, pair += KR_AEZ_PAIR) {
        kr_block b = kr_block_load(pair + KR_BLOCK), offset = next_offset(aez, index, &i_term);
        kr_block w = kr_block_load(pair) ^ aez->kernel->aes4(aez, b ^ aez->ijl[KR_AEZ_J] ^ offset);
        kr_block x = b ^ e4_zero(aez, w);
        kr_block_store(pair, w);
        kr_block_store(pair + KR_BLOCK, x);
        sum ^= x;
    }
    return sum;
}

static kr_block second_pass_pairs(const kr_aez *aez, kr_block i_term, kr_block s, uint8_t *pair, size_t pairs)
{
    kr_block sum = {0}, s_and_2j = s ^ kr_aez_double(aez->ijl[KR_AEZ_J]);
    for (size_t index = 0; index < pairs; index++, pair += KR_AEZ_PAIR) {
        kr_block offset = next_offset(aez, index, &i_term), g = aez->kernel->aes4(aez, s_and_2j ^ offset);
        kr_block y = kr_block_load(pair) ^ g, z = kr_block_load(pair + KR_BLOCK) ^ g;
        kr_block b = y ^ e4_zero(aez, z);
        kr_block_store(pair, z ^ aez->kernel->aes4(aez, b ^ aez->ijl[KR_AEZ_J] ^ offset));
        kr_block_store(pair + KR_BLOCK, b);
        sum ^= y;
    }
    return sum;
}

static void core(const kr_aez *aez, kr_block delta, direction d, split_text *text)
{
    size_t pairs = text->tail_len / KR_AEZ_PAIR - 1, fragment_len = text->tail_len % KR_AEZ_PAIR;
    uint8_t *fragment = text->tail + pairs * KR_AEZ_PAIR, *last = fragment + fragment_len;
    kr_block i_term = aez->ijl[KR_AEZ_I];
    for (size_t group = 0; group < text->groups; group++) {
        i_term = kr_aez_double(i_term);
    }

    kr_block x = aez->kernel->first_pass(aez, text->in, text->out, text->groups);
    x ^= first_pass_pairs(aez, i_term, text->tail, pairs) ^ fragment_sum(aez, fragment, fragment_len);
    kr_block q = kr_block_load(last + KR_BLOCK);
    kr_block u = kr_block_load(last) ^ delta ^ x ^ e4(aez, 1 + d, q);
    kr_block v = q ^ e10(aez, 1 + d, u), s = u ^ v;

    for (size_t done = 0; done < fragment_len; done += KR_BLOCK) {
        apply_mask(fragment + done, fragment_len - done, e10(aez, 4 + done / KR_BLOCK, s));
    }
    kr_block y = aez->kernel->second_pass(aez, s, text->out, text->groups);
    y ^= second_pass_pairs(aez, i_term, s, text->tail, pairs) ^ fragment_sum(aez, fragment, fragment_len);
    q = u ^ e10(aez, 2 - d, v);
    kr_block_store(last, v ^ delta ^ y ^ e4(aez, 2 - d, q));
    kr_block_store(last + KR_BLOCK, q);
}

/* ---- Both directions ---- */

/* Transforms `in`, filled up with zeros to `plaintext_len` + tau bytes. The result is the whole groups in `out`,
 * then the tail. Returns the length of the former. The key is spilled here, so the caller wipes the stack. */
__attribute__((noinline)) static size_t transform(const kr_aez *aez, const kr_aez_tweak *tweak, direction d, kr_span in,
                                                  size_t plaintext_len, uint8_t *out, split_text *text)
{
    size_t len = plaintext_len + tweak->tau, before_last_pair = len < KR_AEZ_PAIR ? 0 : len - KR_AEZ_PAIR;
    text->in = in.data;
    text->out = out;
    text->groups = (plaintext_len < before_last_pair ? plaintext_len : before_last_pair) / KR_AEZ_GROUP;
    size_t head_len = text->groups * KR_AEZ_GROUP;
    text->tail_len = len - head_len;
    memset(text->tail + (in.len - head_len), 0, len - in.len);
    if (in.len > head_len) {
        memcpy(text->tail, in.data + head_len, in.len - head_len);
    }

    kr_block delta = hash_tweak(aez, tweak);
    if (plaintext_len == 0) {
        apply_prf(aez, delta, text->tail, len);
    } else if (len < KR_AEZ_PAIR) {
        tiny(aez, delta, d, text->tail, len);
    } else {
        core(aez, delta, d, text);
    }
    return head_len;
}

void kr_aez_encrypt(const kr_aez *aez, const kr_aez_tweak *tweak, kr_span plaintext, uint8_t *out)
{
    split_text text;
    size_t head_len = transform(aez, tweak, ENCIPHER, plaintext, plaintext.len, out, &text);
    kr_wipe_stack();
    if (text.tail_len > 0) {
        memcpy(out + head_len, text.tail, text.tail_len);
    }
}

bool kr_aez_decrypt(const kr_aez *aez, const kr_aez_tweak *tweak, kr_span ciphertext, uint8_t *out)
{
    split_text text;
    size_t len = ciphertext.len - tweak->tau, head_len = transform(aez, tweak, DECIPHER, ciphertext, len, out, &text);
    kr_wipe_stack();
    uint8_t difference = 0;
    for (size_t i = len - head_len; i < text.tail_len; i++) {
        difference |= text.tail[i];
    }
    if (len > head_len) {
        memcpy(out + head_len, text.tail, len - head_len);
    }
    kr_wipe(text.tail, text.tail_len);
    return kr_release_if_zero(difference, out, len);
}

#include <endian.h>

#include "base/memory.h"
#include "providers/native/blake3/compress.h"

/* The most chunks that are hashed as one subtree: enough that nearly all of its parents fill the vector lanes too. */
enum { SUBTREE_CHUNKS = 64 };

static size_t at_most(size_t value, size_t limit)
{
    return value < limit ? value : limit;
}

static void load_words(uint32_t *words, const uint8_t *bytes, size_t count)
{
    memcpy(words, bytes, 4 * count);
    for (size_t i = 0; i < count; i++) {
        words[i] = le32toh(words[i]);
    }
}

/* Ends the node's use, and so wipes it. */
static kr_blake3_cv chaining_value(kr_blake3_node *node)
{
    kr_blake3_cv cv;
    uint32_t words[16];
    kr_blake3_compress(node, words);
    memcpy(&cv, words, sizeof cv);
    kr_wipe(words, sizeof words);
    kr_wipe(node, sizeof *node);
    return cv;
}

static void parent_node(const kr_blake3 *hasher, const kr_blake3_cv *left, const kr_blake3_cv *right,
                        kr_blake3_node *node)
{
    node->cv = hasher->key;
    memcpy(node->block, left, sizeof *left);
    memcpy(node->block + 8, right, sizeof *right);
    node->counter = 0;
    node->len = KR_BLAKE3_BLOCK;
    node->flags = hasher->mode | KR_BLAKE3_PARENT;
}

static kr_blake3_cv parent_of(const kr_blake3 *hasher, const kr_blake3_cv children[2])
{
    kr_blake3_node node;
    parent_node(hasher, &children[0], &children[1], &node);
    return chaining_value(&node);
}

/* ---- The chunk under way ---- */

static size_t waiting_len(const kr_blake3 *hasher)
{
    return hasher->chunk_len == 0 ? 0 : (hasher->chunk_len - 1) % KR_BLAKE3_BLOCK + 1;
}

static void waiting_node(const kr_blake3 *hasher, uint32_t flags, kr_blake3_node *node)
{
    bool first = hasher->chunk_len <= KR_BLAKE3_BLOCK;
    node->cv = first ? hasher->key : hasher->chunk_cv;
    load_words(node->block, hasher->block, KR_COUNT(node->block));
    node->counter = hasher->chunk_index;
    node->len = (uint32_t)waiting_len(hasher);
    node->flags = hasher->mode | flags | (first ? KR_BLAKE3_CHUNK_START : 0);
}

/* Takes as much of `data` as the chunk has room for. */
static void fill_chunk(kr_blake3 *hasher, kr_span *data)
{
    while (data->len > 0 && hasher->chunk_len < KR_BLAKE3_CHUNK) {
        size_t used = hasher->chunk_len % KR_BLAKE3_BLOCK, len = at_most(data->len, KR_BLAKE3_BLOCK - used);
        if (used == 0 && hasher->chunk_len > 0) {
            kr_blake3_node node;
            waiting_node(hasher, 0, &node);
            hasher->chunk_cv = chaining_value(&node);
        }
        if (len == KR_BLAKE3_BLOCK) {
            memcpy(hasher->block, data->data, KR_BLAKE3_BLOCK);
        } else {
            memset(hasher->block + used, 0, KR_BLAKE3_BLOCK - used);
            memcpy(hasher->block + used, data->data, len);
        }
        hasher->chunk_len += len;
        kr_read_skip(data, len);
    }
}

/* ---- The tree ---- */

/* Joins subtrees of equal size, which leaves one for each bit of the number of chunks. It must wait until more input
 * is certain, because the last join of all is the root. */
static void join_subtrees(kr_blake3 *hasher)
{
    for (; hasher->depth > (size_t)__builtin_popcountll(hasher->chunk_index); hasher->depth--) {
        hasher->stack[hasher->depth - 2] = parent_of(hasher, &hasher->stack[hasher->depth - 2]);
    }
}

static void push_subtree(kr_blake3 *hasher, const kr_blake3_cv *cv, size_t chunks)
{
    join_subtrees(hasher);
    hasher->stack[hasher->depth++] = *cv;
    hasher->chunk_index += chunks;
}

static void finish_chunk(kr_blake3 *hasher)
{
    kr_blake3_node node;
    waiting_node(hasher, KR_BLAKE3_CHUNK_END, &node);
    hasher->chunk_cv = chaining_value(&node);
    push_subtree(hasher, &hasher->chunk_cv, 1);
    hasher->chunk_len = 0;
}

/* NULL on the portable path. */
static const kr_blake3_kernel *kernel_for(kr_cpu cpu)
{
#if defined(__x86_64__)
    if (kr_cpu_has(cpu, KR_CPU_AVX2)) {
        return kr_cpu_has(cpu, KR_CPU_AVX512) ? &kr_blake3_avx512 : &kr_blake3_avx2;
    }
#endif
    (void)cpu;
    return NULL;
}

/* Takes the largest subtree that `data` fills and that may start here, if it has at least two chunks. Its two halves
 * stay apart, as it might be the whole tree. */
static bool take_subtree(kr_blake3 *hasher, const kr_blake3_kernel *kernel, kr_span *data)
{
    kr_blake3_cv cvs[SUBTREE_CHUNKS];
    size_t chunks = SUBTREE_CHUNKS;
    while (chunks > 1 && (chunks * KR_BLAKE3_CHUNK > data->len || (hasher->chunk_index & (chunks - 1)) != 0)) {
        chunks /= 2;
    }
    if (chunks < 2) {
        return false;
    }
    for (size_t i = 0; i < chunks; i += kernel->lanes) {
        kernel->hash(hasher, data->data + i * KR_BLAKE3_CHUNK, KR_BLAKE3_CHUNK, at_most(chunks, kernel->lanes),
                     hasher->chunk_index + i, cvs + i);
    }
    for (size_t parents = chunks / 2; parents >= 2; parents /= 2) {
        for (size_t i = 0; i < parents; i += kernel->lanes) {
            kernel->hash(hasher, (const uint8_t *)(cvs + 2 * i), KR_BLAKE3_BLOCK, at_most(parents, kernel->lanes), 0,
                         cvs + i);
        }
    }
    push_subtree(hasher, &cvs[0], chunks / 2);
    push_subtree(hasher, &cvs[1], chunks / 2);
    kr_wipe(cvs, chunks * sizeof cvs[0]);
    return kr_read_skip(data, chunks * KR_BLAKE3_CHUNK);
}

void kr_blake3_update(kr_blake3 *hasher, kr_span data)
{
    const kr_blake3_kernel *kernel = kernel_for(hasher->cpu);
    while (data.len > 0) {
        if (hasher->chunk_len == KR_BLAKE3_CHUNK) {
            finish_chunk(hasher);
        }
        if (hasher->chunk_len == 0 && kernel != NULL && take_subtree(hasher, kernel, &data)) {
            continue;
        }
        join_subtrees(hasher);
        fill_chunk(hasher, &data);
    }
}

static void root_node(const kr_blake3 *hasher, kr_blake3_node *node)
{
    size_t depth = hasher->depth;
    if (hasher->chunk_len > 0 || depth == 0) {
        waiting_node(hasher, KR_BLAKE3_CHUNK_END, node);
    } else {
        depth -= 2;
        parent_node(hasher, &hasher->stack[depth], &hasher->stack[depth + 1], node);
    }
    while (depth > 0) {
        kr_blake3_cv right = chaining_value(node);
        parent_node(hasher, &hasher->stack[--depth], &right, node);
        kr_wipe(&right, sizeof right);
    }
    node->flags |= KR_BLAKE3_ROOT;
}

void kr_blake3_final(const kr_blake3 *hasher, uint8_t *out, size_t len)
{
    kr_blake3_node root;
    uint32_t words[16];
    root_node(hasher, &root);
    for (size_t done = 0; done < len; done += sizeof words) {
        root.counter = done / sizeof words;
        kr_blake3_compress(&root, words);
        for (size_t i = 0; i < KR_COUNT(words); i++) {
            words[i] = htole32(words[i]);
        }
        memcpy(out + done, words, at_most(len - done, sizeof words));
    }
    kr_wipe(words, sizeof words);
    kr_wipe(&root, sizeof root);
}

/* ---- Modes ---- */

void kr_blake3_init(kr_blake3 *hasher, kr_cpu cpu)
{
    memset(hasher, 0, offsetof(kr_blake3, stack));
    hasher->cpu = cpu;
    hasher->key = kr_blake3_iv;
}

void kr_blake3_init_keyed(kr_blake3 *hasher, kr_cpu cpu, const uint8_t key[KR_BLAKE3_KEY])
{
    kr_blake3_init(hasher, cpu);
    hasher->mode = KR_BLAKE3_KEYED;
    load_words(hasher->key.words, key, KR_COUNT(hasher->key.words));
}

void kr_blake3_init_derive_key(kr_blake3 *hasher, kr_cpu cpu, kr_span context)
{
    uint8_t context_key[KR_BLAKE3_KEY];
    kr_blake3_init(hasher, cpu);
    hasher->mode = KR_BLAKE3_DERIVE_CONTEXT;
    kr_blake3_update(hasher, context);
    kr_blake3_final(hasher, context_key, sizeof context_key);
    kr_blake3_init_keyed(hasher, cpu, context_key);
    hasher->mode = KR_BLAKE3_DERIVE_MATERIAL;
}

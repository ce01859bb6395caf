#include "providers/native/pq_key.h"

#include "base/memory.h"
#include "base/secret.h"

enum { ALIGNMENT = 32 };

static size_t aligned(size_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static void *take(uint8_t **next, size_t size)
{
    void *part = *next;
    *next += aligned(size);
    return part;
}

/* `shape` gives the type and the sizes of the tables. */
static kr_status allocate(kr_key *owner, const kr_pq_key *shape, bool is_private, bool has_seed)
{
    const kr_key_type_info *info = kr_key_type_get(shape->type);
    size_t size = aligned(info->public_len) + aligned(shape->public_tables_size);
    if (is_private) {
        size += aligned(info->secret_len) + aligned(shape->private_tables_size) + aligned(info->seed_len);
    }
    /* Aligned here, because an aligned and zeroed allocation is a measurable part of making an ML-KEM key. */
    kr_pq_key *key = kr_alloc_uninitialized(sizeof *key + ALIGNMENT + size);
    if (key == NULL) {
        return kr_fail_memory();
    }
    uint8_t *next = (uint8_t *)(key + 1);
    next += -(uintptr_t)next % ALIGNMENT;
    *key = *shape;
    key->size = size;
    key->cpu = owner->provider->cpu;
    key->public_bytes = take(&next, info->public_len);
    key->public_tables = take(&next, shape->public_tables_size);
    key->private_bytes = is_private ? take(&next, info->secret_len) : NULL;
    key->private_tables = is_private ? take(&next, shape->private_tables_size) : NULL;
    key->seed = is_private && has_seed ? take(&next, info->seed_len) : NULL;
    owner->state = key;
    return KR_OK;
}

static kr_status prepare(const kr_pq_scheme *scheme, kr_pq_key *key, const kr_material *material)
{
    if (kr_material_has(material, KR_PART_SEED)) {
        kr_span_copy(key->seed, kr_material_get(material, KR_PART_SEED));
        scheme->from_seed(key);
        return KR_OK;
    }
    if (kr_material_has(material, KR_PART_SECRET)) {
        kr_span_copy(key->private_bytes, kr_material_get(material, KR_PART_SECRET));
        return scheme->from_private(key);
    }
    kr_span_copy(key->public_bytes, kr_material_get(material, KR_PART_PUBLIC));
    return scheme->from_public != NULL ? scheme->from_public(key) : KR_OK;
}

/* True also if the part is absent. */
static bool agrees(const kr_material *material, kr_part part, const uint8_t *computed)
{
    kr_span given = kr_material_get(material, part);
    return kr_declassified(kr_secrets_equal(given.data, computed, given.len));
}

kr_status kr_pq_key_load(const kr_pq_scheme *scheme, kr_key *key, const kr_material *material)
{
    kr_pq_key shape = {.type = material->type};
    if (scheme->measure_tables != NULL) {
        scheme->measure_tables(&shape);
    }
    bool has_seed = kr_material_has(material, KR_PART_SEED);
    KR_TRY(allocate(key, &shape, has_seed || kr_material_has(material, KR_PART_SECRET), has_seed));
    kr_pq_key *prepared = key->state;
    KR_TRY(prepare(scheme, prepared, material));
    if (prepared->seed != NULL && !agrees(material, KR_PART_SECRET, prepared->private_bytes)) {
        return kr_fail_damaged(prepared, "its seed and its expanded form do not match");
    }
    if (prepared->private_bytes != NULL && !agrees(material, KR_PART_PUBLIC, prepared->public_bytes)) {
        return kr_fail_damaged(prepared, "its public and private halves do not match");
    }
    return KR_OK;
}

/* A copy, so that a public handle does not keep the private half in memory. */
kr_status kr_pq_key_share(kr_key *key, const kr_key *source)
{
    const kr_pq_key *from = source->state;
    KR_TRY(allocate(key, from, key->is_private, from->seed != NULL));
    kr_pq_key *to = key->state;
    memcpy(to->public_bytes, from->public_bytes, to->size);
    return KR_OK;
}

kr_status kr_pq_key_export(const kr_key *key, bool with_private, kr_material *out)
{
    const kr_pq_key *prepared = key->state;
    const kr_key_type_info *info = kr_key_type_get(prepared->type);
    out->type = prepared->type;
    KR_TRY(kr_material_set(out, KR_PART_PUBLIC, kr_span_of(prepared->public_bytes, info->public_len)));
    if (with_private && prepared->private_bytes != NULL) {
        KR_TRY(kr_material_set(out, KR_PART_SECRET, kr_span_of(prepared->private_bytes, info->secret_len)));
    }
    if (with_private && prepared->seed != NULL) {
        KR_TRY(kr_material_set(out, KR_PART_SEED, kr_span_of(prepared->seed, info->seed_len)));
    }
    return KR_OK;
}

void kr_pq_key_release(kr_key *key)
{
    kr_pq_key *prepared = key->state;
    if (prepared->private_bytes != NULL) {
        kr_wipe(prepared->private_bytes, prepared->size - (size_t)(prepared->private_bytes - prepared->public_bytes));
    }
    kr_free(prepared);
}

kr_status kr_pq_message_frame(const kr_message *message, uint8_t header[2], kr_pq_message *out)
{
    if (message->context.len > UINT8_MAX) {
        return kr_fail(KR_ERR_ARGUMENT, "the context must be at most 255 bytes, not %zu", message->context.len);
    }
    header[0] = 0;
    header[1] = (uint8_t)message->context.len;
    *out = (kr_pq_message){{header, 2}, message->context, message->data};
    return KR_OK;
}

#include "base/arena.h"

#include "base/memory.h"

enum { ALIGNMENT = 8, DEFAULT_BLOCK = 16 * 1024, LARGEST_GROWTH = 1024 * 1024 };

/* Bytes from `used` on are always zero: a block starts so, and is wiped before it is reused. */
typedef struct kr_arena_block {
    struct kr_arena_block *older;
    size_t size, used;
    _Alignas(ALIGNMENT) uint8_t data[];
} block;

static size_t first_block_size(const kr_arena *arena)
{
    return arena->first_block > 0 ? arena->first_block : DEFAULT_BLOCK;
}

static bool add_block(kr_arena *arena, size_t needed)
{
    size_t size = arena->total > 0 ? arena->total : first_block_size(arena);
    size = size < LARGEST_GROWTH ? size : LARGEST_GROWTH;
    size = size > needed ? size : needed;
    if (arena->limit > 0 && arena->total + size > arena->limit) {
        return false;
    }
    block *added = kr_alloc(sizeof(block) + size);
    if (added == NULL) {
        return false;
    }
    added->older = arena->block;
    added->size = size;
    arena->block = added;
    arena->total += size;
    return true;
}

void *kr_arena_alloc(kr_arena *arena, size_t size)
{
    size_t rounded = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    bool fits = arena->block != NULL && rounded <= arena->block->size - arena->block->used;
    if (size > SIZE_MAX / 4 || (!fits && !add_block(arena, rounded))) {
        arena->failed = true;
        return NULL;
    }
    void *memory = arena->block->data + arena->block->used;
    arena->block->used += rounded;
    return memory;
}

kr_span kr_arena_copy(kr_arena *arena, kr_span bytes)
{
    uint8_t *copy = kr_arena_alloc(arena, bytes.len + 1);
    if (copy == NULL) {
        return (kr_span){0};
    }
    kr_span_copy(copy, bytes);
    return (kr_span){copy, bytes.len};
}

kr_status kr_arena_status(const kr_arena *arena)
{
    return arena->failed ? kr_fail_memory() : KR_OK;
}

static void drop_block(kr_arena *arena)
{
    block *dropped = arena->block;
    arena->block = dropped->older;
    arena->total -= dropped->size;
    kr_free_wiped(dropped, sizeof(block) + dropped->used);
}

void kr_arena_reset(kr_arena *arena)
{
    while (arena->block != NULL && (arena->block->older != NULL || arena->block->size > first_block_size(arena))) {
        drop_block(arena);
    }
    if (arena->block != NULL) {
        kr_wipe(arena->block->data, arena->block->used);
        arena->block->used = 0;
    }
    arena->failed = false;
}

void kr_arena_release(kr_arena *arena)
{
    while (arena->block != NULL) {
        drop_block(arena);
    }
    arena->failed = false;
}

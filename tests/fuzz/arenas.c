/* Here each allocation from an arena gets a block of its own. ASan then sees one overrun into the next, and any of them
 * can be made to fail. */
#include "base/arena.h"
#include "fuzz.h"

WRAP(bool, kr_arena_grow, (kr_arena * arena, size_t size))
{
    kr_arena before = *arena;
    arena->total = 0;
    arena->first_block = 1;
    bool grown = real_kr_arena_grow(arena, size);
    arena->total += before.total;
    arena->first_block = before.first_block;
    return grown;
}

/* The linker cannot redirect the original's call, which stays inside one file. */
WRAP(kr_span, kr_arena_copy, (kr_arena * arena, kr_span bytes))
{
    return kr_arena_grow(arena, bytes.len + 1) ? real_kr_arena_copy(arena, bytes) : (kr_span){0};
}

/* Memory that is released, and wiped, all at once: a request's, or a parsed tree's. */
#ifndef KR_BASE_ARENA_H
#define KR_BASE_ARENA_H

#include "base/span.h"
#include "base/status.h"

/* Starts as {0}. Like a builder it remembers a failure, so that code that builds a tree checks once. */
typedef struct {
    struct kr_arena_block *block; /* The newest; it links to the older ones. */
    size_t total;                 /* Bytes in all blocks. */
    size_t limit;                 /* A bound on `total`, or 0 for none. */
    size_t first_block;           /* The size of the first block, or 0 for the default of 16 KiB. */
    bool failed;
} kr_arena;

/* Zeroed memory, aligned for any pointer or integer, or NULL. */
void *kr_arena_alloc(kr_arena *arena, size_t size);

/* A copy, followed by a NUL that the span does not count. It is empty on failure. */
kr_span kr_arena_copy(kr_arena *arena, kr_span bytes);

/* KR_ERR_MEMORY if an allocation has failed since the last reset. */
KR_MUST_USE kr_status kr_arena_status(const kr_arena *arena);

/* Wipes everything. The first block is kept, so that an arena in steady use allocates nothing. */
void kr_arena_reset(kr_arena *arena);

void kr_arena_release(kr_arena *arena);

#endif

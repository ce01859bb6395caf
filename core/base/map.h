/* A map from bytes to pointers, in an arena. It only grows, borrows its keys, and is empty as NULL. */
#ifndef KR_BASE_MAP_H
#define KR_BASE_MAP_H

#include "base/arena.h"

typedef struct kr_map kr_map;

/* NULL if the key has no value. */
void *kr_map_get(const kr_map *map, kr_span key);

/* The place of the key's value, which starts as NULL. NULL if memory has run out, which it cannot for a known key. */
void **kr_map_slot(kr_arena *arena, kr_map **map, kr_span key);

#endif

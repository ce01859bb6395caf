#include "base/map.h"

/* A trie on the key's hash, two bits a level. Keys that were chosen to collide make it a list, and no worse. */
struct kr_map {
    kr_map *children[4];
    kr_span key;
    void *value;
};

/* FNV-1a, whose high bits are the well-mixed ones once a last product has carried the final byte up to them. */
static uint64_t hash_of(kr_span key)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < key.len; i++) {
        hash = (hash ^ key.data[i]) * 0x100000001b3;
    }
    return hash * 0x9e3779b97f4a7c15;
}

static kr_map **descend(kr_map **node, kr_span key)
{
    for (uint64_t hash = hash_of(key); *node != NULL && !kr_span_equal((*node)->key, key); hash <<= 2) {
        node = &(*node)->children[hash >> 62];
    }
    return node;
}

void *kr_map_get(const kr_map *map, kr_span key)
{
    kr_map *root = (kr_map *)map;
    const kr_map *node = root != NULL ? *descend(&root, key) : NULL;
    return node != NULL ? node->value : NULL;
}

void **kr_map_slot(kr_arena *arena, kr_map **map, kr_span key)
{
    kr_map **node = descend(map, key);
    if (*node == NULL && (*node = kr_arena_alloc(arena, sizeof **node)) != NULL) {
        (*node)->key = key;
    }
    return *node != NULL ? &(*node)->value : NULL;
}

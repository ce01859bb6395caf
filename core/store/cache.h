/* Records in memory, and the bounded cache of them. */
#ifndef KR_STORE_CACHE_H
#define KR_STORE_CACHE_H

#include <pthread.h>
#include <stdatomic.h>

#include "store/store.h"

typedef struct kr_entry {
    kr_record record; /* First, so that a record leads back to its entry. */
    kr_span key;      /* The kind's byte, then the identifier. */
    kr_span terms;
    void (*free_value)(void *value);
    bool prepared;
    atomic_size_t references;
    atomic_bool cached;

    /* Under the lock of its shard. */
    bool used;
    uint64_t hash;
    struct kr_entry *chain, *older, *newer;

    size_t size;
    uint8_t data[];
} kr_entry;

enum { KR_CACHE_SHARDS = 16 };

typedef struct kr_cache kr_cache;

/* Taken before a read of the database. A record that was forgotten meanwhile may be older than what it read. */
typedef struct {
    uint64_t forgettings[KR_CACHE_SHARDS];
} kr_cache_mark;

KR_MUST_USE kr_status kr_cache_new(size_t capacity, kr_cache **out);
void kr_cache_free(kr_cache *cache);
size_t kr_cache_count(const kr_cache *cache);

/* Both return a reference, or NULL. */
kr_entry *kr_cache_find(kr_cache *cache, kr_span key);
kr_entry *kr_cache_find_term(kr_cache *cache, kr_term term);

kr_cache_mark kr_cache_mark_now(const kr_cache *cache);

/* Keeps the entry, unless something near it was forgotten since `mark`. */
void kr_cache_keep(kr_cache *cache, kr_entry *entry, const kr_cache_mark *mark);

/* Lets kr_cache_find_term find a record by a unique term that it holds. */
void kr_cache_alias(kr_cache *cache, kr_term term, const kr_entry *entry);

void kr_cache_forget(kr_cache *cache, kr_span key);
void kr_cache_forget_all(kr_cache *cache);

/* A record's terms are kept sorted and without repeats. */
int kr_terms_compare(const void *a, const void *b);
bool kr_terms_contain(kr_span terms, const uint8_t hash[KR_TERM_SIZE]);

#endif

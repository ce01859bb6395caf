/* The item tree: a KMIP message, or any part of one, whatever its encoding. Items live in an arena. */
#ifndef KR_KMIP_ITEM_H
#define KR_KMIP_ITEM_H

#include "base/arena.h"
#include "kmip/registry.h"

/* The numbers are those of binary TTLV. */
typedef enum {
    KR_STRUCTURE = 1,
    KR_INTEGER,
    KR_LONG_INTEGER,
    KR_BIG_INTEGER,
    KR_ENUMERATION,
    KR_BOOLEAN,
    KR_TEXT_STRING,
    KR_BYTE_STRING,
    KR_DATE_TIME,
    KR_INTERVAL,
    KR_DATE_TIME_EXTENDED,
} kr_item_type;

typedef struct kr_item {
    kr_tag tag;
    kr_item_type type;
    struct kr_item *next;
    union {
        struct {
            struct kr_item *first, *last; /* Of a Structure. */
        };
        /* Of a TextString (UTF-8, with no NUL after it), ByteString or BigInteger (two's complement). */
        kr_span bytes;
        /* Of any other type. Enumerations and Intervals are never negative, and a Boolean is 0 or 1. */
        int64_t number;
    };
} kr_item;

static inline bool kr_type_has_bytes(kr_item_type type)
{
    return type == KR_TEXT_STRING || type == KR_BYTE_STRING || type == KR_BIG_INTEGER;
}

const char *kr_type_name(kr_item_type type);

/* ---- Reading. A parent that is NULL, or is no Structure, has no children. ---- */

static inline const kr_item *kr_item_first(const kr_item *parent)
{
    return parent != NULL && parent->type == KR_STRUCTURE ? parent->first : NULL;
}

/* `item` or the first of its later siblings that has the tag. */
static inline const kr_item *kr_item_seek(const kr_item *item, kr_tag tag)
{
    while (item != NULL && item->tag != tag) {
        item = item->next;
    }
    return item;
}

/* The first child with the tag, or NULL. */
static inline const kr_item *kr_item_find(const kr_item *parent, kr_tag tag)
{
    return kr_item_seek(kr_item_first(parent), tag);
}

#define KR_FOR_EACH_ITEM(child, parent) \
    for (const kr_item *(child) = kr_item_first(parent); (child) != NULL; (child) = (child)->next)
#define KR_FOR_EACH_TAG(child, parent, tag)                                   \
    for (const kr_item *(child) = kr_item_find(parent, tag); (child) != NULL; \
         (child) = kr_item_seek((child)->next, tag))

size_t kr_item_count(const kr_item *parent, kr_tag tag);

/* The lenient way, for trees already checked: an item that is NULL or of another kind gives the empty span or
 * `fallback`. */
static inline kr_span kr_item_bytes(const kr_item *item)
{
    return item != NULL && kr_type_has_bytes(item->type) ? item->bytes : (kr_span){0};
}

static inline int64_t kr_item_number(const kr_item *item, int64_t fallback)
{
    return item != NULL && item->type != KR_STRUCTURE && !kr_type_has_bytes(item->type) ? item->number : fallback;
}

static inline kr_span kr_find_bytes(const kr_item *parent, kr_tag tag)
{
    return kr_item_bytes(kr_item_find(parent, tag));
}

static inline int64_t kr_find_number(const kr_item *parent, kr_tag tag, int64_t fallback)
{
    return kr_item_number(kr_item_find(parent, tag), fallback);
}

/* The strict way, for a peer's input. A field that is repeated or has another type is KR_ERR_FORMAT, with a message
 * that names it. An absent one gives NULL from kr_item_get, and is an error to kr_item_require. */
KR_MUST_USE kr_status kr_item_get(const kr_item *parent, kr_tag tag, kr_item_type type, const kr_item **out);
KR_MUST_USE kr_status kr_item_require(const kr_item *parent, kr_tag tag, kr_item_type type, const kr_item **out);

/* As kr_item_get. They leave `*value` alone if the field is absent; a span that is present never holds NULL. */
KR_MUST_USE kr_status kr_get_text(const kr_item *parent, kr_tag tag, kr_span *value);
KR_MUST_USE kr_status kr_get_bytes(const kr_item *parent, kr_tag tag, kr_span *value);
KR_MUST_USE kr_status kr_get_enum(const kr_item *parent, kr_tag tag, uint32_t *value);
KR_MUST_USE kr_status kr_get_int(const kr_item *parent, kr_tag tag, int32_t *value);
KR_MUST_USE kr_status kr_get_bool(const kr_item *parent, kr_tag tag, bool *value);

/* Whether two items have the same type and value. Their own tags do not count; those of their children do. */
bool kr_item_same_value(const kr_item *a, const kr_item *b);
bool kr_item_equal(const kr_item *a, const kr_item *b);

/* ---- Building ----
 *
 * An adder appends to `parent` and returns the new item; with a NULL `parent` it makes a root. Out of memory, it
 * returns NULL and marks the arena, so a builder carries on and checks kr_arena_status once, at the end. */

kr_item *kr_put_structure(kr_arena *arena, kr_item *parent, kr_tag tag);
kr_item *kr_put_number(kr_arena *arena, kr_item *parent, kr_tag tag, kr_item_type type, int64_t value);

/* Borrows `value`, which must outlive the tree: see kr_arena_copy. */
kr_item *kr_put_span(kr_arena *arena, kr_item *parent, kr_tag tag, kr_item_type type, kr_span value);

#define kr_put_int(arena, parent, tag, value) kr_put_number(arena, parent, tag, KR_INTEGER, (int32_t)(value))
#define kr_put_long(arena, parent, tag, value) kr_put_number(arena, parent, tag, KR_LONG_INTEGER, value)
#define kr_put_enum(arena, parent, tag, value) kr_put_number(arena, parent, tag, KR_ENUMERATION, (uint32_t)(value))
#define kr_put_bool(arena, parent, tag, value) kr_put_number(arena, parent, tag, KR_BOOLEAN, (bool)(value))
#define kr_put_date(arena, parent, tag, value) kr_put_number(arena, parent, tag, KR_DATE_TIME, value)
#define kr_put_interval(arena, parent, tag, value) kr_put_number(arena, parent, tag, KR_INTERVAL, (uint32_t)(value))
#define kr_put_text(arena, parent, tag, span) kr_put_span(arena, parent, tag, KR_TEXT_STRING, span)
#define kr_put_bytes(arena, parent, tag, span) kr_put_span(arena, parent, tag, KR_BYTE_STRING, span)

/* A BigInteger, from a copy of an unsigned big-endian number. */
kr_item *kr_put_unsigned(kr_arena *arena, kr_item *parent, kr_tag tag, kr_span magnitude);

/* A deep copy, bytes and all. A NULL `item` adds nothing. */
kr_item *kr_put_copy(kr_arena *arena, kr_item *parent, const kr_item *item);

/* One new item, under `tag`, that shares the value or children of `item`: neither may then gain or lose a child. A
 * NULL `item` adds nothing. */
kr_item *kr_put_shared(kr_arena *arena, kr_item *parent, kr_tag tag, const kr_item *item);

/* Appends an item that has no parent yet. Either may be NULL. */
void kr_item_append(kr_item *parent, kr_item *child);

/* Unlinks `child`, if it is one. Its `next` stays valid, so a loop may remove the item that it is at. */
void kr_item_remove(kr_item *parent, const kr_item *child);

#endif

/* KMIP's numbers and names. The constants are listed in tags.inc (KR_TAG_UNIQUE_IDENTIFIER) and values.inc
 * (KR_OP_ENCRYPT, KR_REASON_INVALID_FIELD, KR_USAGE_SIGN). */
#ifndef KR_KMIP_REGISTRY_H
#define KR_KMIP_REGISTRY_H

#include "base/span.h"

/* A protocol version, as ten times the major number plus the minor. */
typedef enum {
    KR_KMIP_1_0 = 10,
    KR_KMIP_1_1 = 11,
    KR_KMIP_1_2 = 12,
    KR_KMIP_1_3 = 13,
    KR_KMIP_1_4 = 14,
    KR_KMIP_2_0 = 20,
    KR_KMIP_2_1 = 21,
} kr_kmip_version;

typedef uint32_t kr_tag;

enum {
#define TAG(constant, number, ...) KR_TAG_##constant = (number),
#include "kmip/tags.inc"
#undef TAG
    /* Stands in for a JSON or XML field whose name is not known. It is a TextString that holds the name. */
    KR_TAG_UNKNOWN = 0x54BFFF,
};

/* Extension values do not fit an int, which GCC and Clang allow and C23 makes standard. */
__extension__ enum {
#define TABLE(...)
#define VALUE(table, constant, number, ...) KR_##table##_##constant = (number),
#include "kmip/values.inc"
#undef TABLE
#undef VALUE
};

/* Which enumeration or mask a field's values come from. */
typedef enum {
    KR_TABLE_NONE,
    KR_TABLE_TAG, /* The values are tags. */
#define TABLE(table, name) KR_TABLE_##table,
#define VALUE(...)
#include "kmip/values.inc"
#undef TABLE
#undef VALUE
    KR_TABLE_COUNT
} kr_table;

typedef struct {
    uint32_t number;
    uint8_t first_version, last_version; /* The last is 99 while the entry is current. */
    uint8_t table;                       /* A kr_table: the one that a value is in, or that a tag's values come from. */
    const char *name;                    /* In XML and JSON. */
    /* For a tag, the standard's wording, which is its AttributeName in 1.x. For a value, Cosmian's name or NULL. */
    const char *other_name;
} kr_registry_entry;

/* These give NULL for what is not registered. Names match without regard to case or punctuation. */
const kr_registry_entry *kr_tag_find(kr_tag tag);
const kr_registry_entry *kr_tag_by_name(kr_span name);
const kr_registry_entry *kr_value_find(kr_table table, uint32_t value);
const kr_registry_entry *kr_value_by_name(kr_table table, kr_span name);

/* The tag that a 1.x AttributeName stands for, or 0 for a custom or unknown name. */
kr_tag kr_tag_of_attribute(kr_span name);

/* The table of a tag's values, or KR_TABLE_NONE. */
kr_table kr_tag_table(kr_tag tag);

/* For messages: never NULL, and "unknown" for what is not registered. */
const char *kr_tag_name(kr_tag tag);
const char *kr_value_name(kr_table table, uint32_t value);

/* False for NULL. */
static inline bool kr_registry_in_version(const kr_registry_entry *entry, kr_kmip_version version)
{
    return entry != NULL && entry->first_version <= version && version <= entry->last_version;
}

static inline bool kr_table_is_mask(kr_table table)
{
    return table == KR_TABLE_USAGE || table == KR_TABLE_STORAGE || table == KR_TABLE_PROTECTION;
}

#endif

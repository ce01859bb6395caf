#include "kmip/item.h"

const char *kr_type_name(kr_item_type type)
{
    return kr_value_name(KR_TABLE_ITEM_TYPE, type);
}

size_t kr_item_count(const kr_item *parent, kr_tag tag)
{
    size_t count = 0;
    KR_FOR_EACH_TAG(child, parent, tag) {
        count++;
    }
    return count;
}

kr_status kr_item_get(const kr_item *parent, kr_tag tag, kr_item_type type, const kr_item **out)
{
    const kr_item *item = kr_item_find(parent, tag);
    *out = NULL;
    if (item != NULL && item->type != type) {
        return kr_fail(KR_ERR_FORMAT, "%s has the type %s, and must have %s", kr_tag_name(tag),
                       kr_type_name(item->type), kr_type_name(type));
    }
    if (item != NULL && kr_item_seek(item->next, tag) != NULL) {
        return kr_fail(KR_ERR_FORMAT, "%s is repeated in %s", kr_tag_name(tag), kr_tag_name(parent->tag));
    }
    *out = item;
    return KR_OK;
}

kr_status kr_item_require(const kr_item *parent, kr_tag tag, kr_item_type type, const kr_item **out)
{
    KR_TRY(kr_item_get(parent, tag, type, out));
    return *out != NULL ? KR_OK : kr_fail(KR_ERR_FORMAT, "%s is missing", kr_tag_name(tag));
}

static kr_status get_span(const kr_item *parent, kr_tag tag, kr_item_type type, kr_span *value)
{
    const kr_item *item;
    KR_TRY(kr_item_get(parent, tag, type, &item));
    if (item != NULL) {
        *value = item->bytes.len > 0 ? item->bytes : KR_LITERAL("");
    }
    return KR_OK;
}

kr_status kr_get_text(const kr_item *parent, kr_tag tag, kr_span *value)
{
    return get_span(parent, tag, KR_TEXT_STRING, value);
}

kr_status kr_get_bytes(const kr_item *parent, kr_tag tag, kr_span *value)
{
    return get_span(parent, tag, KR_BYTE_STRING, value);
}

kr_status kr_get_enum(const kr_item *parent, kr_tag tag, uint32_t *value)
{
    const kr_item *item;
    KR_TRY(kr_item_get(parent, tag, KR_ENUMERATION, &item));
    *value = item != NULL ? (uint32_t)item->number : *value;
    return KR_OK;
}

kr_status kr_get_int(const kr_item *parent, kr_tag tag, int32_t *value)
{
    const kr_item *item;
    KR_TRY(kr_item_get(parent, tag, KR_INTEGER, &item));
    *value = item != NULL ? (int32_t)item->number : *value;
    return KR_OK;
}

kr_status kr_get_bool(const kr_item *parent, kr_tag tag, bool *value)
{
    const kr_item *item;
    KR_TRY(kr_item_get(parent, tag, KR_BOOLEAN, &item));
    *value = item != NULL ? item->number != 0 : *value;
    return KR_OK;
}

bool kr_item_same_value(const kr_item *a, const kr_item *b)
{
    if (a == NULL || b == NULL || a->type != b->type) {
        return a == b;
    }
    if (a->type != KR_STRUCTURE) {
        return kr_type_has_bytes(a->type) ? kr_span_equal(a->bytes, b->bytes) : a->number == b->number;
    }
    for (a = a->first, b = b->first; a != NULL && b != NULL; a = a->next, b = b->next) {
        if (!kr_item_equal(a, b)) {
            return false;
        }
    }
    return a == NULL && b == NULL;
}

bool kr_item_equal(const kr_item *a, const kr_item *b)
{
    return (a == NULL || b == NULL || a->tag == b->tag) && kr_item_same_value(a, b);
}

void kr_item_append(kr_item *parent, kr_item *child)
{
    if (parent != NULL && child != NULL) {
        child->next = NULL;
        *(parent->last != NULL ? &parent->last->next : &parent->first) = child;
        parent->last = child;
    }
}

void kr_item_remove(kr_item *parent, const kr_item *child)
{
    kr_item *before = NULL;
    for (kr_item *item = parent != NULL ? parent->first : NULL; item != NULL; before = item, item = item->next) {
        if (item == child) {
            *(before != NULL ? &before->next : &parent->first) = item->next;
            parent->last = parent->last == item ? before : parent->last;
            return;
        }
    }
}

static kr_item *put(kr_arena *arena, kr_item *parent, kr_tag tag, kr_item_type type)
{
    kr_item *item = kr_arena_alloc(arena, sizeof *item);
    if (item != NULL) {
        item->tag = tag;
        item->type = type;
        kr_item_append(parent, item);
    }
    return item;
}

kr_item *kr_put_structure(kr_arena *arena, kr_item *parent, kr_tag tag)
{
    return put(arena, parent, tag, KR_STRUCTURE);
}

kr_item *kr_put_number(kr_arena *arena, kr_item *parent, kr_tag tag, kr_item_type type, int64_t value)
{
    kr_item *item = put(arena, parent, tag, type);
    if (item != NULL) {
        item->number = value;
    }
    return item;
}

kr_item *kr_put_span(kr_arena *arena, kr_item *parent, kr_tag tag, kr_item_type type, kr_span value)
{
    kr_item *item = put(arena, parent, tag, type);
    if (item != NULL) {
        item->bytes.data = value.data;
        item->bytes.len = value.len;
    }
    return item;
}

kr_item *kr_put_unsigned(kr_arena *arena, kr_item *parent, kr_tag tag, kr_span magnitude)
{
    size_t sign_len = magnitude.len == 0 || magnitude.data[0] >= 0x80;
    size_t len = (magnitude.len + sign_len + 7) / 8 * 8;
    uint8_t *bytes = kr_arena_alloc(arena, len);
    if (bytes == NULL) {
        return NULL;
    }
    kr_span_copy(bytes + len - magnitude.len, magnitude);
    return kr_put_span(arena, parent, tag, KR_BIG_INTEGER, kr_span_of(bytes, len));
}

kr_item *kr_put_copy(kr_arena *arena, kr_item *parent, const kr_item *item)
{
    if (item == NULL) {
        return NULL;
    }
    if (kr_type_has_bytes(item->type)) {
        return kr_put_span(arena, parent, item->tag, item->type, kr_arena_copy(arena, item->bytes));
    }
    if (item->type != KR_STRUCTURE) {
        return kr_put_number(arena, parent, item->tag, item->type, item->number);
    }
    kr_item *copy = kr_put_structure(arena, parent, item->tag);
    KR_FOR_EACH_ITEM(child, item) {
        kr_put_copy(arena, copy, child);
    }
    return copy;
}

kr_item *kr_put_shared(kr_arena *arena, kr_item *parent, kr_tag tag, const kr_item *item)
{
    if (item == NULL) {
        return NULL;
    }
    kr_item *shared = kr_arena_alloc(arena, sizeof *shared);
    if (shared != NULL) {
        *shared = *item;
        shared->tag = tag;
        shared->next = NULL;
        kr_item_append(parent, shared);
    }
    return shared;
}

#include "kmip/attribute.h"

kr_item *kr_put_vendor_attribute(kr_arena *arena, kr_item *parent, kr_span vendor, kr_span name)
{
    kr_item *attribute = kr_put_structure(arena, parent, KR_TAG_ATTRIBUTE);
    kr_put_text(arena, attribute, KR_TAG_VENDOR_IDENTIFICATION, vendor);
    kr_put_text(arena, attribute, KR_TAG_ATTRIBUTE_NAME, name);
    return attribute;
}

const kr_item *kr_find_vendor_value(const kr_item *attributes, const char *vendor, const char *name)
{
    KR_FOR_EACH_TAG(attribute, attributes, KR_TAG_ATTRIBUTE) {
        if (kr_span_is(kr_find_bytes(attribute, KR_TAG_VENDOR_IDENTIFICATION), vendor) &&
            kr_span_is(kr_find_bytes(attribute, KR_TAG_ATTRIBUTE_NAME), name)) {
            return kr_item_find(attribute, KR_TAG_ATTRIBUTE_VALUE);
        }
    }
    return NULL;
}

static bool is_own_vendor(kr_span vendor)
{
    return kr_span_is(vendor, "x") || kr_span_is(vendor, "y");
}

/* Leaves the name proper in `*name`. */
static bool split_custom_name(kr_span *name, kr_span *vendor)
{
    kr_span rest = *name, inner;
    if (!kr_read_span(&rest, 1, vendor) || !is_own_vendor(*vendor) || !kr_read_prefix(&rest, KR_LITERAL("-"))) {
        return false;
    }
    *name = rest;
    if (kr_span_is(*vendor, "x") && kr_read_until(&rest, ':', &inner) && kr_read_prefix(&rest, KR_LITERAL(":")) &&
        inner.len > 0 && !is_own_vendor(inner)) {
        *vendor = inner;
        *name = rest;
    }
    return true;
}

kr_status kr_attribute_read(kr_arena *arena, kr_item *parent, const kr_item *attribute, kr_item **out)
{
    *out = NULL;
    if (attribute->tag != KR_TAG_ATTRIBUTE) {
        *out = kr_put_shared(arena, parent, attribute->tag, attribute);
        return kr_arena_status(arena);
    }
    const kr_item *named, *value = kr_item_find(attribute, KR_TAG_ATTRIBUTE_VALUE);
    kr_span vendor = {0};
    KR_TRY(kr_item_require(attribute, KR_TAG_ATTRIBUTE_NAME, KR_TEXT_STRING, &named));
    KR_TRY(kr_get_text(attribute, KR_TAG_VENDOR_IDENTIFICATION, &vendor));
    kr_span name = named->bytes;
    if (value == NULL) {
        return kr_fail(KR_ERR_FORMAT, "the attribute \"%.*s\" has no AttributeValue", KR_SPAN_ARGS(name));
    }
    if (vendor.data != NULL || split_custom_name(&name, &vendor)) {
        *out = kr_put_vendor_attribute(arena, parent, vendor, name);
        kr_put_shared(arena, *out, KR_TAG_ATTRIBUTE_VALUE, value);
        return kr_arena_status(arena);
    }
    kr_tag tag = kr_tag_of_attribute(name);
    if (tag == 0 || tag == KR_TAG_ATTRIBUTE) {
        return kr_fail(KR_ERR_UNSUPPORTED, "the attribute \"%.*s\" is not known; a custom one starts with \"x-\"",
                       KR_SPAN_ARGS(name));
    }
    *out = kr_put_shared(arena, parent, tag, value);
    return kr_arena_status(arena);
}

static kr_span join(kr_arena *arena, const kr_span *pieces, size_t count)
{
    size_t len = 0;
    for (size_t i = 0; i < count; i++) {
        len += pieces[i].len;
    }
    uint8_t *joined = kr_arena_alloc(arena, len), *end = joined;
    for (size_t i = 0; i < count && joined != NULL; i++) {
        kr_span_copy(end, pieces[i]);
        end += pieces[i].len;
    }
    return kr_span_of(joined, joined != NULL ? len : 0);
}

kr_span kr_attribute_name(kr_arena *arena, const kr_item *attribute)
{
    if (attribute->tag != KR_TAG_ATTRIBUTE) {
        const kr_registry_entry *entry = kr_tag_find(attribute->tag);
        return kr_span_text(entry != NULL ? entry->other_name : "unknown");
    }
    kr_span vendor = kr_find_bytes(attribute, KR_TAG_VENDOR_IDENTIFICATION);
    kr_span name = kr_find_bytes(attribute, KR_TAG_ATTRIBUTE_NAME);
    return is_own_vendor(vendor) ? join(arena, (kr_span[]){vendor, KR_LITERAL("-"), name}, 3)
                                 : join(arena, (kr_span[]){KR_LITERAL("x-"), vendor, KR_LITERAL("::"), name}, 4);
}

kr_item *kr_put_attribute(kr_arena *arena, kr_item *parent, kr_kmip_version version, const kr_item *attribute,
                          int32_t index)
{
    if (attribute == NULL) {
        return NULL;
    }
    if (version >= KR_KMIP_2_0) {
        return kr_put_shared(arena, parent, attribute->tag, attribute);
    }
    kr_item *out = kr_put_structure(arena, parent, KR_TAG_ATTRIBUTE);
    kr_put_text(arena, out, KR_TAG_ATTRIBUTE_NAME, kr_attribute_name(arena, attribute));
    if (index != 0) {
        kr_put_int(arena, out, KR_TAG_ATTRIBUTE_INDEX, index);
    }
    bool is_vendors = attribute->tag == KR_TAG_ATTRIBUTE;
    kr_put_shared(arena, out, KR_TAG_ATTRIBUTE_VALUE,
                  is_vendors ? kr_item_find(attribute, KR_TAG_ATTRIBUTE_VALUE) : attribute);
    return out;
}

kr_span kr_find_link(const kr_item *attributes, uint32_t link_type)
{
    KR_FOR_EACH_TAG(link, attributes, KR_TAG_LINK) {
        if (kr_find_number(link, KR_TAG_LINK_TYPE, 0) == link_type) {
            return kr_find_bytes(link, KR_TAG_LINKED_OBJECT_IDENTIFIER);
        }
    }
    return (kr_span){0};
}

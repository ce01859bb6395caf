/* One attribute, in its two spellings. In 2.x it is an item under its own tag, or for a vendor's
 * Attribute{VendorIdentification, AttributeName, AttributeValue}. In 1.x it is always
 * Attribute{AttributeName, AttributeIndex?, AttributeValue}. Our code holds the first, and shares values with it. */
#ifndef KR_KMIP_ATTRIBUTE_H
#define KR_KMIP_ATTRIBUTE_H

#include "kmip/item.h"

/* Adds an attribute of either spelling to `parent` (which may be NULL) in that of 2.x: "x-ID" is the vendor "x" and
 * the name "ID". A 1.x name that is neither standard nor custom is KR_ERR_UNSUPPORTED, and a malformed Attribute
 * KR_ERR_FORMAT. */
KR_MUST_USE kr_status kr_attribute_read(kr_arena *arena, kr_item *parent, const kr_item *attribute, kr_item **out);

/* The 1.x AttributeName. A vendor other than "x" or "y" gives "x-<vendor>::<name>", which reads back the same. */
kr_span kr_attribute_name(kr_arena *arena, const kr_item *attribute);

/* Adds an attribute as `version` spells it. An `index` of 0 is left out. */
kr_item *kr_put_attribute(kr_arena *arena, kr_item *parent, kr_kmip_version version, const kr_item *attribute,
                          int32_t index);

/* Adds a vendor's attribute in the spelling of 2.x; the caller adds its AttributeValue. */
kr_item *kr_put_vendor_attribute(kr_arena *arena, kr_item *parent, kr_span vendor, kr_span name);

/* The AttributeValue of the first such attribute among the children of `attributes`, or NULL. */
const kr_item *kr_find_vendor_value(const kr_item *attributes, const char *vendor, const char *name);

/* The identifier in the first Link of that type among the children of `attributes`, or the empty span. */
kr_span kr_find_link(const kr_item *attributes, uint32_t link_type);

#endif

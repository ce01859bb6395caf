/* Inside the codec: each form's reader and writer, and the spelling of values that JSON and XML share. */
#ifndef KR_KMIP_FORMS_H
#define KR_KMIP_FORMS_H

#include "kmip/codec.h"

KR_MUST_USE kr_status kr_ttlv_read(kr_arena *arena, kr_span input, size_t max_depth, kr_item **out);
void kr_ttlv_write(kr_builder *out, const kr_item *item);

#define kr_fail_depth(max_depth) kr_fail(KR_ERR_LIMIT, "the message nests deeper than %zu levels", max_depth)

#endif

#include "kmip/forms.h"

kr_status kr_item_decode(kr_arena *arena, kr_form form, kr_span input, size_t max_depth, kr_item **out)
{
    *out = NULL;
    return form == KR_FORM_BINARY ? kr_ttlv_read(arena, input, max_depth, out) : kr_fail(KR_ERR_UNSUPPORTED, "binary only");
}

void kr_item_encode(kr_builder *out, kr_form form, const kr_item *item)
{
    out->failed |= item == NULL || form != KR_FORM_BINARY;
    if (!out->failed) {
        kr_ttlv_write(out, item);
    }
}

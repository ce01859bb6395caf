/* kr_ttlv_convert. */
#include "base/options.h"
#include "base/text.h"
#include "kmip/codec.h"

static kr_status choose_form(const char *format, const kr_options *options, kr_form *out)
{
    int dialect = 0;
    KR_TRY(kr_options_check(options, "converting a KMIP message", KR_NAMES("dialect")));
    KR_TRY(kr_options_choice(options, "dialect", KR_NAMES("oasis", "cosmian", "common"), &dialect));
    kr_span name = kr_span_text(format);
    if (kr_names_match(name, "json")) {
        *out = KR_FORM_JSON + dialect;
    } else if (kr_names_match(name, "binary") || kr_names_match(name, "xml")) {
        *out = kr_names_match(name, "xml") ? KR_FORM_XML : KR_FORM_BINARY;
    } else {
        return kr_fail(KR_ERR_ARGUMENT, "unknown format \"%.*s\"; use binary, json or xml", KR_SPAN_ARGS(name));
    }
    return dialect == 0 || *out > KR_FORM_JSON ? KR_OK : kr_fail(KR_ERR_ARGUMENT, "only JSON has a dialect");
}

kr_status kr_ttlv_convert(const uint8_t *data, size_t data_len, const char *format, const kr_options *options,
                          kr_buf **out)
{
    if (out != NULL) {
        *out = NULL;
    }
    if (out == NULL || (data == NULL && data_len > 0)) {
        return kr_fail(KR_ERR_ARGUMENT, "`%s` is NULL", out == NULL ? "out" : "data");
    }
    kr_span input = kr_span_of(data, data_len);
    kr_arena arena = {0};
    kr_builder encoded = {0};
    kr_form form;
    kr_item *item;
    kr_status status;
    KR_CHECK(choose_form(format, options, &form));
    KR_CHECK(kr_item_decode(&arena, kr_form_detect(input), input, KR_TTLV_DEFAULT_DEPTH, &item));
    KR_CHECK(kr_item_check_lossless(item, form));
    kr_item_encode(&encoded, form, item);
    status = kr_builder_finish(&encoded, out);
done:
    kr_arena_release(&arena);
    return status;
}

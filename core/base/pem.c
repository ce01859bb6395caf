#include "base/pem.h"

#include "base/encoding.h"
#include "base/text.h"

enum { BYTES_PER_LINE = 48, LONGEST_LABEL = 64 };

static bool is_blank(uint8_t c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

bool kr_read_word(kr_span *text, kr_span *word)
{
    size_t start = 0;
    while (start < text->len && is_blank(text->data[start])) {
        start++;
    }
    size_t end = start;
    while (end < text->len && !is_blank(text->data[end])) {
        end++;
    }
    return end > start && kr_read_skip(text, start) && kr_read_span(text, end - start, word);
}

typedef struct {
    kr_span before, label;
    bool begins;
} boundary;

/* Labels are quoted in messages, so one ends at the first character that no label has. */
static kr_span read_label(kr_span *text)
{
    size_t len = 0;
    while (len < text->len && len < LONGEST_LABEL && text->data[len] >= ' ' && text->data[len] <= 'Z' &&
           text->data[len] != '-') {
        len++;
    }
    kr_span label = {0};
    (void)kr_read_span(text, len, &label);
    return kr_trim(label);
}

static bool read_boundary(kr_span *text, boundary *out)
{
    kr_span rest = *text, skipped;
    while (kr_read_past(&rest, "-----", &skipped)) {
        out->before = kr_span_of(text->data, (size_t)(skipped.data - text->data) + skipped.len);
        while (kr_read_prefix(&rest, KR_LITERAL("-"))) {
        }
        out->begins = kr_read_prefix(&rest, KR_LITERAL("BEGIN "));
        if (out->begins || kr_read_prefix(&rest, KR_LITERAL("END "))) {
            out->label = read_label(&rest);
            /* The closing dashes of an END line stay, as they may also open the next block. */
            while (out->begins && kr_read_prefix(&rest, KR_LITERAL("-"))) {
            }
            *text = rest;
            return true;
        }
    }
    return false;
}

bool kr_pem_next(kr_span *text, kr_pem_block *block)
{
    boundary first, second;
    if (!read_boundary(text, &first)) {
        return false;
    }
    *block = (kr_pem_block){.label = first.label};
    kr_span rest = *text;
    if (first.begins && read_boundary(&rest, &second) && !second.begins) {
        block->body = second.before;
        block->complete = kr_span_equal(first.label, second.label);
        *text = rest;
    }
    return true;
}

kr_status kr_pem_decode(kr_span body, kr_buf **out)
{
    kr_status status = KR_OK;
    kr_builder digits = {0};
    size_t len = 0;
    *out = NULL;
    (void)kr_builder_reserve(&digits, body.len + 3);
    for (kr_span word; kr_read_word(&body, &word);) {
        kr_add_span(&digits, word);
    }
    kr_add_span(&digits, kr_span_of("===", -digits.len % 4));
    KR_CHECK(kr_builder_status(&digits));
    KR_CHECK(kr_buf_new(kr_base64_bound(digits.len), out));
    if (kr_base64_decode(kr_builder_span(&digits), KR_BASE64, (*out)->data, &len)) {
        kr_buf_truncate(*out, len);
    } else {
        kr_buf_free(*out);
        *out = NULL;
        status = kr_fail(KR_ERR_FORMAT, "the PEM block is damaged or truncated: its body is not valid base64");
    }
done:
    kr_builder_release(&digits);
    return status;
}

void kr_add_pem(kr_builder *pem, const char *label, kr_span der)
{
    kr_add_format(pem, "-----BEGIN %s-----\n", label);
    kr_span line;
    while (der.len > 0 && kr_read_span(&der, der.len < BYTES_PER_LINE ? der.len : BYTES_PER_LINE, &line)) {
        kr_add_base64(pem, line, KR_BASE64);
        kr_add_u8(pem, '\n');
    }
    kr_add_format(pem, "-----END %s-----\n", label);
}

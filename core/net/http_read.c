/* The only file that knows http-parser. */
#include <http_parser.h>
#include <limits.h>

#include "base/memory.h"
#include "base/text.h"
#include "net/http.h"

_Static_assert(sizeof(http_parser) <= sizeof((kr_http_reader){0}.parser), "the reader has room for the parser");

enum { LONGEST_REMEMBERED = 2048 };

/* One call of kr_http_read. */
typedef struct {
    kr_http_reader *reader;
    uint8_t *input;
    size_t max_body;
    kr_status status;
} pass;

static kr_span span_at(const uint8_t *input, kr_http_range range)
{
    return range.start > 0 ? kr_span_of(input + range.start, range.len) : (kr_span){0};
}

/* The parser gives a text in as many pieces as it arrived in. No text starts at offset 0. */
static void extend(const pass *p, kr_http_range *range, const char *piece, size_t len)
{
    size_t offset = (size_t)((const uint8_t *)piece - p->input);
    range->start = range->start > 0 ? range->start : offset;
    range->len = offset + len - range->start;
}

static int stop(pass *p, kr_status status)
{
    p->status = status;
    return -1;
}

static int stop_at_body_limit(pass *p)
{
    return stop(p, kr_fail(KR_ERR_LIMIT, "the HTTP body is over the limit of %zu bytes", p->max_body));
}

static int end_field(pass *p)
{
    static const struct {
        const char *name;
        size_t len;
    } names[KR_HTTP_FIELD_COUNT] = {
        {"Authorization", 13}, {"Content-Type", 12}, {"Expect", 6},          {"Host", 4},
        {"If-None-Match", 13}, {"Origin", 6},        {"Sec-Fetch-Site", 14},
    };
    kr_http_reader *reader = p->reader;
    /* The parser lets this pass, but a proxy in front of us might read such a field differently. */
    if (reader->name.len > 0 && memchr(p->input + reader->name.start, ' ', reader->name.len) != NULL) {
        return stop(p, kr_fail(KR_ERR_FORMAT, "the name of an HTTP field holds a blank"));
    }
    for (size_t i = 0; i < KR_HTTP_FIELD_COUNT; i++) {
        if (names[i].len == reader->name.len && kr_span_is_caseless(span_at(p->input, reader->name), names[i].name)) {
            if (reader->fields[i].start > 0) {
                return stop(p, kr_fail(KR_ERR_FORMAT, "the HTTP field %s is repeated", names[i].name));
            }
            reader->fields[i] = reader->value;
        }
    }
    reader->name = reader->value = (kr_http_range){0};
    return 0;
}

static int on_target(http_parser *parser, const char *piece, size_t len)
{
    pass *p = parser->data;
    extend(p, &p->reader->target, piece, len);
    return 0;
}

/* Fields after the body, in a chunked message's trailer, are ignored. */
static int on_name(http_parser *parser, const char *piece, size_t len)
{
    pass *p = parser->data;
    if (p->reader->has_head) {
        return 0;
    }
    int result = p->reader->value.start > 0 ? end_field(p) : 0;
    extend(p, &p->reader->name, piece, len);
    return result;
}

static int on_value(http_parser *parser, const char *piece, size_t len)
{
    pass *p = parser->data;
    extend(p, &p->reader->value, piece, len);
    return 0;
}

static int on_head(http_parser *parser)
{
    pass *p = parser->data;
    p->reader->has_head = true;
    if (parser->http_major != 1) {
        return stop(p, kr_fail(KR_ERR_FORMAT, "only HTTP/1.0 and HTTP/1.1 are spoken"));
    }
    if (parser->content_length != ULLONG_MAX && parser->content_length > p->max_body) {
        return stop_at_body_limit(p);
    }
    return end_field(p);
}

static int on_body(http_parser *parser, const char *piece, size_t len)
{
    pass *p = parser->data;
    kr_http_range *body = &p->reader->body;
    if (len > p->max_body - body->len) {
        return stop_at_body_limit(p);
    }
    if (body->start == 0) {
        extend(p, body, piece, len);
        return 0;
    }
    memmove(p->input + body->start + body->len, piece, len);
    body->len += len;
    return 0;
}

static int on_end(http_parser *parser)
{
    ((pass *)parser->data)->reader->complete = true;
    http_parser_pause(parser, 1);
    return 0;
}

/* Parses up to the offset `end`. No bytes at all tell the parser that the stream has ended. */
static kr_status parse(http_parser *parser, pass *p, size_t end)
{
    static const http_parser_settings callbacks = {
        .on_url = on_target,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_end,
    };
    kr_http_reader *reader = p->reader;
    const char *rest = (const char *)p->input + reader->parsed;
    reader->parsed += http_parser_execute(parser, &callbacks, rest, end - reader->parsed);
    KR_TRY(p->status);
    enum http_errno error = HTTP_PARSER_ERRNO(parser);
    if (error == HPE_UNEXPECTED_CONTENT_LENGTH) {
        return kr_fail(KR_ERR_FORMAT, "the HTTP message states its length twice");
    }
    if (error != HPE_OK && error != HPE_PAUSED) {
        return kr_fail(KR_ERR_FORMAT, "malformed HTTP: %s", http_errno_description(error));
    }
    return KR_OK;
}

/* The parser's state depends on the bytes alone, so equal bytes may skip it. Behind a proxy the last head may hold
 * another caller's token, so the comparison takes constant time. */
static void recall_head(kr_http_reader *reader, const kr_builder *input)
{
    const kr_builder *head = &reader->memory->head;
    if (head->len > 0 && head->len <= input->len && kr_secrets_equal(head->data, input->data, head->len)) {
        *reader = reader->memory->reader;
    }
}

static kr_status parse_and_remember_head(http_parser *parser, pass *p, size_t available)
{
    kr_http_reader *reader = p->reader;
    kr_span rest = kr_span_of(p->input, available < LONGEST_REMEMBERED ? available : LONGEST_REMEMBERED), head;
    if (!kr_read_past(&rest, "\r\n\r\n", &head)) {
        return KR_OK;
    }
    KR_TRY(parse(parser, p, (size_t)(rest.data - p->input)));
    if (reader->body.start == 0) { /* After bare line feeds, chunks may already have been joined in place. */
        kr_builder_truncate(&reader->memory->head, 0);
        kr_add_span(&reader->memory->head, kr_span_of(p->input, reader->parsed));
        memcpy(reader->parser, parser, sizeof *parser);
        reader->memory->reader = *reader;
    }
    return KR_OK;
}

static kr_status advance(http_parser *parser, pass *p, size_t available, bool ended)
{
    kr_http_reader *reader = p->reader;
    size_t head_end = available < KR_HTTP_MAX_HEAD ? available : KR_HTTP_MAX_HEAD;
    if (reader->parsed == 0 && reader->memory != NULL) {
        KR_TRY(parse_and_remember_head(parser, p, available));
    }
    if (!reader->has_head && reader->parsed < head_end) {
        KR_TRY(parse(parser, p, head_end));
    }
    if (!reader->has_head && available >= KR_HTTP_MAX_HEAD) {
        return kr_fail(KR_ERR_LIMIT, "the HTTP head is over the limit of %d bytes", KR_HTTP_MAX_HEAD);
    }
    if (!reader->complete && reader->parsed < available) {
        KR_TRY(parse(parser, p, available));
    }
    if (!reader->complete && ended && available > 0) {
        KR_TRY(parse(parser, p, reader->parsed));
    }
    if (!reader->complete && reader->parsed - reader->body.len > p->max_body + KR_HTTP_MAX_HEAD) {
        return kr_fail(KR_ERR_LIMIT, "the chunks' framing is over the limit of %zu bytes", p->max_body);
    }
    return KR_OK;
}

kr_status kr_http_read(kr_http_reader *reader, kr_http_direction direction, kr_builder *input, bool ended,
                       size_t max_body, kr_http_message *out)
{
    pass p = {reader, input->data, max_body, KR_OK};
    http_parser parser;
    if (!reader->started && reader->memory != NULL) {
        recall_head(reader, input);
    }
    memcpy(&parser, reader->parser, sizeof parser);
    if (!reader->started) {
        http_parser_init(&parser, direction == KR_HTTP_REQUEST ? HTTP_REQUEST : HTTP_RESPONSE);
        reader->started = true;
    }
    parser.data = &p;
    kr_status status = advance(&parser, &p, input->len, ended);
    parser.data = NULL;
    memcpy(reader->parser, &parser, sizeof parser);

    *out = (kr_http_message){
        .method = http_method_str(parser.method),
        .target = span_at(p.input, reader->target),
        .status = (int)parser.status_code,
        .body = span_at(p.input, reader->body),
        .keep_alive = http_should_keep_alive(&parser) != 0,
        .is_http_1_0 = parser.http_minor == 0,
        .has_head = reader->has_head,
        .len = reader->complete ? reader->parsed : 0,
    };
    for (size_t i = 0; i < KR_HTTP_FIELD_COUNT; i++) {
        out->fields[i] = reader->fields[i].start > 0 ? kr_trim(span_at(p.input, reader->fields[i])) : (kr_span){0};
    }
    return status;
}

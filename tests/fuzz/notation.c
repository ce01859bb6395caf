#include "base/encoding.h"
#include "base/text.h"
#include "trees.h"

static kr_span read_word(const char **text)
{
    kr_span word = kr_span_of(*text, strcspn(*text, " :{}"));
    *text += word.len;
    return word;
}

static void put_hex(kr_arena *arena, kr_item *parent, kr_tag tag, kr_span hex)
{
    kr_item_type type = kr_read_prefix(&hex, KR_LITERAL("#")) ? KR_BIG_INTEGER : KR_BYTE_STRING;
    uint8_t *bytes = kr_arena_alloc(arena, hex.len / 2 + 1);
    REQUIRE(bytes != NULL && kr_hex_decode(hex, bytes));
    kr_put_span(arena, parent, tag, type, kr_span_of(bytes, hex.len / 2));
}

static bool put_number(kr_arena *arena, kr_item *parent, kr_tag tag, kr_span word)
{
    static const char suffixes[] = "LDIX";
    static const kr_item_type types[] = {KR_LONG_INTEGER, KR_DATE_TIME, KR_INTERVAL, KR_DATE_TIME_EXTENDED};
    const char *suffix = strchr(suffixes, word.data[word.len - 1]);
    int64_t number = 0;
    return kr_parse_i64(kr_span_of(word.data, word.len - (suffix != NULL)), &number) &&
           kr_put_number(arena, parent, tag, suffix != NULL ? types[suffix - suffixes] : KR_INTEGER, number) != NULL;
}

/* The values of a 1.x attribute are those of the tag that it names. */
static uint32_t value_by_name(const kr_item *parent, kr_tag tag, kr_span name)
{
    if (tag == KR_TAG_ATTRIBUTE_VALUE) {
        tag = kr_tag_of_attribute(kr_find_bytes(parent, KR_TAG_ATTRIBUTE_NAME));
    }
    if (kr_span_is(name, "Extension")) {
        return 0x80000001;
    }
    kr_table table = kr_tag_table(tag);
    const kr_registry_entry *entry = table == KR_TABLE_TAG ? kr_tag_by_name(name) : kr_value_by_name(table, name);
    if (entry == NULL) {
        MUST(kr_fail(KR_ERR_ARGUMENT, "%s has no value %.*s", kr_tag_name(tag), KR_SPAN_ARGS(name)));
    }
    return entry->number;
}

static void put_value(kr_arena *arena, kr_item *parent, kr_tag tag, const char **text)
{
    if (**text == '\'') {
        size_t len = strcspn(*text + 1, "'");
        kr_put_text(arena, parent, tag, kr_span_of(*text + 1, len));
        *text += len + 2;
        return;
    }
    kr_span word = read_word(text);
    if (kr_read_prefix(&word, KR_LITERAL("#"))) {
        put_hex(arena, parent, tag, word);
    } else if (kr_span_is(word, "true") || kr_span_is(word, "false")) {
        kr_put_bool(arena, parent, tag, kr_span_is(word, "true"));
    } else if (!put_number(arena, parent, tag, word)) {
        kr_put_enum(arena, parent, tag, value_by_name(parent, tag, word));
    }
}

static void put_items(kr_arena *arena, kr_item *parent, const char **text);

static void put_item(kr_arena *arena, kr_item *parent, kr_span name, const char **text)
{
    const kr_registry_entry *entry = kr_tag_by_name(name);
    if (entry == NULL) {
        MUST(kr_fail(KR_ERR_ARGUMENT, "no tag is called %.*s", KR_SPAN_ARGS(name)));
    }
    if (*(*text)++ == ':') {
        put_value(arena, parent, entry->number, text);
    } else {
        put_items(arena, kr_put_structure(arena, parent, entry->number), text);
    }
}

/* False at the end of the text or of a Structure, whose brace it steps over. */
static bool read_name(const char **text, kr_span *name)
{
    *text += strspn(*text, " ");
    *name = read_word(text);
    *text += name->len == 0 && **text == '}';
    return name->len > 0;
}

static void put_items(kr_arena *arena, kr_item *parent, const char **text)
{
    for (kr_span name; read_name(text, &name);) {
        put_item(arena, parent, name, text);
    }
}

void fuzz_put_notation(kr_arena *arena, kr_item *parent, const char *text)
{
    put_items(arena, parent, &text);
    REQUIRE(*text == '\0' && !arena->failed);
}

kr_item *fuzz_request(kr_arena *arena, kr_kmip_version version, const char *text)
{
    kr_item *message = kr_put_structure(arena, NULL, KR_TAG_REQUEST_MESSAGE);
    kr_item *header = kr_put_structure(arena, message, KR_TAG_REQUEST_HEADER);
    kr_item *numbers = kr_put_structure(arena, header, KR_TAG_PROTOCOL_VERSION);
    kr_put_int(arena, numbers, KR_TAG_PROTOCOL_VERSION_MAJOR, version / 10);
    kr_put_int(arena, numbers, KR_TAG_PROTOCOL_VERSION_MINOR, version % 10);
    for (kr_span name; read_name(&text, &name);) {
        const kr_registry_entry *operation = *text == '{' ? kr_value_by_name(KR_TABLE_OP, name) : NULL;
        if (operation == NULL) {
            put_item(arena, header, name, &text);
            continue;
        }
        kr_item *item = kr_put_structure(arena, message, KR_TAG_BATCH_ITEM);
        kr_put_enum(arena, item, KR_TAG_OPERATION, operation->number);
        uint8_t number = (uint8_t)kr_item_count(message, KR_TAG_BATCH_ITEM);
        kr_put_bytes(arena, item, KR_TAG_UNIQUE_BATCH_ITEM_ID, kr_arena_copy(arena, kr_span_of(&number, 1)));
        text++;
        put_items(arena, kr_put_structure(arena, item, KR_TAG_REQUEST_PAYLOAD), &text);
    }
    kr_put_int(arena, header, KR_TAG_BATCH_COUNT, kr_item_count(message, KR_TAG_BATCH_ITEM));
    REQUIRE(*text == '\0' && !arena->failed);
    return message;
}

/* JSON: a parser to a tree in an arena, and a writer onto a builder. */
#ifndef KR_BASE_JSON_H
#define KR_BASE_JSON_H

#include "base/arena.h"
#include "base/buf.h"

typedef enum { KR_JSON_NULL, KR_JSON_BOOL, KR_JSON_NUMBER, KR_JSON_STRING, KR_JSON_ARRAY, KR_JSON_OBJECT } kr_json_type;

typedef struct kr_json {
    kr_json_type type;
    bool boolean;
    kr_span name;          /* As a member of an object. */
    kr_span text;          /* A string's value or a number's digits. It is not followed by a NUL. */
    struct kr_json *first; /* Of an array or object. */
    struct kr_json *next;
} kr_json;

#define KR_FOR_EACH(child, parent) \
    for (const kr_json *(child) = (parent)->first; (child) != NULL; (child) = (child)->next)

/* The tree borrows from `text`. Bad syntax or UTF-8 is KR_ERR_FORMAT; nesting beyond `max_depth` is KR_ERR_LIMIT. */
KR_MUST_USE kr_status kr_json_parse(kr_arena *arena, kr_span text, size_t max_depth, const kr_json **out);

/* For a caller that words its own refusal: `*out` is NULL unless `text` is JSON of that type. It fails only when memory
 * runs out, which must not pass for bad input. */
KR_MUST_USE kr_status kr_json_parse_if(kr_arena *arena, kr_span text, size_t max_depth, kr_json_type type,
                                       const kr_json **out);

/* The member of that name, or NULL, also when `object` is NULL or no object. Of duplicates the last counts, as
 * RFC 7515 section 4 allows. */
const kr_json *kr_json_get(const kr_json *object, const char *name);

/* False unless the member is there and of that type. */
bool kr_json_get_text(const kr_json *object, const char *name, kr_span *out);
bool kr_json_get_int(const kr_json *object, const char *name, int64_t *out);

/* The writers add one value, with a comma before it if one is due. `name` is its name inside an object, a literal
 * that needs no escaping, and NULL elsewhere. They tell where a comma is due from the builder's last byte, so a
 * document starts in an empty builder or after a newline. */
void kr_json_open(kr_builder *json, const char *name, char bracket);
void kr_json_close(kr_builder *json, char bracket);
void kr_json_add_null(kr_builder *json, const char *name);
void kr_json_add_bool(kr_builder *json, const char *name, bool value);
void kr_json_add_int(kr_builder *json, const char *name, int64_t value);

/* Bytes that are not UTF-8 become U+FFFD. A NULL `text` is written as null. */
void kr_json_add_span(kr_builder *json, const char *name, kr_span text);
void kr_json_add_text(kr_builder *json, const char *name, const char *text);
void kr_json_add_base64url(kr_builder *json, const char *name, kr_span bytes);

/* Writes a name that is not a literal. Its value follows, with NULL as `name`. */
void kr_json_add_name(kr_builder *json, kr_span name);

/* Writes the comma and the name; the caller then adds the value's text itself. */
void kr_json_begin_value(kr_builder *json, const char *name);

#endif

#include "providers/composite/covercrypt/structure.h"

#include "base/text.h"

enum { FORMAT_VERSION = 1 };

const char *const kr_cc_mode_names[] = {"classic", "post-quantum", "hybrid", NULL};

/* ---- Rights ---- */

size_t kr_cc_place(const kr_cc_structure *structure, size_t dimension)
{
    size_t place = 1;
    for (size_t d = 0; d < dimension && place <= KR_CC_MOST_RIGHTS; d++) { /* Stops before it could overflow. */
        place *= structure->dimensions[d].count + 1;
    }
    return place;
}

void kr_cc_describe_right(const kr_cc_structure *structure, kr_cc_right right, kr_cc_right_info *out)
{
    uint64_t numbers[KR_CC_MOST_DIMENSIONS];
    size_t count = 0, rest = right;
    *out = (kr_cc_right_info){.mode = KR_CC_CLASSIC, .active = true};
    for (size_t d = 0; d < structure->count; d++) {
        size_t digit = kr_cc_next_digit(&rest, &structure->dimensions[d]);
        if (digit > 0) {
            const kr_cc_attribute *attribute = &structure->dimensions[d].attributes[digit - 1];
            out->mode = attribute->mode > out->mode ? attribute->mode : out->mode;
            out->active = out->active && attribute->active;
            size_t at = count++;
            for (; at > 0 && numbers[at - 1] > attribute->number; at--) {
                numbers[at] = numbers[at - 1];
            }
            numbers[at] = attribute->number;
        }
    }
    for (size_t i = 0; i < count; i++) { /* In ascending order, each as LEB128. */
        do {
            out->name[out->name_len++] = (uint8_t)((numbers[i] & 0x7f) | (numbers[i] > 0x7f ? 0x80 : 0));
        } while ((numbers[i] >>= 7) > 0);
    }
}

/* ---- Names ---- */

bool kr_cc_split_name(kr_span name, kr_span *dimension, kr_span *attribute)
{
    const uint8_t *colons = name.len > 0 ? memmem(name.data, name.len, "::", 2) : NULL;
    if (colons == NULL || !kr_read_span(&name, (size_t)(colons - name.data), dimension) || !kr_read_skip(&name, 2)) {
        return false;
    }
    *dimension = kr_trim(*dimension);
    *attribute = kr_trim(name);
    return true;
}

kr_status kr_cc_find_dimension(const kr_cc_structure *structure, kr_span name, size_t *dimension)
{
    for (*dimension = 0; *dimension < structure->count; ++*dimension) {
        if (kr_span_equal(structure->dimensions[*dimension].name, name)) {
            return KR_OK;
        }
    }
    return kr_fail(KR_ERR_ARGUMENT, "unknown dimension \"%.*s\"", KR_SPAN_ARGS(name));
}

kr_status kr_cc_find_attribute(const kr_cc_structure *structure, kr_span name, size_t *dimension, size_t *position)
{
    kr_span first, second;
    if (!kr_cc_split_name(name, &first, &second)) {
        return kr_fail(KR_ERR_ARGUMENT, "\"%.*s\" is not of the form Dimension::Attribute", KR_SPAN_ARGS(name));
    }
    KR_TRY(kr_cc_find_dimension(structure, first, dimension));
    const kr_cc_dimension *found = &structure->dimensions[*dimension];
    for (*position = 0; *position < found->count; ++*position) {
        if (kr_span_equal(found->attributes[*position].name, second)) {
            return KR_OK;
        }
    }
    return kr_fail(KR_ERR_ARGUMENT, "unknown attribute \"%.*s::%.*s\"", KR_SPAN_ARGS(first), KR_SPAN_ARGS(second));
}

/* A colon at either end would run into the "::" beside it. */
static kr_status check_name(kr_span name)
{
    bool ok = name.len > 0 && name.len <= KR_CC_LONGEST_NAME && kr_is_utf8(name) && name.data[0] != ':' &&
              name.data[name.len - 1] != ':' && memmem(name.data, name.len, "::", 2) == NULL;
    for (size_t i = 0; ok && i < name.len; i++) {
        ok = name.data[i] >= ' ' && strchr("()|&", name.data[i]) == NULL;
    }
    if (!ok) {
        return kr_fail(KR_ERR_ARGUMENT,
                       "\"%.*s\" cannot be a name: it takes 1 to %d bytes of UTF-8, without ( ) | & or ::, control "
                       "characters, or a colon at either end",
                       KR_SPAN_ARGS(name), KR_CC_LONGEST_NAME);
    }
    return KR_OK;
}

/* Compares an attribute with all that come before it. */
static kr_status check_unique(const kr_cc_structure *structure, size_t dimension, size_t position)
{
    const kr_cc_attribute *attribute = &structure->dimensions[dimension].attributes[position];
    for (size_t d = 0; d <= dimension; d++) {
        const kr_cc_dimension *other = &structure->dimensions[d];
        for (size_t i = 0; i < (d < dimension ? other->count : position); i++) {
            if (other->attributes[i].number == attribute->number) {
                return kr_fail(KR_ERR_FORMAT, "two attributes have the same number");
            }
            if (d == dimension && kr_span_equal(other->attributes[i].name, attribute->name)) {
                return kr_fail(KR_ERR_ARGUMENT, "the attribute \"%.*s::%.*s\" appears twice", KR_SPAN_ARGS(other->name),
                               KR_SPAN_ARGS(attribute->name));
            }
        }
    }
    return KR_OK;
}

kr_status kr_cc_structure_check(const kr_cc_structure *structure)
{
    if (kr_cc_place(structure, structure->count) > KR_CC_MOST_RIGHTS) {
        return kr_fail(KR_ERR_LIMIT,
                       "the structure has more than %d rights: the product, over its dimensions, of the number of "
                       "attributes plus 1",
                       KR_CC_MOST_RIGHTS);
    }
    for (size_t d = 0, first; d < structure->count; d++) {
        const kr_cc_dimension *dimension = &structure->dimensions[d];
        KR_TRY(check_name(dimension->name));
        KR_TRY(kr_cc_find_dimension(structure, dimension->name, &first));
        if (first != d) {
            return kr_fail(KR_ERR_ARGUMENT, "the dimension \"%.*s\" appears twice", KR_SPAN_ARGS(dimension->name));
        }
        for (size_t i = 0; i < dimension->count; i++) {
            KR_TRY(check_name(dimension->attributes[i].name));
            KR_TRY(check_unique(structure, d, i));
        }
    }
    return KR_OK;
}

/* ---- JSON ---- */

static bool strip_suffix(kr_span *name, const char *suffix)
{
    size_t len = strlen(suffix);
    bool found = name->len >= len && kr_span_is(kr_span_of(name->data + name->len - len, len), suffix);
    *name = kr_trim(kr_span_of(name->data, name->len - (found ? len : 0)));
    return found;
}

static kr_status dimension_from_json(kr_arena *arena, const kr_json *member, uint64_t *number, kr_cc_dimension *out)
{
    size_t count = 0;
    bool all_text = member->type == KR_JSON_ARRAY;
    KR_FOR_EACH(element, member) {
        all_text = all_text && element->type == KR_JSON_STRING;
        count++;
    }
    *out = (kr_cc_dimension){.name = kr_trim(member->name)};
    out->is_hierarchy = strip_suffix(&out->name, "::<");
    if (!all_text) {
        return kr_fail(KR_ERR_ARGUMENT, "the dimension \"%.*s\" must be a list of names", KR_SPAN_ARGS(out->name));
    }
    if ((out->attributes = kr_arena_alloc(arena, (count + 1) * sizeof *out->attributes)) == NULL) {
        return kr_fail_memory();
    }
    KR_FOR_EACH(element, member) {
        kr_span name = kr_trim(element->text);
        kr_cc_mode mode = strip_suffix(&name, "::+")    ? KR_CC_HYBRID
                          : strip_suffix(&name, "::pq") ? KR_CC_POST_QUANTUM
                                                        : KR_CC_CLASSIC;
        out->attributes[out->count++] = (kr_cc_attribute){name, (*number)++, mode, true};
    }
    return KR_OK;
}

kr_status kr_cc_structure_from_json(kr_arena *arena, kr_span text, kr_cc_structure *out)
{
    const kr_json *json = NULL;
    kr_status status = kr_json_parse(arena, text, 4, &json);
    if (status == KR_ERR_MEMORY) {
        return status;
    }
    if (status != KR_OK || json->type != KR_JSON_OBJECT) {
        return kr_fail(KR_ERR_ARGUMENT,
                       "Covercrypt needs the option \"structure\", a JSON object such as "
                       "{\"Level::<\":[\"Low\",\"High::+\"],\"Team\":[\"Ops\",\"Dev\"]}%s%s",
                       status != KR_OK && text.len > 0 ? ": " : "",
                       status != KR_OK && text.len > 0 ? kr_last_error() : "");
    }
    uint64_t number = 0;
    out->count = 0;
    KR_FOR_EACH(member, json) {
        if (out->count == KR_CC_MOST_DIMENSIONS) {
            return kr_fail(KR_ERR_LIMIT, "the structure has more than %d dimensions", KR_CC_MOST_DIMENSIONS);
        }
        KR_TRY(dimension_from_json(arena, member, &number, &out->dimensions[out->count++]));
    }
    return kr_cc_structure_check(out);
}

void kr_cc_structure_to_json(const kr_cc_structure *structure, kr_builder *json)
{
    kr_json_open(json, "dimensions", '[');
    for (size_t d = 0; d < structure->count; d++) {
        const kr_cc_dimension *dimension = &structure->dimensions[d];
        kr_json_open(json, NULL, '{');
        kr_json_add_span(json, "name", dimension->name);
        kr_json_add_bool(json, "hierarchy", dimension->is_hierarchy);
        kr_json_open(json, "attributes", '[');
        for (size_t i = 0; i < dimension->count; i++) {
            kr_json_open(json, NULL, '{');
            kr_json_add_span(json, "name", dimension->attributes[i].name);
            kr_json_add_text(json, "mode", kr_cc_mode_names[dimension->attributes[i].mode]);
            kr_json_add_bool(json, "active", dimension->attributes[i].active);
            kr_json_close(json, '}');
        }
        kr_json_close(json, ']');
        kr_json_close(json, '}');
    }
    kr_json_close(json, ']');
}

/* ---- Bytes ---- */

bool kr_cc_read_count(kr_span *reader, size_t most, size_t *count)
{
    uint64_t value = 0;
    bool ok = kr_read_leb128(reader, &value) && value <= most && value <= reader->len;
    *count = ok ? (size_t)value : 0;
    return ok;
}

static bool read_attribute(kr_span *reader, kr_cc_attribute *out)
{
    uint8_t mode = 0, active = 0;
    bool ok = kr_read_leb128_span(reader, &out->name) && kr_read_leb128(reader, &out->number) &&
              kr_read_u8(reader, &mode) && mode <= KR_CC_HYBRID && kr_read_u8(reader, &active) && active <= 1;
    out->mode = (kr_cc_mode)kr_cc_mode_byte(ok ? mode : 0);
    out->active = active == 1;
    return ok;
}

/* Steps over a hierarchy's index of positions. With `dimension`, checks that it only repeats that one's order. */
static bool read_positions(kr_span *reader, const kr_cc_dimension *dimension)
{
    size_t count = 0;
    bool ok = kr_cc_read_count(reader, KR_CC_MOST_RIGHTS, &count) && (dimension == NULL || count == dimension->count);
    for (size_t i = 0; ok && i < count; i++) {
        kr_span name;
        uint64_t position = 0;
        ok = kr_read_leb128_span(reader, &name) && kr_read_leb128(reader, &position) && position < count &&
             (dimension == NULL || kr_span_equal(dimension->attributes[position].name, name));
    }
    return ok;
}

static bool read_dimension(kr_arena *arena, kr_span *reader, kr_cc_dimension *out)
{
    uint8_t kind = 0;
    if (!kr_read_leb128_span(reader, &out->name) || !kr_read_u8(reader, &kind) || kind > 1) {
        return false;
    }
    kr_span positions = *reader;
    out->is_hierarchy = kind == 1;
    bool ok = (!out->is_hierarchy || read_positions(reader, NULL)) &&
              kr_cc_read_count(reader, KR_CC_MOST_RIGHTS, &out->count) &&
              (out->attributes = kr_arena_alloc(arena, (out->count + 1) * sizeof *out->attributes)) != NULL;
    for (size_t i = 0; ok && i < out->count; i++) {
        ok = read_attribute(reader, &out->attributes[i]);
    }
    return ok && (!out->is_hierarchy || read_positions(&positions, out));
}

kr_status kr_cc_structure_read(kr_arena *arena, kr_span *reader, kr_cc_structure *out)
{
    uint8_t version = 0;
    bool ok = kr_read_u8(reader, &version) && version == FORMAT_VERSION &&
              kr_cc_read_count(reader, KR_CC_MOST_DIMENSIONS, &out->count);
    for (size_t d = 0; ok && d < out->count; d++) {
        ok = read_dimension(arena, reader, &out->dimensions[d]);
    }
    KR_TRY(kr_arena_status(arena));
    if (ok && kr_cc_structure_check(out) != KR_OK) {
        return kr_fail(KR_ERR_FORMAT, "the Covercrypt key's structure is not usable: %s", kr_last_error());
    }
    return ok ? KR_OK : kr_cc_fail_format();
}

static void write_dimension(const kr_cc_dimension *dimension, kr_builder *out)
{
    kr_add_leb128_span(out, dimension->name);
    kr_add_u8(out, dimension->is_hierarchy);
    if (dimension->is_hierarchy) {
        kr_add_leb128(out, dimension->count);
        for (size_t i = 0; i < dimension->count; i++) {
            kr_add_leb128_span(out, dimension->attributes[i].name);
            kr_add_leb128(out, i);
        }
    }
    kr_add_leb128(out, dimension->count);
    for (size_t i = 0; i < dimension->count; i++) {
        const kr_cc_attribute *attribute = &dimension->attributes[i];
        kr_add_leb128_span(out, attribute->name);
        kr_add_leb128(out, attribute->number);
        kr_add_u8(out, kr_cc_mode_byte(attribute->mode));
        kr_add_u8(out, attribute->active);
    }
}

void kr_cc_structure_write(const kr_cc_structure *structure, kr_builder *out)
{
    kr_add_u8(out, FORMAT_VERSION);
    kr_add_leb128(out, structure->count);
    for (size_t d = 0; d < structure->count; d++) {
        write_dimension(&structure->dimensions[d], out);
    }
}

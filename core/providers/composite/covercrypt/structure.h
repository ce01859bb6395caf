/* The access structure: dimensions of attributes, and the rights that they span. */
#ifndef KR_PROVIDERS_COMPOSITE_COVERCRYPT_STRUCTURE_H
#define KR_PROVIDERS_COMPOSITE_COVERCRYPT_STRUCTURE_H

#include "base/json.h"
#include "base/options.h"

enum { KR_CC_MOST_RIGHTS = 4096, KR_CC_MOST_DIMENSIONS = 16, KR_CC_LONGEST_NAME = 255 };

/* From weakest to strongest. An encapsulation's first byte is this number; keys use kr_cc_mode_byte. */
typedef enum { KR_CC_CLASSIC, KR_CC_POST_QUANTUM, KR_CC_HYBRID } kr_cc_mode;

extern const char *const kr_cc_mode_names[];

/* Keys swap the last two numbers. The swap is its own inverse. */
static inline uint8_t kr_cc_mode_byte(unsigned mode)
{
    return (uint8_t)((3 - mode) % 3);
}

typedef struct {
    kr_span name;
    uint64_t number; /* Unique in the structure. Rights are named by it, so renaming changes no key. */
    kr_cc_mode mode;
    bool active; /* Or else it only decrypts. */
} kr_cc_attribute;

typedef struct {
    kr_span name;
    bool is_hierarchy;
    kr_cc_attribute *attributes; /* In a hierarchy, lowest first. */
    size_t count;
} kr_cc_dimension;

/* Its names and attributes are borrowed, from the bytes it was read from and from an arena. */
typedef struct {
    kr_cc_dimension dimensions[KR_CC_MOST_DIMENSIONS];
    size_t count;
} kr_cc_structure;

/* A right takes at most one attribute from each dimension. It is held as a number in mixed radix, with one digit for
 * each dimension: 0 for none, or else the attribute's position plus 1. So 0 is the empty right, and two rights that
 * share no dimension are joined by adding them. */
typedef uint16_t kr_cc_right;

/* The place value of a dimension's digit. For `structure->count` it is the number of rights. */
size_t kr_cc_place(const kr_cc_structure *structure, size_t dimension);

/* Takes the next dimension's digit off `*rest`, which starts as a right. */
static inline size_t kr_cc_next_digit(size_t *rest, const kr_cc_dimension *dimension)
{
    size_t digit = *rest % (dimension->count + 1);
    *rest /= dimension->count + 1;
    return digit;
}

/* What keys know a right by. */
typedef struct {
    uint8_t name[KR_CC_MOST_DIMENSIONS * 10];
    size_t name_len;
    kr_cc_mode mode;
    bool active;
} kr_cc_right_info;

void kr_cc_describe_right(const kr_cc_structure *structure, kr_cc_right right, kr_cc_right_info *out);

/* Finds "Dimension::Attribute". The message names the part that is unknown. */
KR_MUST_USE kr_status kr_cc_find_attribute(const kr_cc_structure *structure, kr_span name, size_t *dimension,
                                           size_t *position);

/* Reads JSON such as {"Level::<":["Low","High::+"],"Team":["Ops","Dev"]}. */
KR_MUST_USE kr_status kr_cc_structure_from_json(kr_arena *arena, kr_span text, kr_cc_structure *out);
void kr_cc_structure_to_json(const kr_cc_structure *structure, kr_builder *json);

KR_MUST_USE kr_status kr_cc_structure_read(kr_arena *arena, kr_span *reader, kr_cc_structure *out);
void kr_cc_structure_write(const kr_cc_structure *structure, kr_builder *out);

/* Checks the names, that none is used twice, and the limit on rights. */
KR_MUST_USE kr_status kr_cc_structure_check(const kr_cc_structure *structure);

/* Runs the command add, delete, disable or rename on a shallow copy of a structure; the original stays as it was. */
KR_MUST_USE kr_status kr_cc_structure_edit(kr_arena *arena, const char *command, const kr_options *options,
                                           kr_cc_structure *structure);

/* Splits "Dimension::Attribute", and trims both names. */
bool kr_cc_split_name(kr_span name, kr_span *dimension, kr_span *attribute);
KR_MUST_USE kr_status kr_cc_find_dimension(const kr_cc_structure *structure, kr_span name, size_t *dimension);

/* A list's count, which is refused if it is above `most` or above the number of bytes left. */
bool kr_cc_read_count(kr_span *reader, size_t most, size_t *count);

#define kr_cc_fail_format() kr_fail(KR_ERR_FORMAT, "the Covercrypt key is truncated, malformed or beyond a limit")

#endif

/* Changes to an access structure. */
#include "base/random.h"
#include "base/text.h"
#include "providers/composite/covercrypt/structure.h"

/* Gives the dimension attributes of its own, with room for one more. */
static kr_status detach(kr_arena *arena, kr_cc_dimension *dimension)
{
    kr_cc_attribute *copy = kr_arena_alloc(arena, (dimension->count + 1) * sizeof *copy);
    if (copy == NULL) {
        return kr_fail_memory();
    }
    dimension->attributes = memcpy(copy, dimension->attributes, dimension->count * sizeof *copy);
    return KR_OK;
}

/* A user key names its rights by these numbers. If a new attribute took that of a deleted one, refreshing an old key
 * would hand it the new attribute's secrets. The format has no room for a counter, so the number is drawn. */
static kr_status draw_number(const kr_cc_structure *structure, uint64_t *number)
{
    for (bool taken = true; taken;) {
        uint32_t drawn = 0;
        KR_TRY(kr_random_public(&drawn, sizeof drawn));
        *number = drawn;
        taken = drawn < KR_CC_MOST_RIGHTS; /* The first attributes are counted from 0. */
        for (size_t d = 0; d < structure->count; d++) {
            for (size_t i = 0; i < structure->dimensions[d].count; i++) {
                taken = taken || structure->dimensions[d].attributes[i].number == drawn;
            }
        }
    }
    return KR_OK;
}

/* The position just above the attribute `below`, or the lowest if that is NULL. */
static kr_status find_place(const kr_cc_dimension *dimension, const char *below, size_t *position)
{
    *position = dimension->is_hierarchy ? 0 : dimension->count;
    if (below == NULL) {
        return KR_OK;
    }
    for (size_t i = 0; dimension->is_hierarchy && i < dimension->count; i++) {
        if (kr_span_equal(dimension->attributes[i].name, kr_trim(kr_span_text(below)))) {
            *position = i + 1;
            return KR_OK;
        }
    }
    return kr_fail(KR_ERR_ARGUMENT, "\"%.*s\" is not a hierarchy with an attribute \"%.200s\"",
                   KR_SPAN_ARGS(dimension->name), below);
}

static kr_status add(kr_arena *arena, kr_span name, const kr_options *options, kr_cc_structure *structure)
{
    kr_cc_attribute added = {.active = true};
    kr_span dimension_name;
    const char *below = NULL;
    int mode = KR_CC_CLASSIC;
    size_t d, position;
    if (!kr_cc_split_name(name, &dimension_name, &added.name)) {
        return kr_cc_find_attribute(structure, name, &d, &position); /* Which says what form a name has. */
    }
    KR_TRY(kr_options_choice(options, "mode", kr_cc_mode_names, &mode));
    KR_TRY(kr_options_text(options, "above", &below));
    KR_TRY(kr_cc_find_dimension(structure, dimension_name, &d));
    kr_cc_dimension *dimension = &structure->dimensions[d];
    KR_TRY(find_place(dimension, below, &position));
    KR_TRY(draw_number(structure, &added.number));
    KR_TRY(detach(arena, dimension));
    added.mode = (kr_cc_mode)mode;
    kr_cc_attribute *place = &dimension->attributes[position];
    memmove(place + 1, place, (dimension->count++ - position) * sizeof *place);
    *place = added;
    return KR_OK;
}

static kr_status change(kr_arena *arena, const char *command, kr_span name, const kr_options *options,
                        kr_cc_structure *structure)
{
    size_t d, position;
    KR_TRY(kr_cc_find_attribute(structure, name, &d, &position));
    kr_cc_dimension *dimension = &structure->dimensions[d];
    KR_TRY(detach(arena, dimension));
    kr_cc_attribute *attribute = &dimension->attributes[position];
    if (strcmp(command, "delete") == 0) {
        memmove(attribute, attribute + 1, (--dimension->count - position) * sizeof *attribute);
    } else if (strcmp(command, "disable") == 0) {
        attribute->active = false;
    } else {
        const char *new_name = NULL;
        KR_TRY(kr_options_required(options, "to", &new_name));
        attribute->name = kr_trim(kr_span_text(new_name));
    }
    return KR_OK;
}

kr_status kr_cc_structure_edit(kr_arena *arena, const char *command, const kr_options *options,
                               kr_cc_structure *structure)
{
    bool adding = strcmp(command, "add") == 0, renaming = strcmp(command, "rename") == 0;
    if (!adding && !renaming && strcmp(command, "delete") != 0 && strcmp(command, "disable") != 0) {
        return kr_fail(KR_ERR_UNSUPPORTED,
                       "a Covercrypt key has no command \"%.100s\"; it has describe, rekey, prune, add, delete, "
                       "disable and rename",
                       command);
    }
    const char *name = NULL;
    KR_TRY(kr_options_check(options, command, KR_NAMES("attribute"), adding ? KR_NAMES("mode", "above") : NULL,
                            renaming ? KR_NAMES("to") : NULL));
    KR_TRY(kr_options_required(options, "attribute", &name));
    KR_TRY(adding ? add(arena, kr_span_text(name), options, structure)
                  : change(arena, command, kr_span_text(name), options, structure));
    return kr_cc_structure_check(structure);
}

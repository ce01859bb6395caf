#include "kmip/covercrypt.h"

#include "base/json.h"

enum { MOST_ENTRIES = 64 };

/* An entry holds the options in this order: bare if there is one, and else as an array. */
static const kr_covercrypt_action actions[] = {
    {"RekeyAccessPolicy", "rekey", true, KR_NAMES("access")},
    {"PruneAccessPolicy", "prune", true, KR_NAMES("access")},
    {"DeleteAttribute", "delete", true, KR_NAMES("attribute")},
    {"DisableAttribute", "disable", false, KR_NAMES("attribute")},
    {"RenameAttribute", "rename", false, KR_NAMES("attribute", "to")},
    {"AddAttribute", "add", false, KR_NAMES("attribute", "mode", "above")},
};

static const char *const our_modes[] = {"classic", "post-quantum", "hybrid", NULL};
static const char *const their_modes[] = {"Classic", "PostQuantum", "Hybridized"};

kr_span kr_covercrypt_find(const kr_item *attributes, const char *name)
{
    return kr_item_bytes(kr_find_vendor_value(attributes, KR_COVERCRYPT_VENDOR, name));
}

void kr_covercrypt_put(kr_arena *arena, kr_item *attributes, const char *name, kr_span value)
{
    kr_item *attribute =
        kr_put_vendor_attribute(arena, attributes, KR_LITERAL(KR_COVERCRYPT_VENDOR), kr_span_text(name));
    kr_put_bytes(arena, attribute, KR_TAG_ATTRIBUTE_VALUE, kr_arena_copy(arena, value));
}

const kr_covercrypt_action *kr_covercrypt_action_of(const char *command)
{
    for (size_t i = 0; i < KR_COUNT(actions); i++) {
        if (strcmp(actions[i].command, command) == 0) {
            return &actions[i];
        }
    }
    return NULL;
}

/* An action on a policy has one entry, and an action on attributes a list of them. */
static bool is_list(const kr_covercrypt_action *action)
{
    return strcmp(action->options[0], "access") != 0;
}

static bool is_tuple(const kr_covercrypt_action *action)
{
    return action->options[1] != NULL;
}

static kr_status write_option(const kr_options *options, const char *name, kr_builder *json)
{
    const char *value = NULL;
    if (strcmp(name, "mode") == 0) {
        int mode = 0;
        KR_TRY(kr_options_choice(options, name, our_modes, &mode));
        value = their_modes[mode];
    } else {
        KR_TRY((strcmp(name, "above") == 0 ? kr_options_text : kr_options_required)(options, name, &value));
    }
    kr_json_add_text(json, NULL, value);
    return KR_OK;
}

kr_status kr_covercrypt_write_action(const kr_covercrypt_action *action, const kr_options *options, kr_builder *json)
{
    size_t depth = is_list(action) + is_tuple(action);
    KR_TRY(kr_options_check(options, action->command, action->options));
    kr_json_open(json, NULL, '{');
    kr_json_add_name(json, kr_span_text(action->name));
    for (size_t i = 0; i < depth; i++) {
        kr_json_open(json, NULL, '[');
    }
    for (kr_names name = action->options; *name != NULL; name++) {
        KR_TRY(write_option(options, *name, json));
    }
    for (size_t i = 0; i < depth; i++) {
        kr_json_close(json, ']');
    }
    kr_json_close(json, '}');
    return kr_builder_status(json);
}

static kr_status fail_shape(void)
{
    return kr_fail(KR_ERR_ARGUMENT, KR_COVERCRYPT_ACTION
                   " must be one of {\"RekeyAccessPolicy\":POLICY}, {\"PruneAccessPolicy\":POLICY}, "
                   "{\"DeleteAttribute\":[NAME]}, {\"DisableAttribute\":[NAME]}, "
                   "{\"RenameAttribute\":[[NAME,NEW]]} and {\"AddAttribute\":[[NAME,MODE,BELOW]]}");
}

static kr_status read_option(const kr_json *value, const char *name, kr_options *out)
{
    if (value != NULL && value->type == KR_JSON_NULL && strcmp(name, "above") == 0) {
        return KR_OK;
    }
    if (value == NULL || value->type != KR_JSON_STRING) {
        return fail_shape();
    }
    if (strcmp(name, "mode") != 0) {
        return kr_options_set_bytes(out, name, value->text.data, value->text.len);
    }
    for (size_t i = 0; i < KR_COUNT(their_modes); i++) {
        if (kr_span_is(value->text, their_modes[i])) {
            return kr_options_set(out, name, our_modes[i]);
        }
    }
    return kr_fail(KR_ERR_ARGUMENT, "an attribute's mode is Classic, PostQuantum or Hybridized, not \"%.*s\"",
                   KR_SPAN_ARGS(value->text));
}

static kr_status read_entry(const kr_covercrypt_action *action, const kr_json *entry, kr_options **out)
{
    KR_TRY(kr_options_new(out));
    if (!is_tuple(action)) {
        return read_option(entry, action->options[0], *out);
    }
    const kr_json *value = entry->type == KR_JSON_ARRAY ? entry->first : NULL;
    for (kr_names name = action->options; *name != NULL; name++, value = value->next) {
        KR_TRY(read_option(value, *name, *out));
    }
    return value == NULL ? KR_OK : fail_shape();
}

static kr_status read_action(kr_arena *arena, kr_span text, const kr_covercrypt_action **action,
                             const kr_json **entries)
{
    const kr_json *json = NULL;
    KR_TRY(kr_json_parse_if(arena, text, 4, KR_JSON_OBJECT, &json));
    if (json == NULL || json->first == NULL || json->first->next != NULL) {
        return fail_shape();
    }
    for (*action = actions; *action < actions + KR_COUNT(actions); ++*action) {
        if (kr_span_is(json->first->name, (*action)->name) &&
            is_list(*action) == (json->first->type == KR_JSON_ARRAY)) {
            *entries = is_list(*action) ? json->first->first : json->first;
            return KR_OK;
        }
    }
    return fail_shape();
}

kr_status kr_covercrypt_run_action(kr_arena *arena, kr_span json,
                                   kr_status (*run)(void *context, const kr_covercrypt_action *action,
                                                    const kr_options *options),
                                   void *context)
{
    const kr_covercrypt_action *action = NULL;
    const kr_json *entry = NULL;
    KR_TRY(read_action(arena, json, &action, &entry));
    kr_status status = entry != NULL ? KR_OK : fail_shape();
    for (size_t count = 0; entry != NULL && status == KR_OK; entry = entry->next, count++) {
        kr_options *options = NULL;
        status = count < MOST_ENTRIES ? read_entry(action, entry, &options)
                                      : kr_fail(KR_ERR_LIMIT, "an action lists at most %d attributes", MOST_ENTRIES);
        status = status == KR_OK ? run(context, action, options) : status;
        kr_options_free(options);
    }
    return status;
}

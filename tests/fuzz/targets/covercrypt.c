/* Covercrypt: policies, access structures and their edits, serialised keys, and ciphertexts. */
#include "providers/composite/covercrypt/key.h"
#include "providers/composite/covercrypt/policy.h"

#include "fuzz.h"

#define STRUCTURE "{\"Level::<\":[\"Low\",\"High::+\"],\"Team\":[\"Ops\",\"Dev::pq\"]}"
#define TEXT KR_LITERAL("text")

enum { POLICY, JSON, EDIT, PRIVATE_KEY, PUBLIC_KEY, CIPHERTEXT, KINDS };

/* Each right costs a multiplication, and perhaps an ML-KEM key. */
enum { MOST_RIGHTS_USED = 4, LARGEST_MESSAGE = 1 << 16 };

static kr_arena arena_of_structure;
static kr_cc_structure structure;
static kr_key *master, *small_master, *user;

static kr_key *generate(const char *json)
{
    kr_key *key = NULL;
    kr_options *options = FUZZ_OPTIONS("structure", json);
    MUST(kr_key_generate(fuzz_software(), "Covercrypt", options, &key));
    kr_options_free(options);
    return key;
}

static kr_status issue(const kr_key *from, const char *access, kr_key **out)
{
    kr_options *options = FUZZ_OPTIONS("access", access);
    kr_status status = kr_derive(from, "Covercrypt", options, out);
    kr_options_free(options);
    return status;
}

static void open_keys(void)
{
    MUST(kr_cc_structure_from_json(&arena_of_structure, KR_LITERAL(STRUCTURE), &structure));
    master = generate(STRUCTURE);
    small_master = generate("{\"Team\":[\"Ops\"]}");
    MUST(issue(master, "Level::High && Team::Dev", &user));
}

static bool parse_policy(const kr_cc_structure *over, kr_span text)
{
    kr_cc_policy policy;
    bool accepted = fuzz_accepted(kr_cc_policy_parse(over, text, &policy));
    for (size_t i = 0; accepted && i < policy.count; i++) {
        REQUIRE(policy.clauses[i] < kr_cc_place(over, over->count));
        REQUIRE(kr_cc_policy_covers(over, &policy, policy.clauses[i]));
    }
    return accepted;
}

/* A structure that was accepted can be read back from a key's bytes. */
static void check_trip(const kr_cc_structure *original)
{
    kr_arena arena = {0};
    kr_builder first = {0}, second = {0}, json = {0};
    kr_cc_structure again;
    kr_cc_structure_write(original, &first);
    kr_span reader = kr_builder_span(&first);
    MUST(kr_cc_structure_read(&arena, &reader, &again));
    kr_cc_structure_write(&again, &second);
    REQUIRE(reader.len == 0 && kr_span_equal(kr_builder_span(&first), kr_builder_span(&second)));
    kr_cc_structure_to_json(&again, &json);
    kr_builder_release(&first);
    kr_builder_release(&second);
    kr_builder_release(&json);
    kr_arena_release(&arena);
}

/* A structure, a newline, and a policy over it. */
static bool parse_json(kr_span input)
{
    kr_arena arena = {0};
    kr_cc_structure parsed;
    kr_span json = {0};
    (void)kr_read_until(&input, '\n', &json);
    bool accepted = fuzz_accepted(kr_cc_structure_from_json(&arena, json, &parsed));
    if (accepted) {
        check_trip(&parsed);
        accepted = parse_policy(&parsed, input);
    }
    kr_arena_release(&arena);
    return accepted;
}

/* A command, and a line of "name=value" for each option. */
static bool edit(kr_span input)
{
    kr_arena arena = {0};
    kr_cc_structure edited = structure;
    kr_options *options = fuzz_options(KR_NAMES(NULL));
    kr_span command = {0}, line, name;
    (void)kr_read_until(&input, '\n', &command);
    while (kr_read_until(&input, '\n', &line) && kr_read_until(&line, '=', &name)) {
        (void)fuzz_accepted(
            kr_options_set_bytes(options, (const char *)kr_arena_copy(&arena, name).data, line.data, line.len));
    }
    command = kr_arena_copy(&arena, command);
    bool accepted = fuzz_accepted(kr_cc_structure_edit(&arena, (const char *)command.data, options, &edited));
    if (accepted) {
        check_trip(&edited);
    }
    kr_options_free(options);
    kr_arena_release(&arena);
    return accepted;
}

/* Empty after a failure. The bytes last until the next call. */
static kr_span encrypt(const kr_key *from, const char *access)
{
    static uint8_t box[LARGEST_MESSAGE];
    kr_key *public = NULL;
    kr_options *options = FUZZ_OPTIONS("access", access);
    size_t len = 0;
    (void)(fuzz_accepted(kr_key_public(from, &public)) &&
           fuzz_accepted(kr_encrypt(public, TEXT.data, TEXT.len, NULL, 0, options, box, sizeof box, &len)));
    kr_options_free(options);
    kr_key_free(public);
    return kr_span_of(box, len);
}

static bool decrypt(const kr_key *key, kr_span box)
{
    static uint8_t text[LARGEST_MESSAGE];
    size_t len = 0;
    return fuzz_accepted(kr_decrypt(key, box.data, box.len, NULL, 0, NULL, text, sizeof text, &len));
}

/* Whatever its role, a key that was read is put to every use. Most are refused. */
static void use(kr_span bytes, bool is_private)
{
    kr_key *key = NULL, *issued = NULL, *refreshed = NULL;
    kr_buf *answer = NULL;
    kr_options *format = FUZZ_OPTIONS("format", is_private ? "raw" : "raw-public"), *all = FUZZ_OPTIONS("access", "*");
    kr_options *refresh = fuzz_options(KR_NAMES(NULL));
    MUST(kr_key_import(fuzz_software(), "Covercrypt", bytes.data, bytes.len, format, &key));
    MUST(kr_options_set_bytes(refresh, "refresh", bytes.data, bytes.len));
    (void)decrypt(key, encrypt(key, "*"));
    (void)fuzz_accepted(issue(key, "*", &issued));
    (void)fuzz_accepted(kr_derive(small_master, "Covercrypt", refresh, &refreshed));
    (void)fuzz_accepted(kr_key_manage(key, "rekey", all, &answer));
    kr_buf_free(answer);
    kr_options_free(format);
    kr_options_free(all);
    kr_options_free(refresh);
    kr_key_free(refreshed);
    kr_key_free(issued);
    kr_key_free(key);
}

static bool read_key(kr_span bytes, bool is_private)
{
    kr_cc_key *key = NULL;
    bool accepted = fuzz_accepted(kr_cc_key_read(fuzz_software(), bytes, is_private, &key));
    if (accepted && key->count <= MOST_RIGHTS_USED &&
        kr_cc_place(&key->structure, key->structure.count) <= MOST_RIGHTS_USED) {
        use(bytes, is_private);
    }
    kr_cc_key_free(key);
    return accepted;
}

static bool run(kr_span input)
{
    uint8_t kind = 0;
    (void)kr_read_u8(&input, &kind);
    switch (kind % KINDS) {
    case POLICY:
        return parse_policy(&structure, input);
    case JSON:
        return parse_json(input);
    case EDIT:
        return edit(input);
    case CIPHERTEXT:
        return decrypt(user, input);
    default:
        return read_key(input, kind % KINDS == PRIVATE_KEY);
    }
}

static void seed_key(const kr_key *key)
{
    kr_buf *private = NULL, *public = NULL;
    MUST(kr_key_export_private(key, "raw", NULL, &private));
    fuzz_seed_with(PRIVATE_KEY, kr_buf_span(private));
    if (kr_key_export(key, "raw", NULL, &public) == KR_OK) {
        fuzz_seed_with(PUBLIC_KEY, kr_buf_span(public));
    }
    kr_buf_free(private);
    kr_buf_free(public);
}

static void seed_keys(kr_key *of_master)
{
    kr_key *issued = NULL;
    MUST(issue(of_master, "Team::Ops", &issued));
    seed_key(of_master);
    seed_key(issued);
    kr_key_free(issued);
}

static void seeds(void)
{
    static const char *const policies[] = {"*", "Level::Low", "Team::Dev", "Level::High && (Team::Ops || Team::Dev)"};
    static const char *const edits[] = {"add\nattribute=Level::Mid\nabove=Low\nmode=hybrid", "add\nattribute=Team::Web",
                                        "delete\nattribute=Team::Ops", "disable\nattribute=Level::High",
                                        "rename\nattribute=Team::Dev\nto=Lab"};
    static const char *const small[] = {"{\"Team::<\":[\"Ops::+\"]}", "{\"Team\":[\"Ops::pq\"]}"};
    for (size_t i = 0; i < KR_COUNT(policies); i++) {
        fuzz_seed_with(POLICY, kr_span_text(policies[i]));
        fuzz_seed_with(CIPHERTEXT, encrypt(master, policies[i]));
    }
    for (size_t i = 0; i < KR_COUNT(edits); i++) {
        fuzz_seed_with(EDIT, kr_span_text(edits[i]));
    }
    fuzz_seed_with(JSON, KR_LITERAL(STRUCTURE "\n(Level::Low || Level::High) && (Team::Ops || *)"));
    seed_keys(small_master);
    seed_keys(master);
    for (size_t i = 0; i < KR_COUNT(small); i++) {
        kr_key *other = generate(small[i]);
        seed_keys(other);
        kr_key_free(other);
    }
}

const fuzz_target fuzz_covercrypt = {"covercrypt", open_keys, seeds, run};

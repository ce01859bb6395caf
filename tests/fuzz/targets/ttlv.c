/* TTLV in its three forms. Whatever is accepted in one form must survive a trip through each. */
#include "trees.h"

static void check_trip(const kr_item *item, kr_form form)
{
    kr_arena arena = {0};
    kr_builder encoded = {0};
    kr_item *again = NULL;
    kr_item_encode(&encoded, form, item);
    MUST(kr_builder_status(&encoded));
    REQUIRE(form != KR_FORM_BINARY || encoded.len == kr_item_size(item));
    if (kr_item_check_lossless(item, form) == KR_OK) {
        MUST(kr_item_decode(&arena, form, kr_builder_span(&encoded), KR_TTLV_DEFAULT_DEPTH, &again));
        REQUIRE(kr_item_equal(item, again));
    }
    kr_builder_release(&encoded);
    kr_arena_release(&arena);
}

static bool run(kr_form form, kr_span input)
{
    kr_arena arena = {0};
    kr_builder line = {0};
    kr_item *item = NULL;
    bool accepted = fuzz_accepted(kr_item_decode(&arena, form, input, KR_TTLV_DEFAULT_DEPTH, &item));
    kr_item_describe(&line, item); /* The server also logs what was read before a failure. */
    REQUIRE(line.len == 0 || memchr(line.data, '\n', line.len) == NULL);
    if (accepted) {
        check_trip(item, KR_FORM_BINARY);
        check_trip(item, KR_FORM_XML);
        check_trip(item, (kr_form)(KR_FORM_JSON + line.len % 3));
        REQUIRE(kr_item_equal(item, kr_put_copy(&arena, NULL, item)));
    }
    kr_builder_release(&line);
    kr_arena_release(&arena);
    return accepted;
}

static void seed_tree(kr_form form, const kr_item *item)
{
    kr_builder input = {0};
    kr_item_encode(&input, form, item);
    fuzz_seed_built(&input);
}

static void seed_trees(kr_form form)
{
    kr_arena arena = {0};
    kr_item *types = kr_put_structure(&arena, NULL, 0x540001);
    fuzz_put_notation(
        &arena, types,
        "BatchCount:-1 UsageLimitsTotal:-5L Modulus:##ff00000000000001 State:Active Fresh:true Data:#00ff "
        "NameValue:'<\"\xc3\xa9&\n\\>' InitialDate:1700000000D LeaseTime:60I TimeStamp:1700000000000001X "
        "CryptographicUsageMask:-2147483636 StorageStatusMask:3 Attributes{}");
    seed_tree(form, types);
    KR_FOR_EACH_ITEM(item, types) {
        seed_tree(form, item);
    }
    for (const fuzz_sample *sample = fuzz_samples; sample->text != NULL; sample++) {
        seed_tree(form, fuzz_request(&arena, sample->version, sample->text));
    }
    kr_arena_release(&arena);
}

static bool run_binary(kr_span input)
{
    size_t len = 0;
    bool accepted = run(KR_FORM_BINARY, input);
    bool framed = fuzz_accepted(kr_ttlv_frame(input, KR_TAG_REQUEST_MESSAGE, 1 << 20, &len));
    REQUIRE(!accepted || !framed || len == input.len);
    return accepted;
}

static void seed_binary(void)
{
    seed_trees(KR_FORM_BINARY);
    /* A field with the tag that stands for a bare EncryptResponse at the root. */
    fuzz_regression(KR_LITERAL("\x42\x00\x78\x01\0\0\0\x08\x54\xc1\x1f\x01\0\0\0\0"));
}

static bool mutate_binary(kr_span input, uint64_t *random, kr_builder *out)
{
    return fuzz_below(random, 2) == 0 && fuzz_mutate_tree(KR_FORM_BINARY, input, random, out);
}

static bool run_json(kr_span input)
{
    return run(KR_FORM_JSON, input);
}

static void seed_json(void)
{
    seed_trees(KR_FORM_JSON);
    fuzz_seed(
        KR_LITERAL("{\"tag\":\"Encrypt\",\"value\":[{\"tag\":\"Novel\",\"type\":\"Integer\",\"value\":\"0x00000010\"},"
                   "{\"type\":\"DateTime\",\"value\":\"2001-02-03T04:05:06.5+01:30\",\"tag\":\"0x420001\"},"
                   "{\"tag\":\"NameValue\",\"type\":\"TextString\",\"value\":\"\\ud83d\\ude00\\u0000\"}]}"));
}

static bool run_xml(kr_span input)
{
    return run(KR_FORM_XML, input);
}

static void seed_xml(void)
{
    seed_trees(KR_FORM_XML);
    fuzz_seed(KR_LITERAL("\xef\xbb\xbf<?xml version='1.0' encoding='UTF-8'?><!-- c --><TTLV tag='0x540001'>"
                         "<Novel type='Integer' value='1'/><NameValue type='TextString' value='&#10;&amp;'/>"
                         "<InitialDate type='DateTime' value='2001-02-03T04:05:06-01:00'/></TTLV>"));
}

const fuzz_target fuzz_ttlv_binary = {"ttlv_binary", NULL, seed_binary, run_binary, mutate_binary};
const fuzz_target fuzz_ttlv_json = {"ttlv_json", NULL, seed_json, run_json};
const fuzz_target fuzz_ttlv_xml = {"ttlv_xml", NULL, seed_xml, run_xml};

/* DER, and the public key files through the ABI: whole, cut short and altered. */
#include <stdio.h>

#include <openssl/err.h>

#include "base/der.h"
#include "base/pem.h"
#include "calls.h"
#include "formats/ber.h"
#include "vectors.h"

KR_TEST(test_der_integers_are_strict)
{
    static const struct {
        const char *name, *der;
        bool ok;
        uint64_t value;
    } cases[] = {
        {"zero", "020100", true, 0},
        {"needs its zero", "02020080", true, 128},
        {"largest", "020900ffffffffffffffff", true, UINT64_MAX},
        {"too large", "0209010000000000000000", false},
        {"needless zero", "0202007f", false},
        {"negative", "020180", false},
        {"empty", "0200", false},
        {"another tag", "040101", false},
        {"needless long length", "02810101", false},
        {"indefinite length", "0280010000", false},
        {"length past the end", "020201", false},
        {"length would wrap", "0288ffffffffffffffff01", false},
    };
    for (size_t i = 0; i < KR_COUNT(cases); i++) {
        kr_span der = test_hex(cases[i].der), reader = der;
        uint64_t value = 0;
        KR_EXPECT(kr_der_read_u64(&reader, &value) == cases[i].ok && value == cases[i].value, cases[i].name);
        KR_EXPECT(reader.len == (cases[i].ok ? 0 : der.len), cases[i].name);
    }
}

KR_TEST(test_der_lengths_round_trip)
{
    static const size_t lengths[] = {0, 127, 128, 255, 256, 65535, 65536};
    uint64_t seed = 1;
    for (size_t i = 0; i < KR_COUNT(lengths); i++) {
        kr_builder der = {0};
        kr_span contents = test_bytes(&seed, lengths[i]), read;
        kr_der_add(&der, KR_DER_OCTET_STRING, contents);
        KR_EXPECT(kr_der_unwrap(kr_builder_span(&der), KR_DER_OCTET_STRING, &read) && kr_span_equal(read, contents),
                  "what was written");
        kr_builder_release(&der);
    }
    assert_string_equal(kr_der_oid_text(test_hex("2a864886f70d01050d")).text, "1.2.840.113549.1.5.13");
}

KR_TEST(test_ecdsa_encodings_convert)
{
    uint8_t der[12], raw[4];
    KR_EXPECT(kr_span_equal(kr_span_of(der, kr_ecdsa_raw_to_der(test_hex("00018002"), der, sizeof der)),
                            test_hex("30080201010203008002")),
              "a short number, and one with its top bit set");
    KR_EXPECT(kr_ecdsa_der_to_raw(kr_span_of(der, 10), 2, raw) && memcmp(raw, "\x00\x01\x80\x02", 4) == 0, "back");
    KR_EXPECT(!kr_ecdsa_der_to_raw(kr_span_of(der, 10), 1, raw), "wider than the curve");
    KR_EXPECT(!kr_ecdsa_der_to_raw(kr_span_of(der, 11), 2, raw), "a byte after it");
    KR_EXPECT(kr_ecdsa_raw_to_der(test_hex("00018002"), der, 9) == 0, "no room");
}

KR_TEST(test_ber_becomes_der)
{
    static const struct {
        const char *name, *ber, *der;
    } cases[] = {
        {"indefinite length", "30800201030000", "3003020103"},
        {"needless long length", "30820003020103", "3003020103"},
        {"a string in pieces", "24800401aa24030401bb0000", "0402aabb"},
        {"a piece of another type", "24030201aa", NULL},
        {"no end", "3080020103", NULL},
        {"indefinite and primitive", "04800000", NULL},
    };
    kr_arena arena = {0};
    kr_span der;
    for (size_t i = 0; i < KR_COUNT(cases); i++) {
        kr_status status = kr_ber_to_der(&arena, test_hex(cases[i].ber), &der);
        KR_EXPECT(cases[i].der != NULL ? status == KR_OK && kr_span_equal(der, test_hex(cases[i].der))
                                       : status == KR_ERR_FORMAT,
                  cases[i].name);
    }
    kr_span nested = NONE;
    for (size_t depth = 0; depth < 100; depth++) {
        nested = test_join(test_hex("3080"), test_join(nested, test_hex("0000")));
    }
    KR_EXPECT(kr_ber_to_der(&arena, nested, &der) == KR_ERR_FORMAT, "nested too deep");
    kr_arena_release(&arena);
}

typedef struct {
    const char *name;
    kr_span data;
    kr_options *options; /* NULL if it has no password. */
    const kr_json *row;
} sample;

static kr_span read_shared(const char *name)
{
    enum { LARGEST = 1 << 15 };
    char relative[128];
    (void)snprintf(relative, sizeof relative, "vectors/keyfiles/%s", name);
    FILE *file = fopen(test_shared_path(relative), "rb");
    KR_EXPECT(file != NULL, name);
    uint8_t *bytes = test_room(LARGEST);
    size_t len = fread(bytes, 1, LARGEST, file);
    KR_EXPECT(fclose(file) == 0 && len < LARGEST, name);
    return kr_span_of(bytes, len);
}

static kr_span field(const sample *file, const char *name)
{
    kr_span text = NONE;
    (void)kr_json_get_text(file->row, name, &text);
    return text;
}

static void each_file(void (*run)(kr_provider *provider, const sample *file))
{
    kr_span manifest = read_shared("manifest.jsonl");
    kr_provider *provider = test_open("software", NULL);
    kr_arena arena = {0};
    size_t count = 0;
    for (kr_span line; kr_read_until(&manifest, '\n', &line); count++) {
        sample file = {0};
        KR_EXPECT_OK(kr_json_parse(&arena, line, 2, &file.row));
        file.name = (const char *)kr_arena_copy(&arena, field(&file, "file")).data;
        file.data = read_shared(file.name);
        file.options = field(&file, "password").len > 0 ? with_bytes(NULL, "password", field(&file, "password")) : NULL;
        run(provider, &file);
    }
    kr_arena_release(&arena);
    KR_EXPECT(count > 0, "the manifest");
}

static bool is_the_key(kr_provider *provider, const sample *file, const kr_key *key)
{
    kr_span spki = test_export(key, "spki-der");
    kr_buf *hash = NULL;
    KR_EXPECT_OK(kr_hash(provider, "SHA-256", spki.data, spki.len, NULL, &hash));
    kr_span expected = test_join(field(file, "spki_sha256"), KR_LITERAL("\0"));
    bool same = kr_span_equal(kr_buf_span(hash), test_hex((const char *)expected.data));
    kr_buf_free(hash);
    return same;
}

static void check_whole(kr_provider *provider, const sample *file)
{
    kr_key *key = NULL;
    kr_buf *pkcs8 = NULL;
    KR_EXPECT(kr_key_import(provider, NULL, file->data.data, file->data.len, file->options, &key) == KR_OK, file->name);
    KR_EXPECT(is_the_key(provider, file, test_keep(KR_OK, &key)), file->name);
    KR_EXPECT(is_the_key(provider, file, test_import(provider, NULL, "auto", test_export(key, "spki-pem"), NULL)),
              file->name);
    if (kr_span_is(field(file, "kind"), "private")) {
        kr_key *copy = test_import(provider, NULL, "auto", test_export_private(key, "pkcs8-pem"), NULL);
        KR_EXPECT(is_the_key(provider, file, copy), file->name);
    } else {
        KR_EXPECT_ERROR(kr_key_export_private(key, "pkcs8-der", NULL, &pkcs8), KR_ERR_ARGUMENT, "public key");
    }
    if (file->options != NULL) {
        KR_EXPECT_ERROR(kr_key_import(provider, NULL, file->data.data, file->data.len, NULL, &key), KR_ERR_PASSWORD,
                        "password needed");
        KR_EXPECT_ERROR(kr_key_import(provider, NULL, file->data.data, file->data.len, WITH("password", "no"), &key),
                        KR_ERR_PASSWORD, "wrong password");
    }
    KR_EXPECT(ERR_peek_error() == 0, "OpenSSL's error queue is left empty");
}

KR_TEST(test_every_file_gives_its_key)
{
    each_file(check_whole);
}

/* The copy is exactly as long as the cut, so that a sanitizer sees any read past it. */
static kr_status import_cut(kr_provider *provider, const sample *file, kr_span data, size_t len, kr_key **key)
{
    kr_span cut = test_join(kr_span_of(data.data, len), NONE);
    return kr_key_import(provider, NULL, cut.data, cut.len, file->options, key);
}

static void check_damaged(kr_provider *provider, const sample *file)
{
    enum { TRIES = 24 };
    kr_span text = file->data, data = file->data;
    kr_pem_block block;
    kr_buf *der = NULL;
    while (kr_pem_next(&text, &block) && der == NULL) {
        if (!kr_span_is(block.label, "EC PARAMETERS") && kr_pem_decode(block.body, &der) == KR_OK) {
            data = kr_buf_span(der);
        }
    }
    uint64_t seed = data.len;
    for (size_t i = 0; i < (file->options != NULL ? 2 : TRIES); i++) {
        kr_key *key = NULL;
        KR_EXPECT(import_cut(provider, file, data, test_random(&seed) % (data.len / 2), &key) == KR_ERR_FORMAT,
                  file->name);
        kr_status status =
            import_cut(provider, file, test_flip(data, test_random(&seed) % 512 % (8 * data.len)), data.len, &key);
        KR_EXPECT(status == KR_OK || status == KR_ERR_FORMAT || status == KR_ERR_UNSUPPORTED ||
                      status == KR_ERR_PASSWORD || status == KR_ERR_LIMIT,
                  kr_last_error());
        kr_key_free(key);
    }
    kr_buf_free(der);
}

KR_TEST(test_damage_is_refused_cleanly)
{
    each_file(check_damaged);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(test_der_integers_are_strict, TEST_TEARDOWN),
        cmocka_unit_test_teardown(test_der_lengths_round_trip, TEST_TEARDOWN),
        cmocka_unit_test_teardown(test_ecdsa_encodings_convert, TEST_TEARDOWN),
        cmocka_unit_test_teardown(test_ber_becomes_der, TEST_TEARDOWN),
        cmocka_unit_test_teardown(test_every_file_gives_its_key, TEST_TEARDOWN),
        cmocka_unit_test_teardown(test_damage_is_refused_cleanly, TEST_TEARDOWN),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

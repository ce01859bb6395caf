/* Our tables against the published registry, and the algorithm table against KMIP's names. */
#include <stdio.h>
#include <stdlib.h>

#include "kmip/algorithms.h"
#include "kmip/attribute.h"
#include "vectors.h"

enum { COLUMNS = 7 };

static const char *const table_names[KR_TABLE_COUNT] = {
    [KR_TABLE_NONE] = "-",
    [KR_TABLE_TAG] = "Tag",
#define TABLE(table, name) [KR_TABLE_##table] = (name),
#define VALUE(...)
#include "kmip/values.inc"
};

static kr_table table_named(const char *name)
{
    kr_table table = KR_TABLE_NONE;
    while (strcmp(table_names[table], name) != 0) {
        KR_EXPECT(++table < KR_TABLE_COUNT, name);
    }
    return table;
}

static void each_row(const char *path, void (*check)(char **columns))
{
    char line[1024];
    size_t rows = 0;
    FILE *file = fopen(test_shared_path(path), "r");
    KR_EXPECT(file != NULL, path);
    while (fgets(line, sizeof line, file) != NULL) {
        char *rest = line, *columns[COLUMNS];
        for (size_t i = 0; i < COLUMNS; i++) {
            columns[i] = strsep(&rest, "\t\n");
        }
        if (rows++ > 0) {
            check(columns);
        }
    }
    KR_EXPECT(fclose(file) == 0 && rows > 1, path);
}

static int version_of(const char *text)
{
    return text[0] == '-' ? 99 : 10 * (text[0] - '0') + text[2] - '0';
}

/* The columns are number, name, first version, last version, wording and aliases. */
static const kr_registry_entry *check_entry(kr_table table, char **columns)
{
    const kr_registry_entry *entry = kr_value_find(table, (uint32_t)strtoul(columns[0], NULL, 16));
    KR_EXPECT(entry != NULL && strcmp(entry->name, columns[1]) == 0, columns[1]);
    KR_EXPECT(entry->first_version == version_of(columns[2]) && entry->last_version == version_of(columns[3]),
              columns[1]);
    if (table != KR_TABLE_ALG || entry->number != KR_ALG_X25519_MLKEM768_DRAFT) {
        KR_EXPECT(kr_value_by_name(table, kr_span_text(columns[1])) == entry, columns[1]);
    }
    for (char *alias; (alias = strsep(&columns[5], ",")) != NULL && strcmp(alias, "-") != 0;) {
        KR_EXPECT(kr_value_by_name(table, kr_span_text(alias)) == entry, alias);
    }
    return entry;
}

static void check_tag(char **columns)
{
    const kr_registry_entry *entry = check_entry(KR_TABLE_TAG, columns);
    KR_EXPECT(strcmp(entry->other_name, columns[4]) == 0, columns[4]);
    KR_EXPECT(kr_tag_of_attribute(kr_span_text(columns[4])) == entry->number, columns[4]);
}

static void check_value(char **columns)
{
    check_entry(table_named(columns[0]), columns + 1);
}

static void check_table_of_tag(char **columns)
{
    KR_EXPECT(kr_tag_table((kr_tag)strtoul(columns[0], NULL, 16)) == table_named(columns[3]), columns[1]);
}

KR_TEST(the_tables_agree_with_the_registry)
{
    each_row("kmip/registry/tags.tsv", check_tag);
    each_row("kmip/registry/enums.tsv", check_value);
    each_row("kmip/registry/masks.tsv", check_value);
    each_row("kmip/registry/tag-enums.tsv", check_table_of_tag);
}

KR_TEST(attributes_read_back_from_their_old_spelling)
{
    static const char *const cases[][3] = {
        {"x", "ID", "x-ID"}, {"y", "a::b", "y-a::b"}, {"cosmian", "tag", "x-cosmian::tag"}, {"x", "x::a", "x-x::a"}};
    kr_arena arena = {0};
    kr_item *again;
    for (size_t i = 0; i < KR_COUNT(cases); i++) {
        kr_item *attribute =
            kr_put_vendor_attribute(&arena, NULL, kr_span_text(cases[i][0]), kr_span_text(cases[i][1]));
        kr_put_int(&arena, attribute, KR_TAG_ATTRIBUTE_VALUE, 7);
        const kr_item *old = kr_put_attribute(&arena, NULL, KR_KMIP_1_2, attribute, 0);
        KR_EXPECT(kr_span_is(kr_find_bytes(old, KR_TAG_ATTRIBUTE_NAME), cases[i][2]), cases[i][2]);
        KR_EXPECT_OK(kr_attribute_read(&arena, NULL, old, &again));
        KR_EXPECT(kr_item_equal(again, attribute), cases[i][2]);
    }
    const kr_item *length = kr_put_int(&arena, NULL, KR_TAG_CRYPTOGRAPHIC_LENGTH, 256);
    kr_item *old = kr_put_attribute(&arena, NULL, KR_KMIP_1_0, length, 0);
    KR_EXPECT(kr_attribute_read(&arena, NULL, old, &again) == KR_OK && kr_item_equal(again, length), "standard");
    old->first->bytes = KR_LITERAL("Colour");
    KR_EXPECT_ERROR(kr_attribute_read(&arena, NULL, old, &again), KR_ERR_UNSUPPORTED, "Colour");
    kr_arena_release(&arena);
}

KR_TEST(every_row_has_a_name_in_kmip)
{
    kr_arena arena = {0};
    const kr_algorithm *row;
    for (size_t i = 0; (row = kr_algorithm_at(i)) != NULL; i++) {
        if (row->kind == KR_KIND_HASH) {
            KR_EXPECT(kr_kmip_hash(kr_kmip_hash_of(row)) == row, row->name);
            continue;
        }
        size_t bits = row->key_type == KR_KEY_RSA ? 2048 : 8 * row->key_len;
        kr_kmip_key described = kr_kmip_key_of(row, row->key_type, bits);
        KR_EXPECT(kr_kmip_key_type(described) == row->key_type, row->name);
        const kr_algorithm *hash = kr_algorithm_find(row->hash);
        kr_kmip_use use = {row, {.hash = hash, .mgf_hash = hash, .salt_length = 20, .tag_length = 12}}, again;
        for (kr_kmip_version version = KR_KMIP_1_2; version <= KR_KMIP_1_4; version++) {
            kr_kmip_subject key = {row->key_type, bits, described.algorithm,
                                   kr_put_parameters(&arena, NULL, &use, version)};
            KR_EXPECT_OK(kr_kmip_resolve(&key, kr_kmip_purpose_of(row), NULL, &again));
            KR_EXPECT(again.algorithm == row && again.params.hash == hash, row->name);
            KR_EXPECT(again.params.tag_length == (row->kind == KR_KIND_AEAD || row->kind == KR_KIND_MAC ? 12 : 0),
                      row->name);
            KR_EXPECT(again.params.salt_length == (row->scheme == KR_SCHEME_RSA_PSS ? 20 : 0), row->name);
        }
    }
    kr_arena_release(&arena);
}

KR_TEST(silent_parameters_have_their_defaults)
{
    static const struct {
        kr_kmip_subject key;
        kr_purpose purpose;
        kr_tag tag;
        uint32_t value;
        const char *algorithm; /* NULL if refused. */
    } cases[] = {
        {{KR_KEY_SYMMETRIC, 256, KR_ALG_AES}, KR_PURPOSE_ENCRYPT, KR_TAG_KEY_ROLE_TYPE, 1, "AES-256-GCM"},
        {{KR_KEY_SYMMETRIC, 256, KR_ALG_AES}, KR_PURPOSE_ENCRYPT, KR_TAG_BLOCK_CIPHER_MODE, KR_MODE_XTS, "AES-128-XTS"},
        {{KR_KEY_SYMMETRIC, 256, KR_ALG_AES}, KR_PURPOSE_ENCRYPT, KR_TAG_BLOCK_CIPHER_MODE, KR_MODE_OFB, NULL},
        {{KR_KEY_SYMMETRIC, 128, KR_ALG_AES},
         KR_PURPOSE_MAC,
         KR_TAG_CRYPTOGRAPHIC_ALGORITHM,
         KR_ALG_HMAC_SHA256,
         "HMAC-SHA256"},
        {{KR_KEY_SYMMETRIC, 128, KR_ALG_AES}, KR_PURPOSE_SIGN, KR_TAG_KEY_ROLE_TYPE, 1, NULL},
        {{KR_KEY_RSA, 2048, KR_ALG_RSA}, KR_PURPOSE_SIGN, KR_TAG_KEY_ROLE_TYPE, 1, "RSA-PSS"},
        {{KR_KEY_RSA, 2048, KR_ALG_RSA},
         KR_PURPOSE_SIGN,
         KR_TAG_DIGITAL_SIGNATURE_ALGORITHM,
         KR_SIGNATURE_SHA_384_WITH_RSA_ENCRYPTION,
         "RSA-PKCS1v15"},
        {{KR_KEY_RSA, 2048, KR_ALG_RSA},
         KR_PURPOSE_SIGN,
         KR_TAG_DIGITAL_SIGNATURE_ALGORITHM,
         KR_SIGNATURE_ECDSA_WITH_SHA256,
         NULL},
        {{KR_KEY_RSA, 2048, KR_ALG_RSA}, KR_PURPOSE_ENCRYPT, KR_TAG_PADDING_METHOD, KR_PAD_NONE, "RSA-AES-KWP"},
        {{KR_KEY_RSA, 2048, KR_ALG_RSA}, KR_PURPOSE_ENCRYPT, KR_TAG_HASHING_ALGORITHM, KR_HASH_MD5, NULL},
        {{KR_KEY_P384, 0, KR_ALG_EC}, KR_PURPOSE_ENCRYPT, KR_TAG_CRYPTOGRAPHIC_ALGORITHM, KR_ALG_ECDH, "ECIES-P384"},
        {{KR_KEY_P384, 0, KR_ALG_EC}, KR_PURPOSE_SIGN, KR_TAG_CRYPTOGRAPHIC_ALGORITHM, KR_ALG_RSA, NULL},
        {{KR_KEY_ED25519, 0, KR_ALG_ED25519}, KR_PURPOSE_ENCRYPT, KR_TAG_KEY_ROLE_TYPE, 1, "SealedBox"},
    };
    kr_arena arena = {0};
    for (size_t i = 0; i < KR_COUNT(cases); i++) {
        kr_item *requested = kr_put_structure(&arena, NULL, KR_TAG_CRYPTOGRAPHIC_PARAMETERS);
        kr_put_enum(&arena, requested, cases[i].tag, cases[i].value);
        kr_kmip_use use;
        kr_status status = kr_kmip_resolve(&cases[i].key, cases[i].purpose, requested, &use);
        if (cases[i].algorithm == NULL) {
            KR_EXPECT(status == KR_ERR_UNSUPPORTED, kr_tag_name(cases[i].tag));
        } else {
            KR_EXPECT(status == KR_OK && use.algorithm == kr_algorithm_find(cases[i].algorithm), cases[i].algorithm);
        }
    }
    kr_arena_release(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tables_agree_with_the_registry),
        cmocka_unit_test(attributes_read_back_from_their_old_spelling),
        cmocka_unit_test(every_row_has_a_name_in_kmip),
        cmocka_unit_test(silent_parameters_have_their_defaults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

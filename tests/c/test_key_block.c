/* Key material through a KeyBlock and back. */
#include "api/api.h"
#include "formats/key_block.h"
#include "support.h"

static void generate(const char *algorithm, kr_material *out)
{
    kr_provider *provider;
    kr_key *key;
    KR_EXPECT_OK(kr_provider_open("software", NULL, &provider));
    KR_EXPECT_OK(kr_key_generate(provider, algorithm, NULL, &key));
    KR_EXPECT_OK(kr_key_material(key, true, out));
    kr_key_free(key);
    kr_provider_free(provider);
}

static uint32_t object_type_of(kr_key_type type, bool is_private)
{
    return type == KR_KEY_SYMMETRIC ? KR_OBJECT_SYMMETRIC_KEY
           : is_private             ? KR_OBJECT_PRIVATE_KEY
                                    : KR_OBJECT_PUBLIC_KEY;
}

/* False if the format cannot hold the key. */
static bool survives(const kr_material *material, bool is_private, uint32_t format, const char *name)
{
    kr_arena arena = {0};
    kr_material again = {0};
    kr_item *block;
    kr_kmip_key described = kr_kmip_key_of_type(material->type, kr_material_modulus_bits(material));
    kr_status status = kr_put_key_block(&arena, NULL, material, is_private, format, described, &block);
    KR_EXPECT(status == KR_OK || status == KR_ERR_UNSUPPORTED, kr_last_error());
    if (status == KR_OK) {
        KR_EXPECT_OK(kr_key_block_read(block, object_type_of(material->type, is_private), &again));
        KR_EXPECT(again.type == material->type && kr_material_is_private(&again) == is_private, name);
        for (kr_part part = 0; part < KR_PART_COUNT; part++) {
            KR_EXPECT(!kr_material_has(&again, part) ||
                          kr_span_equal(kr_material_get(&again, part), kr_material_get(material, part)),
                      name);
        }
    }
    kr_material_release(&again);
    kr_arena_release(&arena);
    return status == KR_OK;
}

KR_TEST(keys_survive_every_format_that_holds_them)
{
    static const struct {
        const char *algorithm;
        int private_formats, public_formats;
    } cases[] = {
        {"AES-256-GCM", 3, 0}, {"RSA-PSS", 3, 4}, {"ECDSA-P256", 6, 6}, {"ECDSA-P521", 6, 6},
        {"Ed25519", 6, 7},     {"X448", 5, 6},    {"ML-KEM-768", 3, 3}, {"ML-DSA-44", 3, 3},
    };
    for (size_t i = 0; i < KR_COUNT(cases); i++) {
        const char *name = cases[i].algorithm;
        kr_material material;
        int private_formats = 0, public_formats = 0;
        generate(name, &material);
        for (uint32_t format = KR_FORMAT_RAW; format <= KR_FORMAT_SEED_PRIVATE_KEY; format++) {
            private_formats += survives(&material, true, format, name);
            public_formats += material.type != KR_KEY_SYMMETRIC && survives(&material, false, format, name);
        }
        KR_EXPECT(private_formats == cases[i].private_formats && public_formats == cases[i].public_formats, name);
        KR_EXPECT(survives(&material, true, kr_key_block_default_format(material.type, true, KR_KMIP_1_0), name), name);
        kr_material_release(&material);
    }
}

KR_TEST(a_private_key_cannot_pass_as_a_public_one)
{
    kr_arena arena = {0};
    kr_material material, again = {0};
    kr_item *block;
    generate("ECDSA-P256", &material);
    KR_EXPECT_OK(kr_put_key_block(&arena, NULL, &material, true, KR_FORMAT_PKCS_8, (kr_kmip_key){0}, &block));
    KR_EXPECT_ERROR(kr_key_block_read(block, KR_OBJECT_PUBLIC_KEY, &again), KR_ERR_FORMAT, "that of a PrivateKey");
    kr_material_release(&again);
    kr_put_structure(&arena, block, KR_TAG_KEY_WRAPPING_DATA);
    KR_EXPECT_ERROR(kr_key_block_read(block, KR_OBJECT_PRIVATE_KEY, &again), KR_ERR_UNSUPPORTED, "wrapped");
    kr_material_release(&material);
    kr_arena_release(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_survive_every_format_that_holds_them),
        cmocka_unit_test(a_private_key_cannot_pass_as_a_public_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

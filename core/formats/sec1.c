/* EC private keys in DER. */
#include "base/der.h"
#include "formats/identifier.h"

kr_status kr_ec_set_scalar(kr_material *material, kr_span number)
{
    const kr_key_type_info *curve = kr_key_type_get(material->type);
    while (number.len > curve->secret_len && kr_read_prefix(&number, KR_LITERAL("\0"))) {
    }
    if (number.len > curve->secret_len) {
        return kr_fail(KR_ERR_FORMAT, "the private key is too long for the curve %s", curve->name);
    }
    kr_buf *scalar = NULL;
    KR_TRY(kr_buf_new(curve->secret_len, &scalar));
    kr_span_copy(scalar->data + scalar->len - number.len, number);
    kr_buf_free(material->parts[KR_PART_SECRET]);
    material->parts[KR_PART_SECRET] = scalar;
    return KR_OK;
}

kr_status kr_sec1_read(kr_span der, kr_material *out)
{
    kr_span fields, scalar, field, point;
    if (!kr_der_unwrap(der, KR_DER_SEQUENCE, &fields) || !kr_read_prefix(&fields, KR_LITERAL("\x02\x01\x01")) ||
        !kr_der_read(&fields, KR_DER_OCTET_STRING, &scalar)) {
        return kr_fail_malformed("EC private key");
    }
    if (kr_der_read(&fields, KR_DER_EXPLICIT + 0, &field)) {
        kr_key_type named = KR_KEY_NONE;
        KR_TRY(kr_curve_read(field, &named));
        if (out->type != KR_KEY_NONE && out->type != named) {
            return kr_fail(KR_ERR_FORMAT, "the EC private key names two different curves");
        }
        out->type = named;
    }
    if (!kr_key_type_is_ec(out->type)) {
        return kr_fail(KR_ERR_FORMAT, "the EC key does not say which curve it is on");
    }
    if (kr_der_read(&fields, KR_DER_EXPLICIT + 1, &field)) {
        if (!kr_der_read_bits(&field, KR_DER_BIT_STRING, &point) || field.len != 0) {
            return kr_fail_malformed("EC private key");
        }
        KR_TRY(kr_material_set(out, KR_PART_PUBLIC, point));
    }
    return fields.len == 0 ? kr_ec_set_scalar(out, scalar) : kr_fail_malformed("EC private key");
}

void kr_sec1_add(const kr_material *material, bool name_curve, kr_builder *der)
{
    size_t key = kr_der_open(der, KR_DER_SEQUENCE);
    kr_der_add_u64(der, 1);
    kr_der_add(der, KR_DER_OCTET_STRING, kr_material_get(material, KR_PART_SECRET));
    if (name_curve) {
        size_t curve = kr_der_open(der, KR_DER_EXPLICIT + 0);
        kr_der_add(der, KR_DER_OID, kr_key_type_get(material->type)->oid);
        kr_der_close(der, curve);
    }
    if (kr_material_has(material, KR_PART_PUBLIC)) {
        size_t point = kr_der_open(der, KR_DER_EXPLICIT + 1);
        kr_der_add_bits(der, kr_material_get(material, KR_PART_PUBLIC));
        kr_der_close(der, point);
    }
    kr_der_close(der, key);
}

kr_status kr_sec1_write(const kr_material *material, kr_builder *der)
{
    if (!kr_key_type_is_ec(material->type) || !kr_material_has(material, KR_PART_SECRET)) {
        return kr_fail(KR_ERR_ARGUMENT, "SEC1 holds only private keys on P-256, P-384, P-521 or secp256k1");
    }
    kr_sec1_add(material, true, der);
    return kr_builder_status(der);
}

/* RSA keys in DER. PKCS#1 lists the numbers in the order of kr_part. */
#include "base/der.h"
#include "formats/identifier.h"

kr_status kr_pkcs1_read(kr_span der, kr_material *out)
{
    kr_span fields, number;
    kr_part last = KR_PART_E;
    if (!kr_der_unwrap(der, KR_DER_SEQUENCE, &fields)) {
        return kr_fail_malformed("RSA key");
    }
    if (kr_read_prefix(&fields, KR_LITERAL("\x02\x01\x01"))) {
        return kr_fail(KR_ERR_UNSUPPORTED, "unsupported RSA key: it has more than two primes");
    }
    if (kr_read_prefix(&fields, KR_LITERAL("\x02\x01\x00"))) { /* Only a private key has a version. */
        last = KR_PART_QINV;
    }
    out->type = KR_KEY_RSA;
    for (kr_part part = KR_PART_N; part <= last; part++) {
        if (!kr_der_read_unsigned(&fields, &number)) {
            return kr_fail_malformed("RSA key");
        }
        KR_TRY(kr_material_set(out, part, number));
    }
    return fields.len == 0 ? KR_OK : kr_fail_malformed("RSA key");
}

kr_status kr_pkcs1_write(const kr_material *material, bool with_private, kr_builder *der)
{
    if (material->type != KR_KEY_RSA) {
        return kr_fail(KR_ERR_ARGUMENT, "PKCS#1 holds only RSA keys");
    }
    size_t opened = kr_der_open(der, KR_DER_SEQUENCE);
    if (with_private) {
        kr_der_add_u64(der, 0);
    }
    for (kr_part part = KR_PART_N; part <= (with_private ? KR_PART_QINV : KR_PART_E); part++) {
        if (!kr_material_has(material, part)) {
            return kr_fail(KR_ERR_ARGUMENT, "the RSA key lacks some of the numbers that PKCS#1 requires");
        }
        kr_der_add_unsigned(der, kr_material_get(material, part));
    }
    kr_der_close(der, opened);
    return kr_builder_status(der);
}

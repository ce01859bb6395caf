/* The AlgorithmIdentifier of a key, which PKCS#8 and SubjectPublicKeyInfo share. */
#ifndef KR_FORMATS_IDENTIFIER_H
#define KR_FORMATS_IDENTIFIER_H

#include "formats/der_keys.h"

#define kr_fail_malformed(what) kr_fail(KR_ERR_FORMAT, "the %s is malformed or truncated", what)

/* Sets the key's type, and its algorithm and parameters if the identifier restricts them. */
KR_MUST_USE kr_status kr_identifier_read(kr_span *reader, kr_key_file *out);
KR_MUST_USE kr_status kr_identifier_write(kr_key_type type, kr_builder *der);

/* An ECPrivateKey. Inside PKCS#8 it leaves the curve to the identifier. */
void kr_sec1_add(const kr_material *material, bool name_curve, kr_builder *der);

#endif

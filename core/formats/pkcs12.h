/* PKCS#12 (RFC 7292), for reading. */
#ifndef KR_FORMATS_PKCS12_H
#define KR_FORMATS_PKCS12_H

#include "formats/formats.h"

/* Whether `data` starts as such a file does, in DER or BER. */
bool kr_looks_like_pkcs12(kr_span data);

/* The file's one private key, or without one, the key of its certificate. */
KR_MUST_USE kr_status kr_pkcs12_read(kr_span data, kr_span password, kr_key_file *out);

#endif

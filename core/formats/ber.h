/* BER, which Java, NSS and others write in PKCS#12 files. */
#ifndef KR_FORMATS_BER_H
#define KR_FORMATS_BER_H

#include "base/arena.h"

/* Rewrites the first element of `ber` with definite, shortest lengths and with its OCTET STRINGs in one piece, so
 * that the DER reader can take it. */
KR_MUST_USE kr_status kr_ber_to_der(kr_arena *arena, kr_span ber, kr_span *der);

#endif

/* Which key is meant, in a file that holds several things: its one private key; or else its one public key; or else
 * the certificate at the end of its chain. Anything else is ambiguous. */
#ifndef KR_FORMATS_CHOICE_H
#define KR_FORMATS_CHOICE_H

#include "formats/der_keys.h"

enum { KR_MAX_CHAIN = 16 };

/* Starts as {0}. The certificates are DER, and borrowed. */
typedef struct {
    kr_span certificates[KR_MAX_CHAIN];
    size_t count; /* May pass KR_MAX_CHAIN, which makes the choice fail. */
} kr_chain;

void kr_chain_add(kr_chain *chain, kr_span certificate);

/* The subject key of the one certificate that issued none of the others. */
KR_MUST_USE kr_status kr_chain_read_leaf(const kr_chain *chain, kr_key_file *out);

/* `kind` is "private" or "public". */
KR_MUST_USE kr_status kr_refuse_several(size_t count, const char *kind);

#endif

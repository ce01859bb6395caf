/* PEM (RFC 7468), read laxly: blocks may stand anywhere in a text, and line ends count as any other blank. */
#ifndef KR_BASE_PEM_H
#define KR_BASE_PEM_H

#include "base/buf.h"

typedef struct {
    kr_span label;
    kr_span body;  /* Between the two boundaries, with any headers. */
    bool complete; /* False if one of the two is missing. */
} kr_pem_block;

/* Finds the next block and steps past it. */
bool kr_pem_next(kr_span *text, kr_pem_block *block);

/* Decodes base64 with blanks anywhere in it, padded or not. */
KR_MUST_USE kr_status kr_pem_decode(kr_span body, kr_buf **out);

void kr_add_pem(kr_builder *pem, const char *label, kr_span der);

/* Reads the next run of characters that are not blanks. */
bool kr_read_word(kr_span *text, kr_span *word);

#endif

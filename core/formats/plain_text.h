/* Undoes what editors, shells and web pages do to a key file. Every form that we read is ASCII where it matters. */
#ifndef KR_FORMATS_PLAIN_TEXT_H
#define KR_FORMATS_PLAIN_TEXT_H

#include "base/buf.h"

/* Takes UTF-8, UTF-16, UTF-32 or an 8-bit code page, and gives ASCII: byte-order marks and other invisible
 * characters are dropped, unusual spaces become usual, and any other character becomes `?`. */
KR_MUST_USE kr_status kr_plain_text(kr_span data, kr_buf **out);

/* Turns the escapes of a JSON string or an environment variable, such as \n, into what they stand for. */
void kr_unescape(kr_buf *text);

#endif

/* OpenSSH keys: RFC 4253, 5656 and 8709, and the private form of OpenSSH's PROTOCOL.key. */
#ifndef KR_FORMATS_OPENSSH_H
#define KR_FORMATS_OPENSSH_H

#include "formats/formats.h"

/* What the base64 of an "OPENSSH PRIVATE KEY" block holds. */
KR_MUST_USE kr_status kr_openssh_read_private(kr_span data, kr_span password, kr_material *out);
bool kr_looks_like_openssh_private(kr_span data);

/* A text with one public key in it: a .pub file, a line of authorized_keys or known_hosts, or RFC 4716's form. */
KR_MUST_USE kr_status kr_openssh_read_public(kr_span text, kr_material *out);
bool kr_looks_like_openssh_public(kr_span text);

KR_MUST_USE kr_status kr_openssh_write_public(const kr_material *material, kr_builder *line);

#endif
